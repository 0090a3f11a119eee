package provider

import (
	"errors"
	"fmt"
	"time"
)

// A trouble is a kind of answer that has no data. Its value is stored.
type trouble string

func (t trouble) Error() string { return string(t) }

const (
	badKey        trouble = "bad key"
	unknownSymbol trouble = "unknown symbol"
	noFigures     trouble = "no figures"
	paidOnly      trouble = "paid plan only"
	minuteQuota   trouble = "minute quota"
	dayQuota      trouble = "day quota"
	badRequest    trouble = "bad request"
	serverFault   trouble = "server fault"
	redirect      trouble = "redirect"
	malformed     trouble = "malformed"
)

// heldFor says how long a refusal is taken to stand, without asking again.
var heldFor = map[trouble]time.Duration{
	unknownSymbol: time.Hour, noFigures: time.Hour, paidOnly: time.Hour, minuteQuota: time.Minute, dayQuota: time.Hour, badKey: time.Minute,
}

// holdsAll reports whether the refusal would meet any other request with the same key too.
func (t trouble) holdsAll() bool { return t == minuteQuota || t == dayQuota || t == badKey }

// ErrNoSuchPrice marks an error after which a later try will bring no price either.
var ErrNoSuchPrice error = unknownSymbol

// A Problem is a request that gave no data, in whole sentences of our own.
type Problem struct {
	Cause, Remedy string
	kind          trouble
}

func (p *Problem) Error() string { return p.Cause + " " + p.Remedy }

func (p *Problem) Unwrap() error { return p.kind }

// IsQuota reports whether err is a refusal for the quota, ours or the provider's.
func IsQuota(err error) bool { return errors.Is(err, minuteQuota) || errors.Is(err, dayQuota) }

const (
	tryLater = "Try again later."
	checkURL = "The operator can check market_data.url."
)

// explain turns a trouble into a [*Problem], and leaves any other error as it is.
func (c Config) explain(err error, symbol string) error {
	kind, isTrouble := errors.AsType[trouble](err)
	if !isTrouble || errors.As(err, new(*Problem)) {
		return err
	}
	paid := "The operator can change the plan or the provider."
	if c.FullHistory {
		paid = "The operator can change the plan, or remove market_data.full_history."
	}
	words := map[trouble][2]string{
		badKey:        {"does not accept the key.", "The operator can check market_data.api_key."},
		unknownSymbol: {fmt.Sprintf("does not know the symbol %s.", symbol), "It writes symbols like " + c.SymbolExamples() + "."},
		noFigures:     {fmt.Sprintf("has no such data on %s.", symbol), "Check the symbol, which must be a company's."},
		paidOnly:      {fmt.Sprintf("gives this data on %s only on a paid or higher plan.", symbol), paid},
		minuteQuota:   {"says that too many requests were made.", "Try again in a minute. If this goes on, the operator can lower market_data.requests_per_minute."},
		dayQuota:      {"says that the key's quota for the day is used up.", "Try again tomorrow. Another program may be using the same key."},
		badRequest:    {fmt.Sprintf("has refused the request for %s.", symbol), "It writes symbols like " + c.SymbolExamples() + "."},
		serverFault:   {"has failed.", tryLater},
		redirect:      {"answered with a redirect, which is not followed.", "The operator can set market_data.url to the final address."},
		malformed:     {"gave an answer that does not have the expected form.", tryLater + " " + checkURL},
	}[kind]
	return &Problem{Cause: c.Name() + " " + words[0], Remedy: words[1], kind: kind}
}
