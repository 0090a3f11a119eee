package markets

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"countersign/engine/modules/markets/ledger"
	"countersign/store"
)

// A Statement is a register's positions, with their totals for each currency.
type Statement struct {
	Register
	Positions []ledger.Position `json:"positions"`
	Totals    []ledger.Sums     `json:"totals"`

	// oldestPrice has, for each currency, the day of the oldest price in its total.
	oldestPrice map[string]string
}

// statements returns one for each register in the view, and the quotes that went into them.
func (v view) statements(q store.Querier, pricesOf quoter) (all []Statement, used []quote, err error) {
	registers, err := v.registers(q)
	if err != nil {
		return nil, nil, err
	}
	var held []string
	for _, r := range registers {
		entries, err := r.inForce(q, nil)
		if err != nil {
			return nil, nil, err
		}
		positions, err := positionsOf(entries)
		if err != nil {
			return nil, nil, err
		}
		for _, p := range positions {
			if p.IsOpen() {
				held = append(held, p.Symbol)
			}
		}
		all = append(all, Statement{Register: r, Positions: positions})
	}
	slices.Sort(held)
	prices := pricesOf(slices.Compact(held))
	for i := range all {
		used = append(used, all[i].valueAt(prices)...)
	}
	return all, used, nil
}

// valueAt values what is held and adds up the totals. It returns the quotes that it has used.
func (s *Statement) valueAt(prices map[string]price) (used []quote) {
	s.oldestPrice = map[string]string{}
	for i := range s.Positions {
		p := &s.Positions[i]
		if !p.IsOpen() {
			continue
		}
		found := prices[p.Symbol]
		if found.At.IsZero() {
			p.Valued = found.lack
			continue
		}
		q, about := found.Data, whenQuoted(found.Data)
		if found.lack != "" {
			about += "; no newer price: " + found.lack
		}
		p.ValueAt(q.Close.Decimal(), q.Currency, q.Day, about)
		s.oldestPrice[p.Currency] = min(q.Day, cmp.Or(s.oldestPrice[p.Currency], q.Day))
		used = append(used, found.quote)
	}
	s.Totals = ledger.Totals(s.Positions)
	return used
}

// Lines returns the statement for a reader: its totals, and then what is still held before what is not.
func (s Statement) Lines() []string {
	var totals, open, closed []string
	for _, t := range s.Totals {
		line := "Total in " + t.Currency + ": " + describeSums(t)
		if day := s.oldestPrice[t.Currency]; day != "" && t.Value != nil {
			line += " (oldest price: " + day + ")"
		}
		totals = append(totals, line)
	}
	for _, p := range s.Positions {
		switch {
		case p.IsOpen():
			each := ledger.Rounded(p.Cost.DivRound(p.Quantity, 8))
			open = append(open, fmt.Sprintf("%s: %s held at %s %s each; %s (%s)", p.Symbol, p.Quantity, each, p.Currency, describeSums(p.Sums), p.Valued))
		case p.Symbol != "":
			closed = append(closed, fmt.Sprintf("%s, in %s: %s", p.Symbol, p.Currency, describeSums(p.Sums)))
		}
	}
	return slices.Concat(totals, open, closed)
}

func describeSums(s ledger.Sums) string {
	var parts []string
	if s.Value == nil || !s.Value.IsZero() {
		parts = []string{"cost " + ledger.Rounded(s.Cost), "value " + known(s.Value), "unrealised " + known(s.Unrealised)}
	}
	for i, amount := range []decimal.Decimal{s.Realised, s.Dividends, s.Fees} {
		if !amount.IsZero() {
			parts = append(parts, []string{"realised ", "dividends ", "other fees "}[i]+ledger.Rounded(amount))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing held, and no gain")
}

const unknown = "unknown"

func known(amount *decimal.Decimal) string {
	if amount == nil {
		return unknown
	}
	return ledger.Rounded(*amount)
}

// A row is a position or a total as a line of a table.
type row struct {
	Register
	Symbol, Quantity, Currency, Cost, Value, Unrealised, Realised, Dividends, Fees, Valued string
	IsTotal                                                                                bool
}

// Rows returns each currency's positions, followed by their total.
func (s Statement) Rows() (rows []row) {
	of := func(sums ledger.Sums) row {
		return row{
			Register: s.Register, Currency: sums.Currency, Cost: ledger.Rounded(sums.Cost), Value: known(sums.Value), Unrealised: known(sums.Unrealised),
			Realised: ledger.Rounded(sums.Realised), Dividends: ledger.Rounded(sums.Dividends), Fees: ledger.Rounded(sums.Fees),
		}
	}
	positions := s.Positions
	for _, t := range s.Totals {
		for ; len(positions) > 0 && positions[0].Currency == t.Currency; positions = positions[1:] {
			p := positions[0]
			r := of(p.Sums)
			r.Symbol, r.Quantity, r.Valued = cmp.Or(p.Symbol, "(fees)"), p.Quantity.String(), p.Valued
			rows = append(rows, r)
		}
		total := of(t)
		total.Symbol, total.IsTotal = "Total", true
		rows = append(rows, total)
	}
	return rows
}
