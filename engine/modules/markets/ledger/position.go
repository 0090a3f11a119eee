package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"countersign/store/refusal"
)

// Sums are the money of a position, or of all positions in one currency.
type Sums struct {
	Currency string `json:"currency"`
	// Cost is that of what is still held.
	Cost      decimal.Decimal `json:"cost"`
	Realised  decimal.Decimal `json:"realised"`
	Dividends decimal.Decimal `json:"dividends"`
	// Fees are those that belong to no trade.
	Fees decimal.Decimal `json:"fees"`
	// Value and Unrealised are nil while a price is missing.
	Value      *decimal.Decimal `json:"value"`
	Unrealised *decimal.Decimal `json:"unrealised"`
}

// A Position is what has come of one symbol in one currency. Fees that name no symbol have one too.
type Position struct {
	Symbol   string          `json:"symbol"`
	Quantity decimal.Decimal `json:"quantity"`
	Sums
	// Valued says from which price Value comes, or why there is none.
	Valued string `json:"valued"`

	lastSplit string
}

// Positions works through clean transactions by date, and returns the positions by currency and symbol.
// On one day, splits come first and the rest keep their order. A sale or a split of what is not held
// at that point is a [refusal.Error].
func Positions(transactions []Transaction) ([]Position, error) {
	rank := map[string]int{Split: -1}
	ordered := slices.SortedStableFunc(slices.Values(transactions), func(a, b Transaction) int {
		return cmp.Or(cmp.Compare(a.Date, b.Date), cmp.Compare(rank[a.Kind], rank[b.Kind]))
	})
	bySymbol := map[string][]*Position{}
	for _, t := range ordered {
		if t.Kind == Split {
			if err := split(bySymbol[t.Symbol], t); err != nil {
				return nil, err
			}
			continue
		}
		i := slices.IndexFunc(bySymbol[t.Symbol], func(p *Position) bool { return p.Currency == t.Currency })
		if i < 0 {
			i = len(bySymbol[t.Symbol])
			bySymbol[t.Symbol] = append(bySymbol[t.Symbol], &Position{Symbol: t.Symbol, Sums: Sums{Currency: t.Currency}})
		}
		if err := bySymbol[t.Symbol][i].apply(t); err != nil {
			return nil, err
		}
	}
	var all []Position
	for _, positions := range bySymbol {
		for _, p := range positions {
			if !p.IsOpen() {
				p.setValue(decimal.Zero)
			}
			all = append(all, *p)
		}
	}
	slices.SortFunc(all, func(a, b Position) int {
		return cmp.Or(cmp.Compare(a.Currency, b.Currency), cmp.Compare(a.Symbol, b.Symbol))
	})
	return all, nil
}

func (p *Position) apply(t Transaction) error {
	quantity, fee := value(t.Quantity), value(t.Fee)
	switch worth := quantity.Mul(value(t.Price)); t.Kind {
	case Buy:
		p.Quantity, p.Cost = p.Quantity.Add(quantity), p.Cost.Add(worth).Add(fee)
	case Sell:
		if quantity.GreaterThan(p.Quantity) {
			return refusal.Errorf("the sale of %s %s on %s would be of more than the %s held then", t.Quantity, t.Symbol, t.Date, p.Quantity)
		}
		// What the rounding leaves stays in the cost, and goes with the last sale.
		cost := p.Cost
		if quantity.LessThan(p.Quantity) {
			cost = decimal.Min(cost, cost.Mul(quantity).DivRound(p.Quantity, places))
		}
		p.Quantity, p.Cost = p.Quantity.Sub(quantity), p.Cost.Sub(cost)
		p.Realised = p.Realised.Add(worth).Sub(fee).Sub(cost)
	case Dividend:
		p.Dividends = p.Dividends.Add(value(t.Amount)).Sub(fee)
	case Fee:
		p.Fees = p.Fees.Add(value(t.Amount))
	}
	return nil
}

func split(positions []*Position, t Transaction) error {
	if !slices.ContainsFunc(positions, (*Position).IsOpen) {
		return refusal.Errorf("no %s would be held before its split on %s", t.Symbol, t.Date)
	}
	after, before, _ := strings.Cut(t.Ratio, ":")
	for _, p := range positions {
		quantity := p.Quantity.Mul(value(after)).DivRound(value(before), places)
		if p.IsOpen() && quantity.IsZero() || quantity.GreaterThan(decimal.New(1, 2*mostDigits)) {
			return refusal.Errorf("the split of %s on %s would leave too few or too many to count", t.Symbol, t.Date)
		}
		p.Quantity, p.lastSplit = quantity, t.Date
	}
	return nil
}

// IsOpen reports whether anything is held.
func (p *Position) IsOpen() bool { return p.Quantity.IsPositive() }

func (p *Position) setValue(worth decimal.Decimal) {
	p.Value, p.Unrealised = &worth, new(worth.Sub(p.Cost))
}

// wholeOf gives the currency of which a unit is a hundredth.
var wholeOf = map[string]string{"GBX": "GBP", "ZAC": "ZAR", "ILA": "ILS"}

// ValueAt values the position at the price of a day, which about describes. If the price does not fit
// the position, it stays without a value, and Valued says why.
func (p *Position) ValueAt(price decimal.Decimal, currency, day, about string) {
	quoted := Exact(price) + " " + currency
	switch {
	case currency == "":
		p.Valued = "the provider does not say which currency its price is in"
		return
	case day < p.lastSplit:
		p.Valued = fmt.Sprintf("the price of %s is older than the split on %s", day, p.lastSplit)
		return
	case wholeOf[currency] == p.Currency:
		price = price.Shift(-2)
	case wholeOf[p.Currency] == currency:
		price = price.Shift(2)
	case currency != p.Currency:
		p.Valued = fmt.Sprintf("the price is in %s and the position in %s; use the symbol of the listing in %[2]s", currency, p.Currency)
		return
	}
	if currency != p.Currency {
		quoted += " = " + Exact(price) + " " + p.Currency
	}
	p.Valued = quoted + ", " + about
	p.setValue(p.Quantity.Mul(price))
}

// Totals adds up positions for each currency. They must be in the order of [Positions].
func Totals(positions []Position) (totals []Sums) {
	for _, p := range positions {
		if len(totals) == 0 || totals[len(totals)-1].Currency != p.Currency {
			totals = append(totals, p.Sums)
			continue
		}
		t := &totals[len(totals)-1]
		t.Cost, t.Realised = t.Cost.Add(p.Cost), t.Realised.Add(p.Realised)
		t.Dividends, t.Fees = t.Dividends.Add(p.Dividends), t.Fees.Add(p.Fees)
		t.Value, t.Unrealised = addKnown(t.Value, p.Value), addKnown(t.Unrealised, p.Unrealised)
	}
	return totals
}

// addKnown returns nil if either is, as a sum without one of its parts would mislead.
func addKnown(a, b *decimal.Decimal) *decimal.Decimal {
	if a == nil || b == nil {
		return nil
	}
	return new(a.Add(*b))
}
