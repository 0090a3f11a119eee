package engine_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/budget"
	"countersign/engine/instance"
	"countersign/engine/modules/search"
	"countersign/store"
)

// withSearch makes the site a SearXNG that finds one page, and returns the order to search.
func (w *webWorld) withSearch(address, excerpt string, feeUSD float64) string {
	found, err := json.Marshal(map[string]any{"results": []map[string]string{{"url": address, "title": "Found", "content": excerpt}}})
	require.NoError(w.t, err)
	w.putUp(w.site.URL+"/search", string(found))
	w.changeSettings(func(r *instance.Settings) {
		setTable(r, search.Config{Provider: search.SearXNG, URL: w.site.URL, FeeUSD: &feeUSD})
	})
	w.configure(func(a *agent.Agent) { a.Network.Search = true })
	return orderFor("web_search", "query", "disk full")
}

func TestASearchTaintsWhateverIsTrustedAndStaysFree(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		searching := w.withSearch("https://news.example/a", strings.Repeat("x", 590)+secret, 0)
		w.configure(func(a *agent.Agent) { a.TrustedHosts = []string{"127.0.0.1", "news.example"} })
		w.ask(searching)
		assert.Contains(t, w.lastRequest(), `source="a web search"`)
		assert.NotContains(t, w.lastRequest(), secret[:6])
		w.ask(searching)
		assert.Len(t, w.audited("search.made"), 2)

		w.ask(`call deploy {"target":"a"}`)
		assert.Contains(t, w.card(alice).Text, "a web search")
		w.press(alice, w.card(alice), "Reject")
		w.configure(func(a *agent.Agent) { a.StrictTaint = true })
		w.ask(searching)
		assert.Contains(t, w.card(alice).Text, "Search the web with searxng for: disk full")
		assert.Len(t, w.audited("search.made"), 2)
	})
}

func TestAFoundAddressMayBeFollowedUnlessTheQueryHadOne(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		searching := w.withSearch("https://news.example/a", "", 0)
		given := func() int {
			n, err := store.Value[int](w.db, `SELECT count(*) FROM taint_addresses WHERE NOT by_person`)
			require.NoError(t, err)
			return n
		}
		w.ask(orderFor("web_search", "query", "https://news.example/echoed"))
		assert.Zero(t, given())
		w.ask(searching)
		assert.Equal(t, 1, given())
	})
}

func TestWithoutAProviderOrLeaveASearchIsRefusedWithoutACard(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		w.setPolicy("web_search", approvals.Approve)
		w.ask(orderFor("web_search", "query", "q"))
		assert.Contains(t, w.lastRequest(), "add [search]")
		assert.Empty(t, w.withButton(dm(alice), "Approve"))

		w.ask(w.withSearch("https://news.example/a", "", 0))
		w.configure(func(a *agent.Agent) { a.Network.Search = false })
		w.approve()
		assert.Contains(t, w.text(dm(carol)), "may not search")
		assert.Empty(t, w.audited("search.made"))
	})
}

func TestAFeeIsBookedToTheDayTheRunAndTheTask(t *testing.T) {
	for _, rule := range []approvals.Rule{approvals.Auto, approvals.Approve} {
		inWebWorld(t, func(t *testing.T, w *webWorld) {
			const fee, modelCall = 100_000_000, 1_000_000
			w.setPolicy("web_search", rule)
			w.ask("/delegate ops " + w.withSearch("https://news.example/a", "", 0.1))
			if rule == approvals.Approve {
				w.approve()
			}
			assert.EqualValues(t, fee+2*modelCall, w.run("r1").CostNano)
			day, err := w.currentSettings().Limits("ops", w.run("r1").StartedAt)[0].Stand(w.db)
			require.NoError(t, err)
			total := int64(fee + len(w.asked())*modelCall)
			assert.Equal(t, budget.Standing{Limit: day.Limit, Spent: total}, day)
			spent, err := store.Value[int64](w.db, `SELECT spent FROM tasks WHERE id = 't1'`)
			require.NoError(t, err)
			assert.Equal(t, total, spent)
		})
	}
}

func TestASearchThatDoesNotFitABudgetIsNotMade(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		searching := w.withSearch("https://news.example/a", "", 0.1)
		w.ask("/delegate ops budget=0.05 " + searching)
		assert.Contains(t, w.lastRequest(), "left of its budget")
		w.configure(func(a *agent.Agent) { a.DailyUSD = new(0.05) })
		w.ask(searching)
		assert.Regexp(t, `no search was made: it can cost \$0\.10.* of ops's daily budget`, w.lastRequest())
		assert.Empty(t, w.audited("search.made"))
	})
}
