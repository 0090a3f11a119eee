package search_test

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
	. "countersign/engine/internal/enginetest"
	"countersign/engine/internal/toolbox"
	"countersign/engine/module"
	"countersign/engine/modules/files"
	"countersign/engine/modules/search"
	"countersign/engine/modules/web"
	"countersign/store"
)

var modules = module.Set{files.Module{}, web.Module{}, search.Module{}}

func readingFile(path string) string { return OrderFor("file_read", "path", path) }

// withSearch makes the site a SearXNG that finds one page, and returns the order to search.
func withSearch(w *WebWorld, address, excerpt string, feeUSD float64) string {
	found, err := json.Marshal(map[string]any{"results": []map[string]string{{"url": address, "title": "Found", "content": excerpt}}})
	require.NoError(w.T, err)
	w.PutUp(w.Site.URL+"/search", string(found))
	w.ChangeSettings(func(r *instance.Settings) {
		SetTable(r, search.Config{Provider: search.SearXNG, URL: w.Site.URL, FeeUSD: &feeUSD})
	})
	w.ConfigureOps(func(a *agent.Agent) { a.Network.Search = true })
	return OrderFor("web_search", "query", "disk full")
}

func TestASearchTaintsWhateverIsTrustedAndStaysFree(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		searching := withSearch(w, "https://news.example/a", strings.Repeat("x", 590)+Secret, 0)
		w.ConfigureOps(func(a *agent.Agent) { a.TrustedHosts = []string{"127.0.0.1", "news.example"} })
		w.Ask(searching)
		assert.Contains(t, w.LastMessages(), `source="a web search"`)
		assert.Contains(t, w.LastMessages(), "source: a web search with searxng\nfetched_at: 2000-01-01T00:00:00Z\ndata_as_of: unknown\n\n1. ")
		assert.NotContains(t, w.LastMessages(), Secret[:6])
		w.Ask(searching)
		assert.Len(t, w.Audited("search.made"), 2)

		w.Ask(`call deploy {"target":"a"}`)
		assert.Contains(t, w.Card(Alice).Text, "a web search")
		w.Press(Alice, w.Card(Alice), "Reject")
		w.ConfigureOps(func(a *agent.Agent) { a.StrictTaint = true })
		w.Ask(searching)
		assert.Contains(t, w.Card(Alice).Text, "Search the web with searxng for: disk full")
		assert.Len(t, w.Audited("search.made"), 2)
	})
}

func TestAFoundAddressMayBeFollowedUnlessTheQueryHadOne(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		searching := withSearch(w, "https://news.example/a", "", 0)
		given := func() int {
			n, err := store.Value[int](w.DB, `SELECT count(*) FROM taint_addresses WHERE NOT by_person`)
			require.NoError(t, err)
			return n
		}
		w.Ask(OrderFor("web_search", "query", "https://news.example/echoed"))
		assert.Zero(t, given())
		w.Ask(searching)
		assert.Equal(t, 1, given())
	})
}

func TestWithoutAProviderOrLeaveASearchIsRefusedWithoutACard(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.SetPolicy("web_search", approvals.Approve)
		w.Ask(OrderFor("web_search", "query", "q"))
		assert.Contains(t, w.LastMessages(), "add [search]")
		assert.Empty(t, w.WithButton(DM(Alice), "Approve"))

		w.Ask(withSearch(w, "https://news.example/a", "", 0))
		w.ConfigureOps(func(a *agent.Agent) { a.Network.Search = false })
		w.Approve()
		assert.Contains(t, w.Transcript(DM(Carol)), "may not search")
		assert.Empty(t, w.Audited("search.made"))
	})
}

func TestAFeeIsBookedToTheDayTheRunAndTheTask(t *testing.T) {
	for _, rule := range []approvals.Rule{approvals.Auto, approvals.Approve} {
		InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
			const fee, modelCall = 100_000_000, 1_000_000
			w.SetPolicy("web_search", rule)
			w.Ask("/delegate ops " + withSearch(w, "https://news.example/a", "", 0.1))
			if rule == approvals.Approve {
				w.Approve()
			}
			assert.EqualValues(t, fee+2*modelCall, w.RunReport("r1").CostNano)
			day, err := w.Settings().Limits("ops", w.RunReport("r1").StartedAt)[0].Stand(w.DB)
			require.NoError(t, err)
			total := int64(fee + len(w.Requests())*modelCall)
			assert.Equal(t, budget.Standing{Limit: day.Limit, Spent: total}, day)
			spent, err := store.Value[int64](w.DB, `SELECT spent FROM tasks WHERE id = 't1'`)
			require.NoError(t, err)
			assert.Equal(t, total, spent)
		})
	}
}

func TestASearchThatDoesNotFitABudgetIsNotMade(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		searching := withSearch(w, "https://news.example/a", "", 0.1)
		w.Ask("/delegate ops budget=0.05 " + searching)
		assert.Contains(t, w.LastMessages(), "left of its budget")
		w.ConfigureOps(func(a *agent.Agent) { a.DailyUSD = new(0.05) })
		w.Ask(searching)
		assert.Regexp(t, `no search was made: it can cost \$0\.10.* of ops's daily budget`, w.LastMessages())
		assert.Empty(t, w.Audited("search.made"))
	})
}

func TestASearchAfterForeignTextAndPrivateMaterialNeedsACard(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		searching := withSearch(w, "https://news.example/a", "nothing", 0)
		w.ConfigureOps(func(a *agent.Agent) { a.Network.Search = true })
		w.PutFile("ops/workspace/plans.md", "We buy them in May.")
		w.Ask(readingFile("plans.md"))
		w.Ask(searching)
		w.Ask(searching)
		assert.Len(t, w.Audited("search.made"), 1)
		assert.Contains(t, w.Details(Alice), "private material (files)")
	})
}

func TestADryRunMakesNoSearch(t *testing.T) {
	for rule, outcome := range map[approvals.Rule]string{approvals.Auto: "would have sent", approvals.Approve: "would have staged"} {
		t.Run(string(rule), func(t *testing.T) {
			InWebWorld(t, modules, func(_ *testing.T, w *WebWorld) {
				w.UseFolders()
				w.Frozen = true
				w.ChangeSettings(func(r *instance.Settings) {
					SetTable(r, search.Config{Provider: search.SearXNG, URL: w.Site.URL})
					r.Rules = []approvals.Condition{{Tool: "*", Rule: rule}}
				})
				w.ConfigureOps(func(a *agent.Agent) { a.Tools, a.Network.Search = []string{"web"}, true })
				w.ExpectDryRun(OrderFor("web_search", "query", "x"), outcome)
			})
		})
	}
}

func TestTheToolsSchemaCompiles(t *testing.T) {
	for _, each := range (search.Module{}).Toolsets(nil, nil)[0].Tools {
		assert.NoError(t, toolbox.CheckSchema(each.Schema), each.Name)
	}
}
