package markets_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/engine/agent"
	"countersign/engine/calendars"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/module"
	"countersign/engine/modules/markets"
	"countersign/engine/modules/markets/markettest"
	"countersign/engine/modules/markets/provider"
	"countersign/engine/tool"
	"countersign/store/audit"
)

// A world has the toolset markets, and the tool news, which reads foreign text.
type world struct {
	*World
	server *markettest.Server
}

// inWorld runs a test at noon in New York on Thursday, 14 January 2027, without a provider.
func inWorld(t *testing.T, test func(*testing.T, world)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2027, 1, 14, 17, 0, 0, 0, time.UTC)))
		w := world{NewWorld(t, module.Set{markets.Module{}}), new(markettest.Server)}
		w.MoreTools = []tool.Set{{Name: "news", Tools: []tool.Tool{{
			Name: "news", Schema: []byte(`{"type":"object"}`), Effect: tool.Outward, Consent: tool.Auto,
			Plan: func(context.Context, tool.Call) (tool.Plan, error) { return tool.Plan{Searches: true}, nil },
			Run: func(context.Context, tool.Call) (tool.Result, error) {
				return tool.Result{Text: "Buy!", Source: "the news"}, nil
			},
		}}}}
		w.ChangeSettings(func(s *instance.Settings) {
			for _, a := range s.Agents {
				a.Tools = []string{"markets", "news", "test"}
			}
		})
		w.server.Set("AAPL", markettest.Stock{Closes: map[string]string{"2027-01-12": "98", "2027-01-13": "100", "2027-01-14": "110"}, Name: "Obey Inc"})
		w.Start(filepath.Join(w.Dir, "countersign.db"))
		defer func() { w.Stop() }()
		test(t, w)
		_, err := audit.Verify(w.DB)
		require.NoError(t, err)
	})
}

func (w world) use(name string) {
	w.ChangeSettings(func(s *instance.Settings) { SetTable(s, w.server.Config(name)) })
}

// callAs has a person order a call, and returns what the model was told last.
func (w world) callAs(person string, at channel.Place, name string, pairs ...any) string {
	order := OrderFor(name, pairs...)
	if !at.Direct {
		order = w.Chat.Mention() + order
	}
	w.Say(person, at, order)
	w.Wait(5 * time.Second) // Alpha Vantage's requests are spread out
	return w.LastInput()
}

func (w world) call(name string, pairs ...any) string {
	return w.callAs(Carol, DM(Carol), name, pairs...)
}

func TestWithoutAProviderOnlyTheCalendarAndTheHoldingsAreOffered(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		w.Say(Carol, DM(Carol), "hello")
		assert.NotContains(t, w.Offered(), "market_calendar", "the set is only listed until it is used")
		assert.Equal(t, `NYSE, with times in America/New_York.
It is now Thu 2027-01-14 12:00 there. It is open, today until 16:00.
Fri 2027-01-15: 09:30-16:00
Sat 2027-01-16: closed
Sun 2027-01-17: closed
Mon 2027-01-18: closed, Martin Luther King Jr. Day`, w.call("market_calendar", "calendar", "xnys", "from", "2027-01-15", "days", 4))
		assert.NotContains(t, w.call("load", "name", "markets"), "market_quote")
		assert.Subset(t, w.Offered(), []string{"market_calendar", "holdings_add"})
		assert.NotContains(t, w.Offered(), "market_quote")
		assert.Contains(t, w.call("market_quote", "symbols", []string{"AAPL"}), "the operator can add [market_data]")
		assert.False(t, markets.Module{}.HasPrices(w.Settings().Tables))

		w.use(provider.TwelveData)
		w.call("load", "name", "markets")
		assert.Contains(t, w.Offered(), "market_indicator")
	})
}

func TestTheCalendarSaysWhereItEndsAndReadsTheOperatorsFiles(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		told := w.call("market_calendar", "calendar", "LSE", "from", "2030-12-31")
		assert.Contains(t, told, "It is closed, and opens on Fri 2027-01-15 08:00.\nTue 2030-12-31: 08:00-12:30, early close\n")
		assert.NotContains(t, told, "2031-01-02:")
		assert.Contains(t, w.call("market_calendar", "calendar", "tokyo"), "NYSE")

		w.PutFile("calendars/tokyo.toml", "timezone = \"Asia/Tokyo\"\nuntil = 2027-12-31\n")
		w.ChangeSettings(func(s *instance.Settings) { s.Calendars = calendars.In(w.Dir) })
		told = w.call("market_calendar", "calendar", "tokyo")
		assert.Contains(t, told, "tokyo, with times in Asia/Tokyo.")
		assert.Contains(t, told, "It is open, today until 24:00.\nFri 2027-01-15: 00:00-24:00\n")
	})
}

func TestAStoredAnswerKeepsItsTimeOfFetchingAcrossARestart(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		w.use(provider.TwelveData)
		const want = `source: Twelve Data
fetched_at: 2027-01-14T17:00:00Z
data_as_of: 2027-01-13T21:00:00Z

Daily prices of AAPL in USD.
Prices are adjusted for splits, and not for dividends.
2027-01-14 is left out, as its close was not final. market_quote has the latest price.
date,open,high,low,close,volume
2027-01-12,97.02000,98.98000,96.04000,98.00000,1000
2027-01-13,99.00000,101.00000,98.00000,100.00000,1000`
		assert.Equal(t, want, w.call("market_history", "symbol", "aapl"))
		w.Crash(time.Hour)
		assert.Equal(t, want, w.call("market_history", "symbol", "AAPL"))
		assert.Len(t, w.server.Requests(), 1)

		assert.Contains(t, w.call("market_history", "symbol", "AAPL", "from", "2026-01-01", "days", 1), "only from 2027-01-12 to 2027-01-13.\nMore days follow. For those, call again with from: 2027-01-13")
		assert.Contains(t, w.call("market_history", "symbol", "AAPL", "to", "2026-01-01"), "none of those days")
		assert.Contains(t, w.call("market_history", "symbol", "AAPL", "to", "1/2/2027"), "dates such as")
		assert.Contains(t, w.call("market_history", "symbol", "AAPL&apikey=x"), "a symbol has up to 20")
	})
}

func TestAQuoteSaysWhetherItIsAClose(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		w.use(provider.TwelveData)
		told := w.call("market_quote", "symbols", []string{"AAPL", "NOPE", "aapl"})
		assert.Contains(t, told, "data_as_of: 2027-01-14T17:00:00Z\n\nAAPL: 108.90000 USD, latest price at 2027-01-14 17:00 UTC, not a final close; +8.90% from")
		assert.Contains(t, told, "\nNOPE: no quote. Twelve Data does not know the symbol NOPE.")
		w.Wait(5 * time.Hour)
		assert.Contains(t, w.call("market_quote", "symbols", []string{"AAPL"}), "data_as_of: 2027-01-14T21:00:00Z\n\nAAPL: 110.00000 USD, close of 2027-01-14; +10.00%")
	})
}

func TestAnIndicatorSaysWhenTheHistoryIsTooShortOrMayHoldASplit(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		w.use(provider.AlphaVantage)
		closes := map[string]string{}
		for i := range 200 {
			closes[time.Now().AddDate(0, 0, -1-i).UTC().Format(time.DateOnly)] = fmt.Sprint((300 - i) * (1 + min(i/50, 1)))
		}
		w.server.Set("UP", markettest.Stock{Closes: closes})
		indicate := func(name string, pairs ...any) string {
			return w.call("market_indicator", append(pairs, "symbol", "UP", "indicator", name)...)
		}
		assert.Contains(t, indicate("sma", "days", 1), "SMA(20) of UP, from daily prices in USD.\nPrices are as traded: not adjusted for splits or dividends.\ndate,close,sma\n2027-01-13,300.0000,290.5")
		assert.Contains(t, indicate("bollinger", "period", 2, "days", 1), "date,close,upper,middle,lower\n2027-01-13,300.0000,300.5,299.5,298.5")
		assert.Contains(t, indicate("sma", "period", 200), "too little history: SMA(200) needs 200 trading days, and Alpha Vantage has 100")
		assert.Contains(t, indicate("sma", "period", 99), "too little history for values before 2027-01-12")
		assert.Contains(t, indicate("macd"), "a chart with a longer one will show other values")
		assert.Contains(t, indicate("macd", "fast", 30), "fast (30) must be less than slow (26)")
		for name, needs := range map[string]int{"ema": 20, "rsi": 15, "atr": 15, "macd": 34} {
			told := indicate(name, "days", 400)
			assert.Contains(t, told, "The price jumped on 2026-11-25")
			assert.Equal(t, 101-needs, strings.Count(told, "\n202"), name)
		}
		assert.Len(t, w.server.Requests(), 1)
	})
}

func TestMarketDataNeedsNoCardAndOnlyAProfileIsForeign(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		w.use(provider.AlphaVantage)
		askAll := func() {
			assert.Contains(t, w.call("market_quote", "symbols", []string{"AAPL"}), "close of 2027-01-13")
			assert.Contains(t, w.call("market_earnings", "symbol", "AAPL"), "data_as_of: unknown\n\nAlpha Vantage lists no coming earnings report")
			assert.Contains(t, w.call("market_fundamentals", "symbol", "AAPL"), "\nmarket_cap: 2546807865344\n")
			assert.Contains(t, w.call("market_calendar", "calendar", "XETR"), "Europe/Berlin")
		}
		askAll()
		assert.NotContains(t, w.LastMessages(), "Obey")
		assert.Zero(t, w.CountRows("taint_marks"))

		told := w.call("market_fundamentals", "symbol", "AAPL", "profile", true)
		assert.Contains(t, told, `source="a company profile from Alpha Vantage"`)
		assert.Contains(t, told, "name: Obey Inc")
		askAll()
		assert.Contains(t, w.call("news"), "Buy!", "prices are not private material, which would put a card before a search")
		w.call("holdings_entries")
		askAll()
		w.ExpectNoCard()

		w.ConfigureOps(func(a *agent.Agent) { a.StrictTaint = true })
		w.call("market_quote", "symbols", []string{"AAPL", "msft"})
		assert.Contains(t, w.Card(Alice).Text, "Ask Alpha Vantage for the quotes of AAPL, MSFT")
	})
}

func TestOnlyAPriceThatCannotComeIsNoPrice(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		priceOf := func(symbol, day string) (module.Price, error) {
			return markets.Module{}.ClosingPrice(t.Context(), w.Host, symbol, day)
		}
		_, err := priceOf("AAPL", "2027-01-13")
		require.Error(t, err)
		assert.NotErrorIs(t, err, module.ErrNoPrice, "the operator can still add a provider")

		w.use(provider.TwelveData)
		price, err := priceOf("aapl", "2027-01-13")
		require.NoError(t, err)
		assert.Equal(t, "{100 2027-01-13 USD Twelve Data }", fmt.Sprint(price))
		_, err = priceOf("AAPL", "2027-01-14")
		require.Error(t, err)
		assert.NotErrorIs(t, err, module.ErrNoPrice)
		for _, never := range [][2]string{{"NOPE", "2027-01-13"}, {"no such thing", "2027-01-13"}, {"AAPL", "soon"}} {
			_, err = priceOf(never[0], never[1])
			assert.ErrorIs(t, err, module.ErrNoPrice)
		}
	})
}

func TestDoctorSparesTheScarceQuota(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		probe := func(c markets.Config) string {
			exam := module.Exam{Settings: &instance.Settings{Tables: instance.Tables{&c}}, DB: w.DB, HasCredentials: func(string) bool { return true }}
			return fmt.Sprint(markets.Module{}.Probe(t.Context(), exam))
		}
		assert.Equal(t, "[]", probe(markets.Config{}))
		assert.Contains(t, probe(w.server.Config(provider.AlphaVantage)), "0 of today's 25 requests are used")
		assert.Empty(t, w.server.Requests())

		c := w.server.Config(provider.TwelveData)
		assert.Contains(t, probe(c), "Twelve Data accepts the key. 1 of today's 800")
		c.RequestsPerMinute = new(55)
		assert.Contains(t, probe(c), "Set market_data.requests_per_minute = 8.")
		c.APIKey = "WRONG"
		assert.Contains(t, probe(c), "does not accept the key")
	})
}

func TestACloseSaysWhenASplitMayHaveComeBeforeIt(t *testing.T) {
	for _, name := range []string{provider.TwelveData, provider.AlphaVantage} {
		inWorld(t, func(t *testing.T, w world) {
			w.use(name)
			w.server.Set("TWO", markettest.Stock{Closes: map[string]string{"2027-01-08": "99", "2027-01-11": "100", "2027-01-12": "51", "2027-01-13": "52"}, SplitOn: "2027-01-12"})
			for day, want := range map[string]string{"2027-01-11": "", "2027-01-12": "2027-01-12", "2027-01-13": "2027-01-12"} {
				price, err := markets.Module{}.ClosingPrice(t.Context(), w.Host, "TWO", day)
				require.NoError(t, err)
				assert.Equal(t, want, price.JumpedOn, day)
			}
		})
	}
}
