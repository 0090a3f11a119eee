// Package ledger is the arithmetic of a register of holdings: positions, cost and gain from transactions.
//
// All numbers are decimals. Cost is the moving average, with the fees of a purchase added to it and those
// of a sale taken from its proceeds. Amounts in different currencies are never added.
//
// This package is not part of the promised API and may change.
package ledger

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"countersign/engine/modules/markets/token"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard/calendar"
)

// The kinds of transaction.
const (
	Buy      = "buy"
	Sell     = "sell"
	Dividend = "dividend"
	Fee      = "fee"
	Split    = "split"
)

// Kinds lists them.
var Kinds = []string{Buy, Sell, Dividend, Fee, Split}

// A Transaction is one event in a register. Its numbers are decimal text, and what its kind lacks is empty.
type Transaction struct {
	// Date is written as 2006-01-02.
	Date     string `json:"date"`
	Kind     string `json:"kind"`
	Symbol   string `json:"symbol"`
	Quantity string `json:"quantity"`
	// Price is that of one unit.
	Price string `json:"price"`
	// Amount is the whole of a dividend or a fee.
	Amount string `json:"amount"`
	// Fee is what a trade cost, or what was withheld from a dividend.
	Fee      string `json:"fee"`
	Currency string `json:"currency"`
	// Ratio is a split's new shares to old, as 4:1.
	Ratio string `json:"ratio"`
}

// fieldsOf names the fields that each kind needs, and those that it may also have.
var fieldsOf = map[string]struct{ needs, may string }{
	Buy:      {"symbol quantity price currency", "fee"},
	Sell:     {"symbol quantity price currency", "fee"},
	Dividend: {"symbol amount currency", "fee"},
	Fee:      {"amount currency", "symbol"},
	Split:    {"symbol ratio", ""},
}

// Clean returns a transaction as it was typed in its one stored form, or a [refusal.Error] that says what is wrong.
func (t Transaction) Clean(today string) (_ Transaction, err error) {
	t.Kind = strings.ToLower(strings.TrimSpace(t.Kind))
	shape, known := fieldsOf[t.Kind]
	if !known {
		return t, refusal.Errorf("there is no such kind of entry; %s", text.Suggest(t.Kind, Kinds))
	}
	date, err := calendar.ParseDate(t.Date)
	if t.Date = date.String(); err != nil || t.Date < "1900" {
		return t, refusal.Errorf("write the date with its year first, as %s", today)
	}
	if t.Date > today {
		return t, refusal.Errorf("%s is after today, %s; the register holds only what has happened", t.Date, today)
	}
	for _, f := range []struct {
		name  string
		value *string
		clean func(string) (string, error)
	}{
		{"symbol", &t.Symbol, token.Symbol}, {"quantity", &t.Quantity, positive}, {"price", &t.Price, number},
		{"amount", &t.Amount, positive}, {"fee", &t.Fee, number}, {"currency", &t.Currency, token.Currency}, {"ratio", &t.Ratio, ratio},
	} {
		needed := slices.Contains(strings.Fields(shape.needs), f.name)
		switch *f.value = strings.TrimSpace(*f.value); {
		case *f.value == "" && needed:
			return t, refusal.Errorf("%s is missing; a %s needs %s", f.name, t.Kind, strings.ReplaceAll(shape.needs, " ", ", "))
		case *f.value == "" || *f.value == "0" && !needed: // some models fill in every argument
			*f.value = ""
			continue
		case !needed && f.name != shape.may:
			return t, refusal.Errorf("a %s has no %s; leave it out", t.Kind, f.name)
		}
		if *f.value, err = f.clean(*f.value); err != nil {
			return t, refusal.Errorf("%s: %v", f.name, err)
		}
	}
	if t.Kind == Dividend && value(t.Fee).GreaterThan(value(t.Amount)) {
		return t, refusal.Errorf("the fee is more than the whole dividend; amount is what was paid before tax, for all shares together")
	}
	return t, nil
}

// The exponent is short, because the digits of 1e999999999 would fill the memory.
var numberForm = text.Pattern(`^(\d{1,30}(\.\d{1,30})?|\.\d{1,30})([eE][-+]?\d{1,2})?$`)

const (
	mostDigits = 15
	// places is the most that a number may be given with, and where divisions are rounded.
	places = 18
)

func number(typed string) (string, error) {
	if !numberForm().MatchString(typed) {
		return "", refusal.Errorf("write a number such as 1234.50, with no sign, comma or unit")
	}
	n := value(typed)
	if !n.Equal(n.Truncate(places)) || !n.LessThan(decimal.New(1, mostDigits)) {
		return "", refusal.Errorf("a number has up to %d digits before the point, and %d after it", mostDigits, places)
	}
	return n.String(), nil
}

func positive(typed string) (string, error) {
	n, err := number(typed)
	if n == "0" {
		return "", refusal.Errorf("it must be more than 0")
	}
	return n, err
}

func ratio(typed string) (string, error) {
	after, before, _ := strings.Cut(typed, ":")
	after, errAfter := positive(strings.TrimSpace(after))
	before, errBefore := positive(strings.TrimSpace(before))
	if errAfter != nil || errBefore != nil {
		return "", refusal.Errorf("write new shares to old, as 4:1, or 1:10 for a reverse split")
	}
	return after + ":" + before, nil
}

// value reads a number that has been checked. An empty one is 0.
func value(checked string) decimal.Decimal {
	n, _ := decimal.NewFromString(checked)
	return n
}

// String returns every field of a clean transaction in plain words.
func (t Transaction) String() string {
	var words string
	switch t.Kind {
	case Buy, Sell:
		words = fmt.Sprintf("%s %s %s at %s %s", t.Kind, t.Quantity, t.Symbol, Exact(value(t.Price)), t.Currency)
	case Split:
		after, before, _ := strings.Cut(t.Ratio, ":")
		words = fmt.Sprintf("split of %s, %s new for %s old,", t.Symbol, after, before)
	default:
		words = fmt.Sprintf("%s of %s %s", t.Kind, Exact(value(t.Amount)), t.Currency)
		if t.Symbol != "" {
			words += " for " + t.Symbol
		}
	}
	words += " on " + t.Date
	if t.Fee != "" {
		words += fmt.Sprintf(", fee %s %s", Exact(value(t.Fee)), t.Currency)
	}
	return words
}

// Exact writes an amount of money in full, with two places at least.
func Exact(amount decimal.Decimal) string {
	if amount.Equal(amount.Truncate(2)) {
		return amount.StringFixed(2)
	}
	return amount.String()
}

// Rounded writes an amount that was computed, to four places, or eight if it is below 1.
func Rounded(amount decimal.Decimal) string {
	if amount.Abs().LessThan(decimal.NewFromInt(1)) {
		return Exact(amount.Round(8))
	}
	return Exact(amount.Round(4))
}
