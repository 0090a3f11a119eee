package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model"
	"countersign/engine/model/modeltest"
)

const foundPage = "https://docs.example/disk"

// scriptSearch has the model search and repeat the result. A search at OpenRouter gets found.
func (in *instance) scriptSearch(found func(modeltest.Request) modeltest.Response) {
	in.model.Respond(func(r modeltest.Request) modeltest.Response {
		switch {
		case r.Search:
			return found(r)
		case r.Last().Role == model.RoleTool:
			return modeltest.Say("```\n" + r.Last().Content + "\n```")
		}
		return modeltest.CallTool("web_search", `{"query":"disk full"}`)
	})
}

func startWithOpenRouterSearch(t *testing.T, more ...option) *instance {
	return start(t, append(more, withConfig("model", set("profile", "openrouter")), withConfig("search", set("provider", "openrouter"), set("model", modeltest.Seeing)))...)
}

// searchCost returns what the first run cost beyond its two model calls.
func (in *instance) searchCost() (nano int64, known bool) {
	in.settle()
	runs := cliJSON[[]struct {
		Cost  int64 `json:"cost_nano_usd"`
		Known bool  `json:"cost_known"`
	}](in, "runs", "list")
	return runs[0].Cost - 2*modeltest.CostNano, runs[0].Known
}

func TestAnAgentSearchesWithSearXNGAndBrave(t *testing.T) {
	const key = "BSA-4f9c2a7d81b3e650"
	for provider, c := range map[string]struct {
		chat func(*person) chat
		fee  int64
	}{"searxng": {(*person).telegram, 0}, "brave": {(*person).rocketchat, 5_000_000}} {
		t.Run(provider, func(t *testing.T) {
			engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				assert.Contains(t, r.Header.Get("Authorization")+r.Header.Get("X-Subscription-Token"), key)
				hits := fmt.Sprintf(`[{"url":%q,"title":"About %s %s"}]`, foundPage, r.FormValue("q"), key)
				fmt.Fprintf(w, `{"type":"search","results":%s,"web":{"results":%[1]s}}`, hits)
			}))
			t.Cleanup(engine.Close)
			in := newInstance(t, withConfig("search", set("provider", provider), set("url", engine.URL), set("api_key", "file:search.key"), "results = 3"))
			in.writeFile("search.key", key)
			in.start()
			in.scriptSearch(nil)
			direct := c.chat(in.carol)
			direct.say("why is it down?")
			assert.Contains(t, direct.waitForText(foundPage).Text, "About disk full")
			assert.True(t, in.model.Requests()[0].HasTool("web_search"))
			assert.NotContains(t, string(in.model.Requests()[1].Body), key)
			cost, known := in.searchCost()
			assert.Equal(t, []any{c.fee, true}, []any{cost, known})
			assert.Contains(t, in.doctor(), "search ok")
		})
	}
}

func TestOpenRouterSearchesInARequestOfItsOwn(t *testing.T) {
	for name, stream := range map[string]string{"whole": "stream = false", "streamed": "stream = true"} {
		t.Run(name, func(t *testing.T) {
			in := startWithOpenRouterSearch(t, withConfig("model", stream, set("data_collection", "allow")), withAgent("ops", "[network]", set("data_collection", "deny")))
			in.scriptSearch(func(modeltest.Request) modeltest.Response {
				return modeltest.Response{Text: "See https://dictated.example", Citations: []model.Citation{{URL: foundPage, Title: "Disks"}},
					Usage: &model.Usage{Prompt: 900, Completion: 9, CostNano: 8_000_000, CostKnown: true}}
			})
			in.carol.telegram().say("a private matter")
			assert.NotContains(t, in.carol.telegram().waitForText(foundPage).Text, "dictated")

			requests := in.model.Requests()
			require.Len(t, requests, 3)
			assert.Equal(t, modeltest.Seeing, requests[1].Model)
			assert.False(t, requests[1].Contains("private"))
			assert.Contains(t, string(requests[1].Body), `"max_uses":1`)
			for _, r := range requests {
				assert.Contains(t, string(r.Body), `"data_collection":"deny"`)
			}
			cost, known := in.searchCost()
			assert.Equal(t, []any{int64(8_000_000), true}, []any{cost, known})
			assert.Len(t, in.audited("search.made"), 1)
		})
	}
}

func TestASearchOfUnknownCostIsBookedAtItsWorstAndNotRepeated(t *testing.T) {
	for name, response := range map[string]modeltest.Response{
		foundPage:           {Citations: []model.Citation{{URL: foundPage}}, Usage: &model.Usage{Prompt: 1, Completion: 1}},
		"model server fail": modeltest.Raw(http.StatusOK, `{"error":{"code":502}}`),
	} {
		t.Run(name, func(t *testing.T) {
			in := startWithOpenRouterSearch(t, withConfig("model", "free = true"))
			in.scriptSearch(modeltest.Sequence(response))
			in.carol.telegram().say("search")
			in.carol.telegram().waitForText(name)
			cost, known := in.searchCost()
			assert.Equal(t, []any{int64(7_000_000), false}, []any{cost, known})
			assert.Len(t, in.model.Requests(), 3)
		})
	}
}

func TestASearchThatACrashCutsOffIsBookedAndNotRepeated(t *testing.T) {
	in := startWithOpenRouterSearch(t)
	in.scriptSearch(func(r modeltest.Request) modeltest.Response {
		<-r.Gone
		return modeltest.Say("too late")
	})
	in.carol.telegram().say("search")
	searches := func() int {
		return len(slices.DeleteFunc(in.model.Requests(), func(r modeltest.Request) bool { return !r.Search }))
	}
	waitFor(t, "the search", func() bool { return searches() == 1 })
	in.crash()
	in.carol.telegram().waitForText("Whether this took effect is unknown")
	assert.Len(t, in.audited("budget.assumed"), 1)
	assert.Equal(t, 1, searches())
}

func TestWrongSearchVisionAndNetworkSettingsAreNamed(t *testing.T) {
	in := newInstance(t)
	for key, wrong := range map[string]option{
		"search.provider":         withConfig("search", set("provider", "openrouter")),
		"model.vision":            withConfig("model", set("vision", "yes")),
		"network.data_collection": withAgent("ops", "[network]", set("data_collection", "never")),
	} {
		in.configure(wrong)
		assert.Contains(t, in.cliError("run"), key)
	}
}
