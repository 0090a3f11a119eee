// Package websearch is the tool web_search.
//
// A search goes to the operator's provider only. Its worst cost is reserved before it is
// made, and what it cost is booked to the run and audited after. Its results are foreign
// text, whatever trusted_hosts says of the provider.
package websearch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"countersign/engine/agent"
	"countersign/engine/internal/scene"
	"countersign/engine/internal/searcher"
	"countersign/engine/tool"
	"countersign/store/scrub"
	"countersign/store/text"
)

// Name is the tool's.
const Name = "web_search"

const (
	// source is no address, so that no entry of trusted_hosts can match it.
	source = "a web search"

	titleLength   = 200
	snippetLength = 600
	dateLength    = 30
)

type args struct {
	Query string `json:"query"`
}

// Offered reports whether the model is told of the tool.
func Offered(r *agent.Registry, a *agent.Agent) bool { return obstacle(r, a) == nil }

func obstacle(r *agent.Registry, a *agent.Agent) error {
	switch {
	case r.Search == nil || r.Search.Provider == "":
		return errors.New("no search provider is set up; the operator can add [search] to countersign.toml, and until then web_fetch reads an address that you know")
	case a == nil || !a.Network.Search:
		return errors.New("this agent may not search; the operator can set search = true under [network] in its agent.toml")
	}
	return nil
}

// Tool returns web_search.
func Tool() tool.Tool {
	return tool.Tool{
		Name:        Name,
		Description: "Search the web. Gives titles, addresses and excerpts; web_fetch reads a page.",
		Schema:      json.RawMessage(`{"type":"object","properties":{"query":{"type":"string"}},"required":["query"]}`),
		Effect:      tool.Outward,
		Consent:     tool.Auto,
		Plan:        tool.WithArgs(plan),
		Run:         tool.WithArgs(run),
	}
}

// check is made again for an approved call, as the settings may have changed since its card.
func check(ctx context.Context, c tool.Call, a args) (config searcher.Searcher, query string, err error) {
	registry := scene.In(ctx).Flow.Agents()
	if err := obstacle(registry, registry.Get(c.Agent)); err != nil {
		return config, "", err
	}
	query, err = searcher.Query(a.Query)
	return searcher.Searcher(*registry.Search), query, err
}

// recipient names who gets the query.
func recipient(c searcher.Searcher) string { return strings.TrimSpace(c.Provider + " " + c.URL) }

func plan(ctx context.Context, c tool.Call, a args) (tool.Plan, error) {
	config, query, err := check(ctx, c, a)
	if err != nil {
		return tool.Plan{}, err
	}
	return tool.Plan{Summary: "Search the web with " + config.Provider + " for: " + query, Precondition: recipient(config), Searches: true}, nil
}

func run(ctx context.Context, c tool.Call, a args) (tool.Result, error) {
	config, query, err := check(ctx, c, a)
	if err != nil {
		return tool.Result{}, err
	}
	if recipient(config) != c.Precondition {
		return tool.Result{}, errors.New("the search provider has changed since the call was made; make it again")
	}
	hits, err := prepare(ctx, c, config, query).makeWithinBudget(ctx)
	switch {
	case err != nil:
		return tool.Result{}, err
	case len(hits) == 0:
		return tool.Result{Text: "No page was found. Try other words."}, nil
	}
	// A provider may echo the query. An address in that is the model's own, and must not
	// pass for one that a page gave.
	return tool.Result{Text: list(c.Scrubber, hits), Source: source, Page: !strings.Contains(query, "://")}, nil
}

func list(s *scrub.Scrubber, hits []searcher.Hit) string {
	line := func(content string, limit int) string { return text.Line(s.Scrub(content), limit) }
	text := "searched_at: " + time.Now().UTC().Format(time.RFC3339)
	for i, hit := range hits {
		text += fmt.Sprintf("\n\n%d. %s\n%s", i+1, line(hit.Title, titleLength), hit.URL)
		if hit.Date != "" {
			text += "\ndata_as_of: " + line(hit.Date, dateLength)
		}
		if hit.Snippet != "" {
			text += "\n" + line(hit.Snippet, snippetLength)
		}
	}
	return text
}
