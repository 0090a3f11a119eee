// Package token checks the symbols and currency codes of the markets module. Both are too short and too
// plain to carry an instruction or to change a request.
//
// This package is not part of the promised API and may change.
package token

import (
	"strings"

	"countersign/store/refusal"
	"countersign/store/text"
)

const longestSymbol = 20

var (
	// It has no comma, with which one request could ask for many symbols.
	symbolForm   = text.Pattern(`^[A-Za-z0-9]+([-.:/&][A-Za-z0-9]+){0,3}$`)
	currencyForm = text.Pattern(`^[A-Za-z]{3,4}$`)
)

// Symbol returns a ticker symbol in capitals.
func Symbol(typed string) (string, error) {
	if typed = strings.TrimSpace(typed); len(typed) > longestSymbol || !symbolForm().MatchString(typed) {
		return "", refusal.Errorf("a symbol has up to 20 letters and digits, in parts joined by . - : / or &, such as AAPL, BRK.B or EUR/USD")
	}
	return strings.ToUpper(typed), nil
}

// Currency returns a currency's code in capitals. Pence, which are also written GBp, are GBX.
func Currency(typed string) (string, error) {
	switch {
	case !currencyForm().MatchString(typed) || strings.EqualFold(typed, "euro"):
		return "", refusal.Errorf("write a currency's code, such as USD, EUR, GBP, or GBX for pence")
	case typed == "GBp":
		return "GBX", nil
	}
	return strings.ToUpper(typed), nil
}
