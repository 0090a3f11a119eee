package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"countersign/engine/budget"
	"countersign/engine/instance"
	"countersign/engine/internal/journal"
	"countersign/engine/model"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/scrub"
	"countersign/store/text"
)

const (
	// source is not an address, so that no entry of trusted_hosts can match it.
	source = "a web search"

	titleLength   = 200
	snippetLength = 600
	dateLength    = 30

	// modelTimeout is for OpenRouter's search, in which a model answers twice.
	modelTimeout = 90 * time.Second
	// settleTimeout outlasts the call. What is unsettled after it is booked at the next start.
	settleTimeout = 30 * time.Second
)

type args struct {
	Query string `json:"query"`
}

// checkMaySearch returns an error that says why an agent cannot search, or nil if it can.
func checkMaySearch(settings *instance.Settings, id string) error {
	switch a := settings.Get(id); {
	case instance.Table[Config](settings.Tables).Provider == "":
		return errors.New("no search provider is set up; the operator can add [search] to countersign.toml, and until then web_fetch reads an address that you know")
	case a == nil || !a.Network.Search:
		return errors.New("this agent may not search; the operator can set search = true under [network] in its agent.toml")
	}
	return nil
}

// prepareQuery checks a call against the present settings. It is called again when the call runs, as they may have
// changed since its card.
func prepareQuery(c module.Call, a args) (config Config, query string, err error) {
	settings := c.Settings()
	if err := checkMaySearch(settings, c.Agent); err != nil {
		return config, "", err
	}
	query, err = cleanQuery(a.Query)
	return configIn(settings.Tables), query, err
}

// recipient names who gets the query.
func recipient(c Config) string { return strings.TrimSpace(c.Provider + " " + c.URL) }

func plan(_ context.Context, c module.Call, a args) (tool.Plan, error) {
	config, query, err := prepareQuery(c, a)
	if err != nil {
		return tool.Plan{}, err
	}
	return tool.Plan{Summary: "Search the web with " + config.Provider + " for: " + query, Shown: []string{"query"}, Precondition: recipient(config), Searches: true}, nil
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
	fresh := tool.Freshness{Source: source + " with " + config.Provider}
	switch {
	case err != nil:
		return tool.Result{}, err
	case len(hits) == 0:
		return tool.Result{Text: fresh.Lines() + "\nNo page was found. Try other words."}, nil
	}
	// A provider may echo the query. An address in that is the model's own, and must not
	// pass for one that a page gave.
	return tool.Result{Text: fresh.Lines() + list(c.Scrubber, hits), Source: source, Freshness: fresh, Page: !strings.Contains(query, "://")}, nil
}

func list(s *scrub.Scrubber, hits []hit) string {
	line := func(content string, limit int) string { return text.Line(s.Scrub(content), limit) }
	var listed []string
	for i, hit := range hits {
		entry := fmt.Sprintf("\n%d. %s\n%s\ndata_as_of: %s", i+1, line(hit.Title, titleLength), hit.URL, cmp.Or(line(hit.Date, dateLength), "unknown"))
		if hit.Snippet != "" {
			entry += "\n" + line(hit.Snippet, snippetLength)
		}
		listed = append(listed, entry)
	}
	return strings.Join(listed, "\n")
}

// A request is one search that has not been made yet.
type request struct {
	provider, query string
	worst           int64
	make            func(context.Context) ([]hit, model.Usage, error)
}

func prepare(ctx context.Context, c module.Call, config Config, query string) request {
	r := request{provider: config.Provider, query: query, worst: config.fee()}
	if config.Provider != OpenRouter {
		r.make = func(ctx context.Context) ([]hit, model.Usage, error) {
			hits, billed, err := config.find(ctx, query)
			if !billed {
				return hits, model.Usage{CostKnown: true}, err
			}
			return hits, model.Usage{CostNano: config.fee(), CostKnown: err == nil || config.fee() == 0}, err
		}
		return r
	}
	server := c.Model(c.Agent)
	rate, asked := budget.GuessedRate, config.modelRequest(query)
	if p, ok := server.(budget.Priced); ok {
		rate = p.RateOf(ctx, asked.Model)
	}
	r.worst, asked.Scrub = config.worstCost(rate, asked), c.Scrubber.Scrub
	r.make = func(ctx context.Context) ([]hit, model.Usage, error) {
		ctx, cancel := context.WithTimeout(ctx, modelTimeout)
		defer cancel()
		reply, err := server.Complete(ctx, asked)
		hits := config.citedHits(reply)
		switch {
		case err != nil && ctx.Err() != nil:
			err = errors.New("OpenRouter's search did not answer in time; try again later")
		case err == nil && len(hits) == 0:
			// Whether the model searched at all cannot be told from its answer.
			err = errors.New("OpenRouter's search cited no page; try other words, and if that goes on, the operator can set another search.model")
		}
		return hits, reply.Usage, err
	}
	return r
}

// makeWithinBudget reserves, searches and settles. A cost that is unknown is booked as the
// worst case, also after a panic.
func (r request) makeWithinBudget(ctx context.Context, call module.Call) (hits []hit, err error) {
	var run journal.Run
	var reservation string
	err = call.DB.Write(ctx, func(tx *store.Tx) (err error) {
		if run, err = journal.GetRun(tx, call.Run); err != nil {
			return err
		}
		reservation, err = call.Workflow.ReserveFee(tx, run, r.worst)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("no search was made: %w", err)
	}
	var usage model.Usage
	defer func() {
		if !usage.CostKnown {
			usage.CostNano = max(usage.CostNano, r.worst)
		}
		detail := audit.Detail{
			"provider": r.provider, "query": r.query, "results": len(hits), "failed": err != nil, "task": run.Task,
			"prompt_tokens": usage.Prompt, "completion_tokens": usage.Completion, "cost_nano_usd": usage.CostNano, "cost_known": usage.CostKnown,
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
		defer cancel()
		err = errors.Join(err, call.DB.WriteRetry(ctx, func(tx *store.Tx) error {
			if err := call.Workflow.SettleFee(tx, run, reservation, usage.CostNano, usage.CostKnown); err != nil {
				return err
			}
			return audit.Append(tx, audit.Agent(run.Agent, "", run.ID), "search.made", run.ID, detail)
		}))
	}()
	hits, usage, err = r.make(ctx)
	return hits, err
}
