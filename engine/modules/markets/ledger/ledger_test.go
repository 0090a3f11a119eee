package ledger_test

import (
	"fmt"
	"math/big"
	"slices"
	"testing"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"countersign/engine/modules/markets/ledger"
)

const today = "2027-03-01"

type tx = ledger.Transaction

func trade(date, kind, quantity, price, fee string) tx {
	return tx{Date: date, Kind: kind, Symbol: "A", Quantity: quantity, Price: price, Fee: fee, Currency: "USD"}
}

func one(t *testing.T, all ...tx) ledger.Position {
	t.Helper()
	positions, err := ledger.Positions(all)
	require.NoError(t, err)
	require.Len(t, positions, 1)
	return positions[0]
}

func TestAverageCostWithFeesASplitAndADividend(t *testing.T) {
	p := one(t,
		trade("2027-02-01", ledger.Sell, "10", "70", "2"),
		trade("2027-01-04", ledger.Buy, "10", "100", "5"),
		trade("2027-01-05", ledger.Buy, "10", "120.10", "4"),
		// The split comes before the sale on its day, though it was entered later.
		tx{Date: "2027-02-01", Kind: ledger.Split, Symbol: "A", Ratio: "2:1"},
		tx{Date: "2027-02-02", Kind: ledger.Dividend, Symbol: "A", Amount: "12", Fee: "1.8", Currency: "USD"},
		tx{Date: "2027-02-03", Kind: ledger.Fee, Symbol: "A", Amount: "0.3", Currency: "USD"},
	)
	p.ValueAt(decimal.RequireFromString("60.1"), "USD", today, "close")
	assert.Equal(t, "30 1657.5 145.5 10.2 0.3 1803 145.5", fmt.Sprint(p.Quantity, p.Cost, p.Realised, p.Dividends, p.Fees, p.Value, p.Unrealised))
}

func TestAPriceThatDoesNotFitGivesNoValue(t *testing.T) {
	for _, c := range []struct{ held, quoted, day, value, says string }{
		{"GBP", "GBX", today, "14", "70.00 GBX = 0.70 GBP, close"},
		{"GBX", "GBP", today, "140000", "70.00 GBP = 7000.00 GBX, close"},
		{"EUR", "USD", today, "<nil>", "the price is in USD and the position in EUR"},
		{"EUR", "", today, "<nil>", "does not say which currency"},
		{"USD", "USD", "2027-01-31", "<nil>", "older than the split on 2027-02-01"},
	} {
		buy := trade("2027-01-04", ledger.Buy, "10", "1", "")
		buy.Currency = c.held
		p := one(t, buy, tx{Date: "2027-02-01", Kind: ledger.Split, Symbol: "A", Ratio: "2:1"})
		p.ValueAt(decimal.NewFromInt(70), c.quoted, c.day, "close")
		assert.Equal(t, c.value, fmt.Sprint(p.Value))
		assert.Contains(t, p.Valued, c.says)
		assert.Equal(t, c.value, fmt.Sprint(ledger.Totals([]ledger.Position{{Sums: ledger.Sums{Currency: c.held, Value: &decimal.Zero}}, p})[0].Value))
	}
}

func TestWhatIsTypedIsCleanedOrRefused(t *testing.T) {
	got, err := tx{Date: " 2027-1-4", Kind: "Buy", Symbol: "vod:lse ", Quantity: "1e-7", Price: "070.50", Amount: "0", Currency: "GBp"}.Clean(today)
	require.NoError(t, err)
	assert.Equal(t, "buy 0.0000001 VOD:LSE at 70.50 GBX on 2027-01-04", got.String())

	for want, change := range map[string]func(*tx){
		"more than the whole dividend": func(x *tx) {
			*x = tx{Date: today, Kind: ledger.Dividend, Symbol: "A", Amount: "5", Fee: "50", Currency: "USD"}
		},
		"no such kind":              func(x *tx) { x.Kind = "short" },
		"with its year first":       func(x *tx) { x.Date = "01/02/2027" },
		"is after today":            func(x *tx) { x.Date = "2027-03-02" },
		"price is missing":          func(x *tx) { x.Price = "" },
		"a buy has no ratio":        func(x *tx) { x.Ratio = "2:1" },
		"quantity: write a number":  func(x *tx) { x.Quantity = "1,000" },
		"price: write a number":     func(x *tx) { x.Price = "-1" },
		"fee: write a number":       func(x *tx) { x.Fee = "1e999999999" },
		"must be more than 0":       func(x *tx) { x.Quantity = "0.0" },
		"15 digits before":          func(x *tx) { x.Quantity = "1e15" },
		"18 after it":               func(x *tx) { x.Quantity = "1e-19" },
		"a symbol has up to":        func(x *tx) { x.Symbol = "A,B" },
		"write a currency's code":   func(x *tx) { x.Currency = "$" },
		"write new shares to old":   func(x *tx) { *x = tx{Date: today, Kind: ledger.Split, Symbol: "A", Ratio: "4"} },
		"or 1:10 for a reverse spl": func(x *tx) { *x = tx{Date: today, Kind: ledger.Split, Symbol: "A", Ratio: "1:0"} },
	} {
		x := trade(today, ledger.Buy, "1", "1", "")
		change(&x)
		_, err := x.Clean(today)
		assert.ErrorContains(t, err, want)
	}
}

func rat(s string) *big.Rat {
	r, ok := new(big.Rat).SetString(s)
	if !ok {
		return new(big.Rat)
	}
	return r
}

// A book is the same arithmetic in exact fractions.
type book struct{ held, cost, cash big.Rat }

// draw returns a valid transaction for the book, and applies it.
func (b *book) draw(r *rapid.T, x tx) tx {
	amount := func(label string, places int32) string {
		return decimal.New(rapid.Int64Range(1, 1e9).Draw(r, label), -places).String()
	}
	switch x.Kind = rapid.SampledFrom([]string{ledger.Buy, ledger.Sell, ledger.Split}).Draw(r, "kind"); {
	case b.held.Sign() == 0 || x.Kind == ledger.Buy:
		x.Kind, x.Quantity, x.Price, x.Fee = ledger.Buy, amount("quantity", 4), amount("price", 5), amount("fee", 6)
		paid := new(big.Rat).Mul(rat(x.Quantity), rat(x.Price))
		paid.Add(paid, rat(x.Fee))
		b.held.Add(&b.held, rat(x.Quantity))
		b.cost.Add(&b.cost, paid)
		b.cash.Sub(&b.cash, paid)
	case x.Kind == ledger.Split:
		x.Currency, x.Ratio = "", "2:1"
		b.held.Add(&b.held, &b.held)
	default:
		x.Quantity = decimal.Min(decimal.RequireFromString(amount("quantity", 4)), decimal.NewFromBigRat(&b.held, 18)).String()
		x.Price, x.Fee = amount("price", 5), amount("fee", 6)
		left := new(big.Rat).Sub(&b.held, rat(x.Quantity))
		b.cost.Quo(b.cost.Mul(&b.cost, left), &b.held)
		b.held.Set(left)
		b.cash.Sub(b.cash.Add(&b.cash, new(big.Rat).Mul(rat(x.Quantity), rat(x.Price))), rat(x.Fee))
	}
	return x
}

func TestNoMoneyIsMadeOrLostByTheArithmetic(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		books := map[string]*book{"A": {}, "B": {}, "C": {}}
		currencyOf := map[string]string{"A": "USD", "B": "USD", "C": "EUR"}
		var all []tx
		for i := range rapid.IntRange(1, 28).Draw(r, "days") {
			symbol := rapid.SampledFrom([]string{"A", "B", "C"}).Draw(r, "symbol")
			x, err := books[symbol].draw(r, tx{Date: fmt.Sprintf("2027-01-%02d", i+1), Symbol: symbol, Currency: currencyOf[symbol]}).Clean(today)
			require.NoError(r, err)
			all = append(all, x)
		}
		// The order in which different days were entered makes no difference.
		positions, err := ledger.Positions(rapid.Permutation(all).Draw(r, "order"))
		require.NoError(r, err)
		cash := map[string]decimal.Decimal{}
		for _, p := range positions {
			b := books[p.Symbol]
			assert.Zero(r, p.Quantity.Rat().Cmp(&b.held))
			assert.Zero(r, p.Realised.Sub(p.Cost).Rat().Cmp(&b.cash), "gain less cost is exactly the cash that has moved")
			assert.True(r, p.Cost.Sub(decimal.NewFromBigRat(&b.cost, 30)).Abs().LessThan(decimal.New(1, -16)))
			assert.Equal(r, p.IsOpen(), !p.Cost.IsZero())
			cash[p.Currency] = cash[p.Currency].Add(decimal.NewFromBigRat(&b.cash, 30))

			oversold := tx{Date: today, Kind: ledger.Sell, Symbol: p.Symbol, Quantity: p.Quantity.Add(decimal.New(1, -18)).String(), Price: "1", Currency: p.Currency}
			_, err := ledger.Positions(append(slices.Clone(all), oversold))
			assert.ErrorContains(r, err, "would be of more than")
		}
		totals := ledger.Totals(positions)
		require.Len(r, totals, len(cash))
		for _, total := range totals {
			assert.True(r, total.Realised.Sub(total.Cost).Equal(cash[total.Currency]))
		}
	})
}
