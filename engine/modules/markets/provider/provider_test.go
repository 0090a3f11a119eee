package provider_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/modules/markets"
	"countersign/engine/modules/markets/markettest"
	"countersign/engine/modules/markets/provider"
	"countersign/store/storetest"
	"countersign/taskboard/calendar"
)

// New York is five hours behind UTC on these days, and closed on Monday the 18th.
var closes = map[string]string{"2027-01-13": "100", "2027-01-14": "101.5", "2027-01-15": "102", "2027-01-19": "104"}

// sleepUntil takes a time in UTC in January 2027, as "14 21:00".
func sleepUntil(t *testing.T, when string) {
	at, err := time.Parse("2006-01-02 15:04", "2027-01-"+when)
	require.NoError(t, err)
	time.Sleep(time.Until(at))
}

func newClient(t *testing.T, config provider.Config) provider.Client {
	return provider.Client{Config: config, DB: storetest.Open(t, markets.Module{}.Schema())}
}

// with runs a test on fake time, at noon in New York on Thursday the 14th.
func with(t *testing.T, name string, test func(*testing.T, provider.Client, *markettest.Server)) {
	synctest.Test(t, func(t *testing.T) {
		sleepUntil(t, "14 17:00")
		server := new(markettest.Server)
		server.Set("AAPL", markettest.Stock{Closes: closes, Earnings: map[string]string{"2026-10-29": "1.85", "2027-01-28": "2.1"}})
		test(t, newClient(t, server.Config(name)), server)
	})
}

func withBoth(t *testing.T, test func(*testing.T, provider.Client, *markettest.Server)) {
	for _, name := range []string{provider.TwelveData, provider.AlphaVantage} {
		t.Run(name, func(t *testing.T) { with(t, name, test) })
	}
}

// closeOn returns the day and the close that stand for a day in January 2027, or the error's text.
func closeOn(t *testing.T, c provider.Client, symbol string, day int) string {
	bars, currency, err := c.UpTo(t.Context(), symbol, calendar.NewDate(2027, 1, day))
	if err != nil {
		assert.NotErrorIs(t, err, provider.ErrNoSuchPrice)
		return err.Error()
	}
	bar := bars[len(bars)-1]
	return fmt.Sprint(bar.Day, " ", bar.Close.Decimal(), " ", currency)
}

func TestAnUnfinishedDayIsNeverAClose(t *testing.T) {
	withBoth(t, func(t *testing.T, c provider.Client, server *markettest.Server) {
		server.SetPlan(markettest.Plan{Paid: true})
		for _, now := range []string{"14 17:00", "14 21:20"} {
			sleepUntil(t, now)
			q, err := c.Quote(t.Context(), "AAPL")
			require.NoError(t, err)
			assert.Equal(t, "2027-01-14", q.Data.Day)
			assert.False(t, q.Data.Final)
			h, err := c.History(t.Context(), "AAPL")
			require.NoError(t, err)
			assert.Equal(t, []string{"2027-01-13", "2027-01-14"}, []string{h.Data.LastDay(), h.Data.Unfinished})
			assert.Contains(t, closeOn(t, c, "AAPL", 14), "is not over yet")
		}
		sleepUntil(t, "14 21:31")
		q, err := c.Quote(t.Context(), "AAPL")
		require.NoError(t, err)
		assert.True(t, q.Data.Final)
		assert.Equal(t, "2027-01-14 21:00:00", q.Data.AsOf.UTC().Format(time.DateTime))
		assert.Equal(t, "2027-01-14 101.5 USD", closeOn(t, c, "AAPL", 14))
	})
}

func TestADayWithoutTradingTakesTheCloseBeforeIt(t *testing.T) {
	withBoth(t, func(t *testing.T, c provider.Client, server *markettest.Server) {
		assert.Contains(t, closeOn(t, c, "AAPL", 18), "is not over yet")
		assert.Empty(t, server.Requests(), "a day that has not begun takes no request")
		sleepUntil(t, "18 12:00")
		assert.Equal(t, "2027-01-15 102 USD", closeOn(t, c, "AAPL", 16))
		assert.Equal(t, "2027-01-15 102 USD", closeOn(t, c, "AAPL", 18))
		assert.Len(t, server.Requests(), 1)

		for symbol, day := range map[string]int{"AAPL": 4, "NOPE": 15} {
			_, _, err := c.UpTo(t.Context(), symbol, calendar.NewDate(2027, 1, day))
			assert.ErrorIs(t, err, provider.ErrNoSuchPrice)
		}
	})
}

func TestALateProviderIsWaitedForWithFewRequests(t *testing.T) {
	withBoth(t, func(t *testing.T, c provider.Client, server *markettest.Server) {
		server.SetPlan(markettest.Plan{Lag: 7 * time.Hour})
		sleepUntil(t, "14 21:31")
		for range 6 * 12 {
			assert.Contains(t, closeOn(t, c, "AAPL", 14), "has no close of AAPL for 2027-01-14 yet")
			time.Sleep(5 * time.Minute)
		}
		assert.LessOrEqual(t, len(server.Requests()), 7)
		sleepUntil(t, "15 10:00")
		assert.Equal(t, "2027-01-14 101.5 USD", closeOn(t, c, "AAPL", 14))
	})
}

func TestOnAnExchangeWithoutACalendarOnlyALaterDayShowsThatThereWasNoTrading(t *testing.T) {
	with(t, provider.TwelveData, func(t *testing.T, c provider.Client, server *markettest.Server) {
		server.Set("7203:JPX", markettest.Stock{Closes: closes, Currency: "JPY", MIC: "XJPX", Zone: "Asia/Tokyo"})
		sleepUntil(t, "15 12:00")
		assert.Contains(t, closeOn(t, c, "7203:JPX", 15), "is not over yet")
		sleepUntil(t, "15 15:31")
		assert.Equal(t, "2027-01-15 102 JPY", closeOn(t, c, "7203:JPX", 15))
		sleepUntil(t, "17 12:00")
		assert.Contains(t, closeOn(t, c, "7203:JPX", 16), "yet")
		sleepUntil(t, "19 03:00")
		assert.Equal(t, "2027-01-15 102 JPY", closeOn(t, c, "7203:JPX", 16))
	})
}

func TestADayWithZerosIsNeitherACloseNorAHoliday(t *testing.T) {
	withBoth(t, func(t *testing.T, c provider.Client, server *markettest.Server) {
		server.Set("GAP", markettest.Stock{Closes: map[string]string{"2027-01-11": "5", "2027-01-12": "0", "2027-01-13": "6"}})
		assert.Contains(t, closeOn(t, c, "GAP", 12), "has no close")
	})
}

func TestHistoryIsAdjustedWhereItSaysSoAndACloseNever(t *testing.T) {
	withBoth(t, func(t *testing.T, c provider.Client, server *markettest.Server) {
		server.Set("TWO", markettest.Stock{Closes: map[string]string{"2027-01-12": "100", "2027-01-13": "51"}, SplitOn: "2027-01-13"})
		h, err := c.History(t.Context(), "TWO")
		require.NoError(t, err)
		assert.Equal(t, map[bool]provider.Number{true: "50.00000", false: "100.0000"}[h.Data.Adjusted], h.Data.Bars[0].Close)
		assert.Equal(t, "2027-01-12 100 USD", closeOn(t, c, "TWO", 12))
	})
}

func TestPenceAreKnownAsPence(t *testing.T) {
	withBoth(t, func(t *testing.T, c provider.Client, server *markettest.Server) {
		server.Set("VOD.LON", markettest.Stock{Closes: closes, Currency: "GBp", MIC: "XLON", Zone: "Europe/London"})
		assert.Equal(t, "2027-01-14 101.5 GBX", closeOn(t, c, "VOD.LON", 14))
	})
}

func TestEarningsAndFundamentalsReadAlikeFromBoth(t *testing.T) {
	withBoth(t, func(t *testing.T, c provider.Client, server *markettest.Server) {
		server.SetPlan(markettest.Plan{Paid: true})
		for past, want := range map[bool]provider.Report{
			false: {Day: "2027-01-28", Time: "after the close", Estimate: "2.1"},
			true:  {Day: "2026-10-29", Time: "after the close", Estimate: "1.85", Actual: "1.85"},
		} {
			reports, err := c.Earnings(t.Context(), "AAPL", past)
			require.NoError(t, err)
			assert.Equal(t, []provider.Report{want}, reports.Data)
		}
		f, err := c.Fundamentals(t.Context(), "AAPL")
		require.NoError(t, err)
		assert.Equal(t, "[{market_cap 2546807865344} {pe_trailing 30.162493} {revenue_ttm 347155005440} {profit_margin 0.25}]", fmt.Sprint(f.Data.Figures))
		assert.Equal(t, "2026-09-30", f.Data.LatestQuarter)
	})
}

func TestErrorsInsideA200NameTheirCauseAndTheWayOut(t *testing.T) {
	withBoth(t, func(t *testing.T, c provider.Client, server *markettest.Server) {
		for _, withStatus := range []bool{false, true} {
			server.SetPlan(markettest.Plan{WithStatus: withStatus})
			time.Sleep(2 * time.Hour)
			before := len(server.Requests())
			for range 2 {
				_, err := c.Quote(t.Context(), "NOPE")
				assert.ErrorContains(t, err, "does not know the symbol NOPE. It writes symbols like")
			}
			assert.Len(t, server.Requests(), before+1, "a refusal is not asked for again at once")

			paid := c
			paid.FullHistory = c.Provider == provider.AlphaVantage
			server.Set("DEAR", markettest.Stock{Closes: closes, PaidOnly: true})
			assert.Contains(t, closeOn(t, paid, "DEAR", 13), "only on a paid or higher plan")

			wrong := c
			wrong.APIKey = "WRONG"
			assert.Contains(t, closeOn(t, wrong, "AAPL", 13), "does not accept the key. The operator can check market_data.api_key.")
		}
	})
}

func TestConcurrentCallsShareOneRequest(t *testing.T) {
	withBoth(t, func(t *testing.T, c provider.Client, server *markettest.Server) {
		var calls sync.WaitGroup
		for range 20 {
			calls.Go(func() { assert.Equal(t, "2027-01-13 100 USD", closeOn(t, c, "AAPL", 13)) })
		}
		calls.Wait()
		sleepUntil(t, "14 21:29")
		assert.Equal(t, "2027-01-13 100 USD", closeOn(t, c, "AAPL", 13))
		assert.Len(t, server.Requests(), 1)
	})
}

// askForMany asks for the quotes of new symbols all at once, and returns the errors.
func askForMany(t *testing.T, c provider.Client, server *markettest.Server, n int) (refused []string) {
	var calls sync.WaitGroup
	var mu sync.Mutex
	first := len(server.Requests())
	for i := first; i < first+n; i++ {
		symbol := string([]byte{'A' + byte(i/26), 'A' + byte(i%26)})
		server.Set(symbol, markettest.Stock{Closes: closes})
		calls.Go(func() {
			began := time.Now()
			if _, err := c.Quote(t.Context(), symbol); err != nil {
				mu.Lock()
				defer mu.Unlock()
				refused = append(refused, fmt.Sprint(time.Since(began), " ", err))
			}
		})
	}
	calls.Wait()
	return refused
}

func TestOnlyTheNextMinutesQuotaIsWaitedFor(t *testing.T) {
	with(t, provider.TwelveData, func(t *testing.T, c provider.Client, server *markettest.Server) {
		refused := askForMany(t, c, server, 17)
		require.Len(t, refused, 1)
		assert.Contains(t, refused[0], "0s The quota of 8 requests a minute at Twelve Data is used up.")
		assert.Len(t, server.Requests(), 16)
	})
}

func TestTheDaysQuotaIsRefusedAtOnceUntilMidnight(t *testing.T) {
	with(t, provider.AlphaVantage, func(t *testing.T, c provider.Client, server *markettest.Server) {
		refused := askForMany(t, c, server, 26)
		require.Len(t, refused, 1)
		assert.Contains(t, refused[0], "0s The quota of 25 requests a day at Alpha Vantage is used up. It starts anew in 7h.")
		assert.Len(t, server.Requests(), 25)
		sleepUntil(t, "15 00:01")
		assert.Empty(t, askForMany(t, c, server, 1))
	})
}

func TestTheProvidersOwnRefusalForTheQuotaIsHeeded(t *testing.T) {
	with(t, provider.AlphaVantage, func(t *testing.T, c provider.Client, server *markettest.Server) {
		c.RequestsPerDay = new(0)
		refused := askForMany(t, c, server, 26)
		require.Len(t, refused, 1)
		assert.Contains(t, refused[0], "Alpha Vantage says that the key's quota for the day is used up.")
		assert.NotContains(t, refused[0], markettest.Key)
		assert.Len(t, askForMany(t, c, server, 3), 3)
		assert.Len(t, server.Requests(), 26)

		time.Sleep(2 * time.Hour)
		_, err := c.Earnings(t.Context(), "AAPL", false)
		assert.True(t, provider.IsQuota(err), "a refusal that is spelled out as CSV is no empty calendar")
	})
	with(t, provider.TwelveData, func(t *testing.T, c provider.Client, server *markettest.Server) {
		c.RequestsPerMinute = new(100)
		assert.Contains(t, strings.Join(askForMany(t, c, server, 9), "\n"), "can lower market_data.requests_per_minute")
		time.Sleep(time.Minute)
		assert.Empty(t, askForMany(t, c, server, 1))
	})
}

func TestADayThatWasLeftOutAsUnfinishedIsNoHoliday(t *testing.T) {
	// Its zone is not known, so Thursday is not final yet when Friday's bar appears.
	with(t, provider.AlphaVantage, func(t *testing.T, c provider.Client, server *markettest.Server) {
		server.Set("600104.SHH", markettest.Stock{Closes: closes, Currency: "CNY", Zone: "Asia/Shanghai"})
		sleepUntil(t, "15 12:00")
		assert.Contains(t, closeOn(t, c, "600104.SHH", 14), "is not over yet")
		sleepUntil(t, "15 12:31")
		assert.Equal(t, "2027-01-14 101.5 CNY", closeOn(t, c, "600104.SHH", 14))
	})
	// Here a weekend comes before the two days.
	with(t, provider.AlphaVantage, func(t *testing.T, c provider.Client, server *markettest.Server) {
		server.Set("600104.SHH", markettest.Stock{Closes: map[string]string{"2027-01-15": "1", "2027-01-18": "2", "2027-01-19": "3"}, Currency: "CNY", Zone: "Asia/Shanghai"})
		sleepUntil(t, "19 12:00")
		assert.Contains(t, closeOn(t, c, "600104.SHH", 18), "is not over yet")
		sleepUntil(t, "19 12:31")
		assert.Equal(t, "2027-01-18 2 CNY", closeOn(t, c, "600104.SHH", 18))
	})
}

func TestAWrongKeyIsNotTriedForEverySymbol(t *testing.T) {
	withBoth(t, func(t *testing.T, c provider.Client, server *markettest.Server) {
		right := c
		c.APIKey = "WRONG"
		for _, symbol := range []string{"A", "B", "C"} {
			_, err := c.Quote(t.Context(), symbol)
			assert.ErrorContains(t, err, "does not accept the key")
		}
		assert.Len(t, server.Requests(), 1)
		_, err := right.Quote(t.Context(), "AAPL")
		assert.NoError(t, err, "a mended key works at once")
	})
}
