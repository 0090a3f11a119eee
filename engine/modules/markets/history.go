package markets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"countersign/engine/modules/markets/indicator"
	"countersign/engine/modules/markets/provider"
	"countersign/engine/tool"
	"countersign/store/text"
)

const (
	// mostRows of daily prices fit in one result.
	mostRows            = 400
	usualDays           = 30
	usualValues         = 5
	daysProperties      = `"days":{"type":"integer","minimum":1,"maximum":400},"from":{"type":"string"},"to":{"type":"string"}`
	periodProperty      = `{"type":"integer","minimum":2,"maximum":1000}`
	indicatorProperties = `"indicator":{"type":"string","enum":["sma","ema","rsi","macd","bollinger","atr"]},"period":` + periodProperty +
		`,"fast":` + periodProperty + `,"slow":` + periodProperty + `,"signal":` + periodProperty + `,"deviations":{"type":"number","minimum":0.1,"maximum":10}`
)

func (a dataArgs) checkDays() error {
	for _, day := range []string{a.From, a.To} {
		if _, err := time.Parse(time.DateOnly, day); day != "" && err != nil {
			return errors.New("from and to are dates such as 2027-01-31")
		}
	}
	if a.To != "" && a.From > a.To {
		return errors.New("from is after to; swap them")
	}
	return nil
}

// A span is the days of a history that a call has chosen, as the indexes from first up to end.
type span struct {
	provider.History
	first, end int
	notes      []string
}

// choose picks the days. They count on from a.From if that is given, and otherwise back from the last.
func choose(c provider.Client, h provider.History, a dataArgs, usual int) (span, error) {
	if len(h.Bars) == 0 {
		return span{}, fmt.Errorf("%s has no finished trading day of %s yet", c.Name(), a.Symbol)
	}
	s := span{History: h}
	has := fmt.Sprintf("%s has prices of %s only from %s to %s", c.Name(), a.Symbol, h.Bars[0].Day, h.LastDay())
	s.first = sort.Search(len(h.Bars), func(i int) bool { return h.Bars[i].Day >= a.From })
	s.end = sort.Search(len(h.Bars), func(i int) bool { return a.To != "" && h.Bars[i].Day > a.To })
	if s.first >= s.end {
		return s, fmt.Errorf("none of those days is a finished trading day; %s", has)
	}
	if a.From != "" && a.From < h.Bars[0].Day || a.From == "" && a.Days > s.end {
		s.notes = append(s.notes, "That is less than was asked for: "+has+".")
	}
	if a.From == "" {
		s.first = max(0, s.end-cmp.Or(a.Days, usual))
	} else if end := s.first + cmp.Or(a.Days, mostRows); end < s.end {
		s.end, s.notes = end, append(s.notes, "More days follow. For those, call again with from: "+h.Bars[end].Day)
	}
	if h.Unfinished != "" && s.end == len(h.Bars) && (a.To == "" || a.To >= h.Unfinished) {
		s.notes = append(s.notes, h.Unfinished+" is left out, as its close was not final. market_quote has the latest price.")
	}
	return s, nil
}

// result heads the rows with what a reader must know of the prices from the index since.
func (s span) result(c provider.Client, fetchedAt time.Time, heading string, since int, rows []string) tool.Result {
	adjusted := "Prices are adjusted for splits, and not for dividends."
	if !s.Adjusted {
		adjusted = "Prices are as traded: not adjusted for splits or dividends."
		if day := provider.JumpIn(s.Bars[since:s.end]); day != "" {
			adjusted += " The price jumped on " + day + ". If that was a split, nothing that spans that day is meaningful."
		}
	}
	last := s.Bars[s.end-1].Day
	lines := append([]string{heading, adjusted}, s.notes...)
	if lacking := slices.DeleteFunc(slices.Clone(s.Unusable), func(day string) bool { return day < s.Bars[since].Day }); len(lacking) > 0 {
		lines = append(lines, fmt.Sprintf("The provider's prices are incomplete on %s, which are left out. The last is %s.", text.Count(len(lacking), "day"), lacking[len(lacking)-1]))
	}
	return dataResult(c, fetchedAt, s.CloseOf(last), append(lines, rows...))
}

func floats(bars []provider.Bar, of func(provider.Bar) provider.Number) []float64 {
	values := make([]float64, len(bars))
	for i, b := range bars {
		values[i], _ = strconv.ParseFloat(string(of(b)), 64) // it has been checked
	}
	return values
}

func history(ctx context.Context, c provider.Client, a dataArgs) (tool.Result, error) {
	f, err := c.History(ctx, a.Symbol)
	if err != nil {
		return tool.Result{}, err
	}
	s, err := choose(c, f.Data, a, usualDays)
	if err != nil {
		return tool.Result{}, err
	}
	rows := []string{"date,open,high,low,close,volume"}
	for _, b := range s.Bars[s.first:s.end] {
		rows = append(rows, fmt.Sprintf("%s,%s,%s,%s,%s,%s", b.Day, b.Open, b.High, b.Low, b.Close, b.Volume))
	}
	return s.result(c, f.At, fmt.Sprintf("Daily prices of %s in %s.", a.Symbol, currencyOr(s.Currency)), s.first, rows), nil
}

type indicatorArgs struct {
	Indicator                  string
	Period, Fast, Slow, Signal int
	Deviations                 float64
}

func (a indicatorArgs) withDefaults() indicatorArgs {
	a.Period = cmp.Or(a.Period, map[string]int{"rsi": 14, "atr": 14}[a.Indicator], 20)
	a.Fast, a.Slow, a.Signal, a.Deviations = cmp.Or(a.Fast, 12), cmp.Or(a.Slow, 26), cmp.Or(a.Signal, 9), cmp.Or(a.Deviations, 2)
	return a
}

// checkPeriods lets other indicators' parameters pass, as some models fill in every argument. The result names those that were used.
func (a indicatorArgs) checkPeriods() error {
	if a = a.withDefaults(); a.Indicator == "macd" && a.Fast >= a.Slow {
		return fmt.Errorf("fast (%d) must be less than slow (%d)", a.Fast, a.Slow)
	}
	return nil
}

// A study is an indicator with its values for every day.
type study struct {
	name, header string
	columns      [][]float64
	// needs is how many days its first value takes. If it remembers, each value depends on all earlier days.
	needs     int
	remembers bool
}

func (a indicatorArgs) compute(bars []provider.Bar) study {
	closes := floats(bars, func(b provider.Bar) provider.Number { return b.Close })
	s := study{name: fmt.Sprintf("%s(%d)", strings.ToUpper(a.Indicator), a.Period), header: a.Indicator, needs: a.Period, remembers: true}
	switch a.Indicator {
	case "sma":
		s.columns, s.remembers = [][]float64{indicator.SMA(closes, a.Period)}, false
	case "ema":
		s.columns = [][]float64{indicator.EMA(closes, a.Period)}
	case "rsi":
		s.columns, s.needs = [][]float64{indicator.RSI(closes, a.Period)}, a.Period+1
	case "atr":
		highs := floats(bars, func(b provider.Bar) provider.Number { return b.High })
		lows := floats(bars, func(b provider.Bar) provider.Number { return b.Low })
		s.columns, s.needs = [][]float64{indicator.ATR(highs, lows, closes, a.Period)}, a.Period+1
	case "macd":
		line, signal, histogram := indicator.MACD(closes, a.Fast, a.Slow, a.Signal)
		s.name, s.header = fmt.Sprintf("MACD(%d, %d, %d)", a.Fast, a.Slow, a.Signal), "macd,signal,histogram"
		s.columns, s.needs = [][]float64{line, signal, histogram}, a.Slow+a.Signal-1
	case "bollinger":
		upper, middle, lower := indicator.Bollinger(closes, a.Period, a.Deviations)
		s.name, s.header = fmt.Sprintf("Bollinger(%d, %g)", a.Period, a.Deviations), "upper,middle,lower"
		s.columns, s.remembers = [][]float64{upper, middle, lower}, false
	}
	return s
}

// settledAfter is how many times its first value's days an average takes until its start hardly shows.
const settledAfter = 3

func indicate(ctx context.Context, c provider.Client, a dataArgs) (tool.Result, error) {
	f, err := c.History(ctx, a.Symbol)
	if err != nil {
		return tool.Result{}, err
	}
	s, err := choose(c, f.Data, a, usualValues)
	if err != nil {
		return tool.Result{}, err
	}
	st := a.withDefaults().compute(s.Bars)
	if s.end < st.needs {
		return tool.Result{}, fmt.Errorf("there is too little history: %s needs %d trading days, and %s has %d of %s up to %s; choose a shorter period",
			st.name, st.needs, c.Name(), s.end, a.Symbol, s.Bars[s.end-1].Day)
	}
	if s.first < st.needs-1 {
		s.first = st.needs - 1
		s.notes = append(s.notes, fmt.Sprintf("There is too little history for values before %s.", s.Bars[s.first].Day))
	}
	since := s.first + 1 - st.needs
	if st.remembers {
		since = 0
		if s.first < settledAfter*st.needs {
			s.notes = append(s.notes, fmt.Sprintf("The history starts only on %s, so a chart with a longer one will show other values.", s.Bars[0].Day))
		}
	}
	rows := []string{"date,close," + st.header}
	for i := s.first; i < s.end; i++ {
		row := s.Bars[i].Day + "," + string(s.Bars[i].Close)
		for _, column := range st.columns {
			row += "," + rounded(column[i], s.Bars[i].Close)
		}
		rows = append(rows, row)
	}
	return s.result(c, f.At, fmt.Sprintf("%s of %s, from daily prices in %s.", st.name, a.Symbol, currencyOr(s.Currency)), since, rows), nil
}

// rounded writes a value to four places, and to more for a price below 100, whose moves are smaller.
func rounded(value float64, price provider.Number) string {
	places := max(4, 6-int(math.Floor(math.Log10(price.Decimal().Abs().InexactFloat64()))))
	return decimal.NewFromFloat(value).Round(int32(places)).String()
}
