package e2e

import (
	"encoding/csv"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/modules/markets/markettest"
)

// startWithMarkets returns a running instance whose agent ops has the toolset markets, and prices for AAPL.
func startWithMarkets(t *testing.T, provider string) (*instance, *markettest.Server) {
	server := new(markettest.Server)
	server.Set("AAPL", markettest.Stock{Closes: map[string]string{"2024-01-02": "185.64", "2024-01-03": "184.25"}})
	in := newInstance(t, withAgent("ops", `tools = ["markets"]`),
		withConfig("market_data", set("provider", provider), set("api_key", "env:MARKET_KEY"), set("url", server.Listen(t))))
	in.env = append(in.env, "MARKET_KEY="+markettest.Key)
	in.start()
	return in, server
}

func (in *instance) addHolding(words string, more ...string) string {
	return in.cli(append(strings.Fields("holdings add ops "+words), more...)...)
}

func TestAnAgentReadsPricesAndKeepsHoldings(t *testing.T) {
	for _, provider := range []string{"twelvedata", "alphavantage"} {
		t.Run(provider, func(t *testing.T) {
			in, _ := startWithMarkets(t, provider)
			buy := map[string]any{"kind": "buy", "date": "2024-01-02", "symbol": "AAPL", "quantity": 10, "price": 180.1, "currency": "USD"}
			cards := in.workThrough(
				step{"market_quote", map[string]any{"symbols": []string{"AAPL"}}, "USD, close of 2024-01-03; -0.75%"},
				step{"market_indicator", map[string]any{"symbol": "AAPL", "indicator": "sma", "period": 2}, ",184.945"},
				step{"holdings_add", buy, "Added h1 to the shared register of ops"},
				step{"holdings_positions", map[string]any{}, "Total in USD: cost 1801.00, value 1842.50, unrealised 41.50"},
			)
			assert.Empty(t, cards)
			assert.Contains(t, in.doctor(), "market data ok")
			for name, content := range in.everyByte() {
				assert.NotContains(t, content, markettest.Key, name)
			}
		})
	}
}

func TestHoldingsOnTheCommandLineAndTheAdminPage(t *testing.T) {
	in, server := startWithMarkets(t, "twelvedata")
	page := in.visitor("alice")
	assert.NotContains(t, page.get("/agents/ops").body, "Holdings")
	assert.JSONEq(t, "[]", in.cli("holdings", "positions", "--json"))

	in.addHolding("buy --symbol aapl --quantity 10 --price 18 --currency usd --date 2023-05-02")
	assert.Contains(t, in.addHolding("buy --symbol AAPL --quantity 10 --price 180 --currency USD --replaces h1 --note", `=1+1; @A1 <b>`), "on 2023-05-02")
	in.addHolding("sell --symbol AAPL --quantity 4 --price 190 --currency USD --date 2023-06-01 --as alice")
	in.addHolding("buy --symbol AAPL --quantity 1 --price 1 --currency USD --date 2023-05-02 --person Carol")
	in.addHolding("split --symbol AAPL --ratio 4:1 --date 2023-07-03 --person carol")
	assert.Contains(t, in.cliError("holdings", "remove", "h2"), "more than the 0 held")
	assert.Contains(t, in.cliError("holdings", "remove", "h3", "--as", "carol"), "approver")
	assert.Contains(t, in.cliError("holdings", "list", "--agent", "opps"), "ops")
	assert.Len(t, cliJSON[[]map[string]any](in, "holdings", "list"), 4)

	type statement struct{ Totals []map[string]any }
	assert.Nil(t, cliJSON[[]statement](in, "holdings", "positions")[0].Totals[0]["value"])
	assert.Contains(t, in.cli("holdings", "positions"), "AAPL has no value: no quote has been fetched lately.")
	assert.Empty(t, server.Requests())
	assert.Equal(t, map[string]any{"currency": "USD", "cost": "1080", "value": "1105.5", "unrealised": "25.5", "realised": "40", "dividends": "0", "fees": "0"},
		cliJSON[[]statement](in, "holdings", "positions", "--fetch")[0].Totals[0])

	rows, err := csv.NewReader(strings.NewReader(in.cli("holdings", "export", "--all"))).ReadAll()
	require.NoError(t, err)
	require.Len(t, rows, 6)
	assert.Equal(t, []string{"h2", "ops", "", "2023-05-02", "buy", "AAPL", "10", "180", "", "", "USD", "", "'=1+1;' @A1 <b>", "h1", "operator", ""}, rows[2])
	assert.Contains(t, rows[5], "4 for 1")

	assert.Contains(t, page.get("/agents/ops").body, "Holdings")
	shown := page.get("/agents/ops/holdings").body
	for _, want := range []string{"1105.50", "close of 2024-01-03", "Private to carol", "@A1 &lt;b&gt;", "removed by operator"} {
		assert.Contains(t, shown, want)
	}
	page.submit("/holdings", "id=h3&confirm=remove")
	assert.Contains(t, in.cli("holdings", "positions"), "1842.50")
	assert.Len(t, in.audited("holding.removed"), 2)

	in.addHolding("buy --symbol NOSUCH --quantity 1 --price 1 --currency USD")
	assert.Contains(t, in.cliError("holdings", "positions", "--fetch"), "NOSUCH was not fetched: ")
}

func TestTheHoldingsFitAPhone(t *testing.T) {
	in, _ := startWithMarkets(t, "twelvedata")
	in.addHolding("buy --symbol AAPL --quantity 10 --price 18 --currency USD")
	in.addHolding("buy --symbol AAPL --quantity 10 --price 180 --fee 1 --currency USD --replaces h1 --note typo")
	in.addHolding("buy --symbol VOD:LSE --quantity 1000 --price 70.5 --currency GBX --person carol")
	in.cliError("holdings", "positions", "--fetch") // the page is to show a position without a price too
	b := in.signedInTab(startChromium(t))
	require.Equal(t, http.StatusOK, b.open("/agents/ops/holdings"))
	b.checkLooks("holdings")
}
