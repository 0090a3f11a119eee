package search

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store/scrub"
	"countersign/store/text"
)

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

// obstacle says why an agent cannot search, or returns nil.
func obstacle(settings *instance.Settings, id string) error {
	switch a := settings.Get(id); {
	case instance.Table[Config](settings.Tables).Provider == "":
		return errors.New("no search provider is set up; the operator can add [search] to countersign.toml, and until then web_fetch reads an address that you know")
	case a == nil || !a.Network.Search:
		return errors.New("this agent may not search; the operator can set search = true under [network] in its agent.toml")
	}
	return nil
}

// prepareQuery is made again for an approved call, as the settings may have changed since its card.
func prepareQuery(c module.Call, a args) (config Config, query string, err error) {
	settings := c.Settings()
	if err := obstacle(settings, c.Agent); err != nil {
		return config, "", err
	}
	query, err = Query(a.Query)
	return instance.Table[Config](settings.Tables), query, err
}

// recipient names who gets the query.
func recipient(c Config) string { return strings.TrimSpace(c.Provider + " " + c.URL) }

func plan(_ context.Context, c module.Call, a args) (tool.Plan, error) {
	config, query, err := prepareQuery(c, a)
	if err != nil {
		return tool.Plan{}, err
	}
	return tool.Plan{Summary: "Search the web with " + config.Provider + " for: " + query, Precondition: recipient(config), Searches: true}, nil
}

func run(ctx context.Context, c module.Call, a args) (tool.Result, error) {
	config, query, err := prepareQuery(c, a)
	if err != nil {
		return tool.Result{}, err
	}
	if recipient(config) != c.Precondition {
		return tool.Result{}, errors.New("the search provider has changed since the call was made; make it again")
	}
	hits, err := prepare(ctx, c, config, query).makeWithinBudget(ctx, c)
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

func list(s *scrub.Scrubber, hits []Hit) string {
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
