// Package markettest is a server for tests that speaks the APIs of Twelve Data and Alpha Vantage. It keeps
// to their free plans unless it is told otherwise, and gives its errors with status 200.
//
// It goes by the clock, so a day's price is not there before that day. Inside a synctest bubble, use
// [Server.Config], which needs no socket. For the built binary, use [Server.Listen].
//
// This package is not part of the promised API and may change.
package markettest

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"countersign/engine/modules/markets/provider"
	"countersign/store/text"
)

// Key is the only one that the server accepts.
const Key = "MARKETKEY7Q2ZX9W"

// A Stock is what the server knows of a symbol.
type Stock struct {
	// Closes are by day, as 2006-01-02. Each day opens 1% below its close and stays there until it ends.
	// Its high is 1% above the close, and its low 2% below.
	Closes map[string]string
	// Currency, MIC and Zone are USD, XNGS and America/New_York unless they are set.
	Currency, MIC, Zone string
	// Opens and Ends are the time since midnight there, 9:30 and 16:00 unless they are set.
	Opens, Ends time.Duration
	// SplitOn is the day of a split of 2 for 1, if any. Closes are as traded.
	SplitOn string
	// PaidOnly keeps it from Twelve Data's free plan.
	PaidOnly bool
	// Name stands in all the free text about it.
	Name string
	// Earnings are by day, and have the earnings per share.
	Earnings map[string]string
}

// A Plan is what the key may do.
type Plan struct {
	// Paid lifts the quotas, and opens all data.
	Paid bool
	// Lag is how long after its end a day first appears. Without one, Twelve Data shows it from its opening.
	Lag time.Duration
	// WithStatus gives Twelve Data's errors their code as the HTTP status, as it sometimes does.
	WithStatus bool
}

// A Server is both providers. The zero value knows no symbol, and is ready for use.
type Server struct {
	mu       sync.Mutex // guards the rest
	stocks   map[string]Stock
	plan     Plan
	requests []string
	// counted has the times of the requests that count, by provider.
	counted map[string][]time.Time
}

// Set adds or replaces a symbol.
func (s *Server) Set(symbol string, stock Stock) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stocks == nil {
		s.stocks = map[string]Stock{}
	}
	stock.Currency, stock.MIC, stock.Zone = cmp.Or(stock.Currency, "USD"), cmp.Or(stock.MIC, "XNGS"), cmp.Or(stock.Zone, "America/New_York")
	stock.Opens, stock.Ends = cmp.Or(stock.Opens, 9*time.Hour+30*time.Minute), cmp.Or(stock.Ends, 16*time.Hour)
	stock.Name = cmp.Or(stock.Name, symbol+" Inc")
	s.stocks[symbol] = stock
}

// SetPlan replaces the plan.
func (s *Server) SetPlan(p Plan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.plan = p
}

// Requests returns each request so far as its endpoint and symbol, such as "/quote AAPL" or "GLOBAL_QUOTE IBM".
func (s *Server) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Config returns a [market_data] table for the provider with that name, whose requests reach the server without a socket.
func (s *Server) Config(name string) provider.Config {
	return provider.Config{Provider: name, APIKey: Key, URL: "http://127.0.0.1:1"}.Through(s)
}

// Listen serves on loopback until the test ends, and returns the address for market_data.url.
func (s *Server) Listen(t testing.TB) string {
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	return server.URL
}

// RoundTrip implements [http.RoundTripper]. It answers in the caller's goroutine, and so by the caller's clock.
func (s *Server) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	s.ServeHTTP(recorder, r)
	return recorder.Result(), nil
}

type object = map[string]any

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	query := r.URL.Query()
	s.requests = append(s.requests, strings.TrimSpace(cmp.Or(query.Get("function"), r.URL.Path)+" "+query.Get("symbol")+query.Get("keywords")))
	var answer any
	if r.URL.Path == "/query" {
		answer = s.alphaVantage(query)
	} else {
		twelve := s.twelveData(r)
		if code, failed := twelve["code"].(int); failed && s.plan.WithStatus {
			w.WriteHeader(code)
		}
		answer = twelve
	}
	// A client that has gone is no fault of the server.
	if csv, isCSV := answer.(string); isCSV {
		_, _ = w.Write([]byte(csv))
		return
	}
	_ = json.NewEncoder(w).Encode(answer)
}

// since counts a provider's requests from a time on.
func (s *Server) since(name string, t time.Time) int {
	return len(slices.DeleteFunc(slices.Clone(s.counted[name]), func(at time.Time) bool { return at.Before(t) }))
}

func (s *Server) count(name string) {
	if s.counted == nil {
		s.counted = map[string][]time.Time{}
	}
	s.counted[name] = append(s.counted[name], time.Now())
}

func midnight() time.Time { return time.Now().Truncate(24 * time.Hour) }

// A bar is a day as it stands now.
type bar struct {
	day                    string
	open, high, low, close decimal.Decimal
	// at is the time of its latest price.
	at     time.Time
	isOpen bool
}

// bars returns the days that have appeared, newest first.
func (stock Stock) bars(lag time.Duration, adjusted bool) (bars []bar) {
	zone, err := text.Zone(stock.Zone)
	if err != nil {
		panic(err)
	}
	now := time.Now()
	for _, day := range slices.Backward(slices.Sorted(maps.Keys(stock.Closes))) {
		date, _ := time.Parse(time.DateOnly, day)
		opens, ends := text.FirstInstantAt(date.Add(stock.Opens), zone), text.FirstInstantAt(date.Add(stock.Ends), zone)
		if now.Before(opens) || lag > 0 && now.Before(ends.Add(lag)) {
			continue
		}
		price := decimal.RequireFromString(stock.Closes[day])
		if adjusted && day < stock.SplitOn && stock.SplitOn <= now.In(zone).Format(time.DateOnly) {
			price = price.Mul(decimal.New(5, -1))
		}
		percent := func(n int64) decimal.Decimal { return price.Mul(decimal.New(n, -2)) }
		b := bar{day: day, open: percent(99), high: percent(101), low: percent(98), close: price, at: ends}
		if now.Before(ends) {
			b.close, b.at, b.isOpen = b.open, now, true
		}
		bars = append(bars, b)
	}
	return bars
}
