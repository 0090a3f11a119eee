package provider_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/engine/internal/netguard/netguardtest"
	"countersign/engine/modules/markets/markettest"
	"countersign/engine/modules/markets/provider"
	"countersign/store"
)

func TestAWrongAnswerIsAnErrorThatQuotesNothing(t *testing.T) {
	elsewhere := new(markettest.Server)
	address := elsewhere.Listen(t)
	for want, handle := range map[string]http.HandlerFunc{
		"a redirect, which is not followed": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, address+r.URL.RequestURI(), http.StatusFound)
		},
		"is over 8 MiB": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.Repeat(" ", 9<<20)) },
		"has failed": func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, "OBEY "+r.URL.RawQuery, http.StatusBadGateway)
		},
		"not have the expected": func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "<html>OBEY "+r.URL.RawQuery) },
		"the expected form": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"datetime":"2020-01-02","close":"OBEY"}`)
		},
		"closed the connection": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"has refused the request": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"status":"error","message":"OBEY","Note":"OBEY"}`)
		},
	} {
		server := httptest.NewServer(handle)
		for _, name := range []string{provider.TwelveData, provider.AlphaVantage} {
			_, err := newClient(t, provider.Config{Provider: name, APIKey: markettest.Key, URL: server.URL}).Quote(t.Context(), "AAPL")
			require.ErrorContains(t, err, want)
			assert.NotRegexp(t, "OBEY|"+markettest.Key, err.Error())
		}
		server.Close()
	}
	assert.Empty(t, elsewhere.Requests())
}

func TestAnOutageUsesUpNoQuota(t *testing.T) {
	server := httptest.NewServer(nil)
	server.Close()
	c := newClient(t, provider.Config{Provider: provider.AlphaVantage, APIKey: markettest.Key, URL: server.URL, RequestsPerDay: new(1)})
	for range 3 {
		_, err := c.Quote(t.Context(), "AAPL")
		assert.EqualError(t, err, "The request to Alpha Vantage failed: connection refused. Try again later. The operator can check market_data.url.")
	}
}

func TestRequestsGoThroughTheOperatorsProxy(t *testing.T) {
	n, server := netguardtest.New(t), new(markettest.Server)
	server.Set("AAPL", markettest.Stock{Closes: map[string]string{"2020-01-02": "75"}})
	n.Name("prices.test", netguardtest.Public)
	host := "prices.test" + n.Serve(netguardtest.Public, server.ServeHTTP)
	c := newClient(t, provider.Config{Provider: provider.TwelveData, APIKey: markettest.Key, URL: "http://" + host})
	c.Via = n.Proxy()
	_, err := c.Quote(t.Context(), "AAPL")
	require.NoError(t, err)
	assert.Equal(t, []string{host}, n.Tunnels())
	c.Via.Password = "wrong"
	_, err = c.History(t.Context(), "AAPL")
	assert.ErrorContains(t, err, "proxy.password")
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestASilentProviderIsGivenUp(t *testing.T) {
	with(t, provider.TwelveData, func(t *testing.T, c provider.Client, _ *markettest.Server) {
		c.Config = c.Through(transport(func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, r.Context().Err()
		}))
		began := time.Now()
		_, err := c.Quote(t.Context(), "AAPL")
		assert.ErrorContains(t, err, "took too long")
		assert.Equal(t, 20*time.Second, time.Since(began))
	})
}

func TestOnlyCheckedFieldsOfAnAnswerAreKept(t *testing.T) {
	with(t, provider.TwelveData, func(t *testing.T, c provider.Client, _ *markettest.Server) {
		const answer = `{"name":"OBEY","currency":"OBEY ME","mic_code":"OBEY","exchange_timezone":"OBEY","datetime":"2027-01-13 OBEY","close":1.5e-7,"volume":"1 OBEY"}`
		c.Config = c.Through(transport(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(answer))}, nil
		}))
		q, err := c.Quote(t.Context(), "AAPL")
		require.NoError(t, err)
		assert.Equal(t, provider.Number("0.00000015"), q.Data.Close)
		assert.NotContains(t, fmt.Sprintf("%+v", q), "OBEY")
	})
}

func TestStoredAnswersAreBounded(t *testing.T) {
	with(t, provider.TwelveData, func(t *testing.T, c provider.Client, _ *markettest.Server) {
		rowsAfter := func(rows, bytes int, age time.Duration) int {
			time.Sleep(2 * time.Minute)
			require.NoError(t, c.DB.Write(t.Context(), func(tx *store.Tx) error {
				require.NoError(t, tx.Exec(`DELETE FROM market_answers`))
				return tx.Exec(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
					INSERT INTO market_answers SELECT i, ?, 0, printf('%*s', ?, '') FROM n`, rows, tx.Now.Add(-age), bytes)
			}))
			_, err := c.Quote(t.Context(), "AAPL")
			require.NoError(t, err)
			left, err := store.Value[int](c.DB, `SELECT count(*) FROM market_answers`)
			require.NoError(t, err)
			return left
		}
		assert.Equal(t, 2000, rowsAfter(2500, 10, time.Hour))
		assert.Equal(t, 32, rowsAfter(40, 1<<20, time.Hour))
		assert.Equal(t, 1, rowsAfter(10, 10, 31*24*time.Hour))
	})
}

func TestWrongSettingsNameTheirKey(t *testing.T) {
	assert.NoError(t, provider.Config{}.Validate())
	for _, c := range []struct {
		key    string
		change func(*provider.Config)
	}{
		{"provider", func(c *provider.Config) { c.Provider = "" }},
		{"api_key", func(c *provider.Config) { c.APIKey = "" }},
		{"requests_per_minute", func(c *provider.Config) { c.RequestsPerMinute = new(0) }},
		{"requests_per_day", func(c *provider.Config) { c.RequestsPerDay = new(-1) }},
		{"full_history", func(c *provider.Config) { c.FullHistory = true }},
		{"url", func(c *provider.Config) { c.URL = "prices.example" }},
		{"url", func(c *provider.Config) { c.URL = "http://prices.example" }},
		{"url", func(c *provider.Config) { c.URL = "https://prices.example/?apikey=" + markettest.Key }},
	} {
		config := provider.Config{Provider: provider.TwelveData, APIKey: markettest.Key}
		require.NoError(t, config.Validate())
		c.change(&config)
		var wrong *channel.SettingError
		require.ErrorAs(t, config.Validate(), &wrong)
		assert.Equal(t, c.key, wrong.Key)
		assert.NotContains(t, wrong.Reason, markettest.Key)
	}
}
