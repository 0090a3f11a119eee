package e2e

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"countersign/engine/modules/markets/indicator"
)

// An indicatorCase is one question for testdata/oracles/indicators.py.
type indicatorCase struct {
	Name       string    `json:"name"`
	High       []float64 `json:"high"`
	Low        []float64 `json:"low"`
	Close      []float64 `json:"close"`
	Period     int       `json:"period"`
	Deviations float64   `json:"deviations"`
	MACD       [3]int    `json:"macd"`
}

func (c indicatorCase) compute() map[string][]float64 {
	all := map[string][]float64{
		"sma": indicator.SMA(c.Close, c.Period), "ema": indicator.EMA(c.Close, c.Period),
		"rsi": indicator.RSI(c.Close, c.Period), "atr": indicator.ATR(c.High, c.Low, c.Close, c.Period),
	}
	all["macd"], all["signal"], all["histogram"] = indicator.MACD(c.Close, c.MACD[0], c.MACD[1], c.MACD[2])
	all["upper"], all["middle"], all["lower"] = indicator.Bollinger(c.Close, c.Period, c.Deviations)
	return all
}

// priceWalk returns days of prices, each of which differs from the last by the share that move returns.
func priceWalk(name string, days int, price float64, move func(day int) float64) indicatorCase {
	c := indicatorCase{Name: name}
	for day := range days {
		change := move(day)
		price *= 1 + change
		spread := price * math.Abs(change) * float64(day%4) / 2
		c.High, c.Low, c.Close = append(c.High, price+spread), append(c.Low, price-spread/3), append(c.Close, price)
	}
	return c
}

// At prices this large, the rounding in TA-Lib's own bands passes 1e-9, so those are compared to 13 digits.
const largePrices = "a large index"

func indicatorCases() (cases []indicatorCase) {
	random := rand.New(rand.NewPCG(1, 2))
	noise := func(int) float64 { return random.NormFloat64() / 60 }
	halted := func(day int) float64 { return noise(day) * float64(day/250%2) }
	walks := []indicatorCase{
		priceWalk("a share", 1300, 100, noise),
		priceWalk("a penny stock", 400, 0.0004, noise),
		priceWalk("an index", 400, 5000, noise),
		priceWalk(largePrices, 400, 40_000, noise),
		priceWalk("a currency", 400, 1.08, func(day int) float64 { return noise(day) / 100 }),
		priceWalk("flat", 300, 101.37, func(int) float64 { return 0 }),
		priceWalk("flat, moving and flat again", 750, 57.13, halted),
		priceWalk("only rising", 300, 10, func(int) float64 { return 0.01 }),
		priceWalk("only falling", 300, 900, func(int) float64 { return -0.01 }),
	}
	for _, days := range []int{1, 2, 13, 14, 15, 33, 34} {
		walks = append(walks, priceWalk(fmt.Sprint(days, " days"), days, 100, noise))
	}
	for _, c := range walks {
		for i, period := range []int{2, 5, 14, 20, 50, 200} {
			c.Period, c.Deviations = period, 1+float64(i)/2
			c.MACD = [][3]int{{2, 3, 2}, {5, 35, 5}, {12, 26, 9}, {8, 17, 9}, {19, 39, 9}, {50, 200, 30}}[i]
			cases = append(cases, c)
		}
	}
	return cases
}

func TestPeerIndicatorsAgreeWithTALib(t *testing.T) {
	cases := indicatorCases()
	var answers []map[string][]*float64
	askOracle(t, "indicators.py", cases, &answers)
	require.Len(t, answers, len(cases))
	compared, worst := 0, 0.0
	for n, c := range cases {
		for name, ours := range c.compute() {
			require.Len(t, answers[n][name], len(ours))
			for i, theirs := range answers[n][name] {
				if (theirs == nil) != math.IsNaN(ours[i]) {
					t.Fatalf("%s of %s, period %d: only one of the two has a value at index %d", name, c.Name, c.Period, i)
				}
				if theirs == nil {
					continue
				}
				gap, allowed := math.Abs(*theirs-ours[i]), 1e-9
				if c.Name == largePrices && (name == "upper" || name == "lower") {
					allowed = 1e-13 * c.Close[i]
				} else {
					compared, worst = compared+1, max(worst, gap)
				}
				if gap > allowed {
					t.Fatalf("%s of %s, period %d, index %d: %v against TA-Lib's %v", name, c.Name, c.Period, i, ours[i], *theirs)
				}
			}
		}
	}
	require.NotZero(t, compared)
	t.Logf("%d values in %d cases differ by %.1e at most", compared, len(cases), worst)
}
