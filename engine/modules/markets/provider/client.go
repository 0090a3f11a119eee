package provider

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"countersign/engine/internal/netguard"
	"countersign/store"
	"countersign/taskboard/calendar"
)

const (
	quoteLasts   = time.Minute
	companyLasts = 12 * time.Hour
	mostReports  = 12
)

// A Client asks one provider. Its methods take symbols that token.Symbol has returned, and may be called concurrently.
type Client struct {
	Config
	// Via is the operator's proxy.
	Via netguard.Upstream
	DB  *store.DB
}

// Quote returns a symbol's latest price.
func (c Client) Quote(ctx context.Context, symbol string) (Fetched[Quote], error) {
	fetch := func() (Quote, error) {
		q, err := c.service().quote(ctx, c, symbol)
		if err == nil && (q.Day == "" || q.Close.Decimal().IsZero()) {
			return q, malformed
		}
		if q.Final = q.Final && !time.Now().Before(q.market().finalAt(dateOf(q.Day))); q.Final {
			q.AsOf = q.CloseOf(q.Day)
		}
		return q, err
	}
	return cached(ctx, c, "quote", symbol, fetch, c.quoteFreshUntil)
}

func (c Client) quoteFreshUntil(q Quote, now time.Time) time.Time {
	m := q.market()
	switch next, known := m.session(m.nextTradingDay(dateOf(q.Day))); {
	case c.Provider == AlphaVantage && q.Final: // its quotes change once a day
		return q.nextCloseAfter(q.Day, now)
	case c.Provider == AlphaVantage:
		return store.Earliest(m.finalAt(dateOf(q.Day)), now.Add(time.Hour))
	case q.Final && known:
		return latest(next.Open, now.Add(quoteLasts))
	}
	return now.Add(quoteLasts)
}

// LastQuote returns the quote that was fetched last, however old, without a request. Its time is zero if there is none.
func (c Config) LastQuote(q store.Querier, symbol string) (Fetched[Quote], error) {
	return stored[Quote](q, c.answerKey("quote", symbol))
}

// History returns a symbol's daily prices, adjusted for splits if the provider can do that.
func (c Client) History(ctx context.Context, symbol string) (Fetched[History], error) {
	return c.history(ctx, symbol, c.Provider == TwelveData)
}

func (c Client) history(ctx context.Context, symbol string, adjust bool) (Fetched[History], error) {
	fetch := func() (History, error) { return c.service().history(ctx, c, symbol, adjust) }
	return cached(ctx, c, fmt.Sprintf("history adjust=%t full=%t", adjust, c.FullHistory), symbol, fetch, func(h History, now time.Time) time.Time {
		until := h.nextCloseAfter(h.LastDay(), now)
		if h.Unfinished == "" {
			return until
		}
		return store.Earliest(until, h.market().finalAt(dateOf(h.Unfinished)))
	})
}

// Earnings returns the coming reports, soonest first, or the past ones, newest first.
func (c Client) Earnings(ctx context.Context, symbol string, past bool) (Fetched[[]Report], error) {
	// Twelve Data gives both in one answer.
	ask := past && c.Provider == AlphaVantage
	fetch := func() ([]Report, error) { return c.service().earnings(ctx, c, symbol, ask) }
	f, err := cached(ctx, c, fmt.Sprintf("earnings past=%t", ask), symbol, fetch, lasting[[]Report](companyLasts))
	// A report is still to come until it has its figure, or its day is over everywhere.
	today := time.Now().In(Listing{}.market().ends).Format(time.DateOnly)
	f.Data = slices.DeleteFunc(f.Data, func(r Report) bool { return r.Day == "" || past != (r.Actual != "" || r.Day < today) })
	slices.SortFunc(f.Data, func(a, b Report) int { return cmp.Compare(a.Day, b.Day) })
	if past {
		slices.Reverse(f.Data)
	}
	f.Data = f.Data[:min(len(f.Data), mostReports)]
	return f, err
}

// Fundamentals returns a company's key figures.
func (c Client) Fundamentals(ctx context.Context, symbol string) (Fetched[Fundamentals], error) {
	fetch := func() (Fundamentals, error) {
		f, err := c.service().fundamentals(ctx, c, symbol)
		if err == nil && len(f.Figures) == 0 {
			return f, noFigures
		}
		return f, err
	}
	return cached(ctx, c, "fundamentals", symbol, fetch, lasting[Fundamentals](companyLasts))
}

// UpTo returns the bars as they were traded, and their currency. The last is that of the day, or the one before if there was no trading.
// It fails until that is certain. Only an error that wraps [ErrNoSuchPrice] is for good.
func (c Client) UpTo(ctx context.Context, symbol string, date calendar.Date) (_ []Bar, currency string, _ error) {
	wanted := date.String()
	notOver := &Problem{Cause: fmt.Sprintf("Trading in %s on %s is not over yet.", symbol, wanted), Remedy: tryLater}
	if time.Now().Before(Listing{}.CloseOf(wanted)) {
		return nil, "", notOver
	}
	f, err := c.history(ctx, symbol, false)
	if err != nil {
		return nil, "", err
	}
	h, m := f.Data, f.Data.market()
	after, found := slices.BinarySearchFunc(h.Bars, wanted, func(b Bar, day string) int { return cmp.Compare(b.Day, day) })
	// A missing bar means that there was no trading only once the provider has a later one.
	passed := after < len(h.Bars) || h.Unfinished > wanted
	switch {
	case found:
		return h.Bars[:after+1], h.Currency, nil
	case time.Now().Before(h.CloseOf(wanted)), !m.isClosedOn(date) && time.Now().Before(m.finalAt(date)):
		return nil, "", notOver
	case after == 0 && passed && len(h.Unusable) == 0:
		return nil, "", &Problem{
			Cause: fmt.Sprintf("The prices of %s at %s begin after %s.", symbol, c.Name(), wanted), Remedy: "Look it up elsewhere.", kind: unknownSymbol,
		}
	case after > 0 && isLastBefore(h, h.Bars[after-1].Day, date, passed):
		return h.Bars[:after], h.Currency, nil
	}
	return nil, "", &Problem{Cause: fmt.Sprintf("%s has no close of %s for %s yet.", c.Name(), symbol, wanted), Remedy: tryLater}
}

// isLastBefore reports whether it is certain that there was no trading after the day last, up to and on the date.
func isLastBefore(h History, last string, date calendar.Date, passed bool) bool {
	isBetween := func(day string) bool { return day > last && day <= date.String() }
	if slices.ContainsFunc(h.Unusable, isBetween) || isBetween(h.Unfinished) {
		return false
	}
	next := h.market().nextTradingDay(dateOf(last))
	if _, known := h.market().session(next); known && next <= date {
		// The exchange was open, so the provider may only be late. A later close shows that the symbol was halted.
		return h.LastDay() > date.String()
	}
	return passed || next > date
}
