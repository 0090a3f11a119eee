package search

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"countersign/channel"
	"countersign/engine/instance"
	"countersign/engine/internal/netguard"
	"countersign/engine/model"
	"countersign/engine/module"
	"countersign/store/health"
)

// The providers.
const (
	SearXNG    = "searxng"
	Brave      = "brave"
	OpenRouter = "openrouter"
)

const (
	// maxResults keeps a result well below the engine's cap.
	maxResults = 10
	maxFeeUSD  = 1

	check        = "search"
	checkTimeout = 8 * time.Second
)

// Config is the [search] table. Without a provider, nobody can search.
type Config struct {
	Provider string `toml:"provider"`
	// URL is where SearXNG is, or replaces Brave's address.
	URL    string         `toml:"url"`
	APIKey channel.Secret `toml:"api_key"`
	// Model makes OpenRouter's search. Empty means the agent's own.
	Model string `toml:"model"`
	// Results is how many pages a search gives. Nil means 5.
	Results *int `toml:"results"`
	// FeeUSD is the price of one search. Nil means the provider's list price.
	FeeUSD *float64 `toml:"fee_usd"`

	// via is the [proxy] table.
	via netguard.Upstream
}

// configIn returns the settings of a search.
func configIn(tables instance.Tables) Config {
	c := instance.Table[Config](tables)
	c.via = instance.Table[netguard.Upstream](tables)
	return c
}

// validate returns a [*channel.SettingError] for what is wrong, given the [model] table.
func (c Config) validate(server model.Config) error {
	switch {
	case c == Config{}:
		return nil
	case !slices.Contains([]string{SearXNG, Brave, OpenRouter}, c.Provider):
		return refuse("provider", `must be "searxng", "brave" or "openrouter"; without the table [search], nobody can search`)
	case c.Results != nil && (*c.Results < 1 || *c.Results > maxResults):
		return refuse("results", fmt.Sprintf("must be from 1 to %d", maxResults))
	case c.FeeUSD != nil && !(*c.FeeUSD >= 0 && *c.FeeUSD <= maxFeeUSD):
		return refuse("fee_usd", "must be the dollars that one search costs, from 0 to 1")
	case c.Provider == OpenRouter:
		return c.checkOpenRouter(server)
	case c.Model != "":
		return refuse("model", `is only for provider = "openrouter"; remove it`)
	case c.Provider == Brave && c.APIKey == "":
		return refuse("api_key", `is missing; give the key of the Brave Search API, such as "secret:brave"`)
	case c.Provider == SearXNG && c.URL == "":
		return refuse("url", `is missing; give the address of your SearXNG, such as "http://localhost:8888"`)
	case c.URL == "":
		return nil
	}
	// The value is never quoted, as a mistaken one may hold a credential.
	switch u, err := url.Parse(c.URL); {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return refuse("url", `must be an http or https address, such as "http://localhost:8888"`)
	case u.User != nil || strings.ContainsAny(c.URL, "?#"):
		return refuse("url", "must have no user, password, query or fragment; put a credential in api_key")
	}
	return nil
}

func (c Config) checkOpenRouter(server model.Config) error {
	const shared = "is not for OpenRouter, whose search uses the address and key under [model]; remove it"
	switch {
	case !server.IsOpenRouter():
		return refuse("provider", `is "openrouter", but the server under [model] is another; choose "searxng" or "brave", or behind a proxy set model.profile = "openrouter"`)
	case c.URL != "":
		return refuse("url", shared)
	case c.APIKey != "":
		return refuse("api_key", shared)
	}
	if wrong, ok := errors.AsType[*channel.SettingError](model.CheckName(c.Model)); ok && c.Model != "" {
		return refuse("model", wrong.Reason)
	}
	return nil
}

func refuse(key, reason string) error { return &channel.SettingError{Key: key, Reason: reason} }

// Probe implements [module.Prober]. It asks the provider only if that costs nothing.
func (Module) Probe(ctx context.Context, e module.Exam) []health.Result {
	if !e.HasCredentials("search") || !e.HasCredentials("proxy") {
		return nil
	}
	switch c := configIn(e.Settings.Tables); c.Provider {
	case SearXNG:
		return []health.Result{c.checkSearXNG(ctx)}
	case Brave:
		return []health.Result{health.Good(check, "Brave is set up. Its key was not tried, as a search is billed.")}
	case OpenRouter:
		return []health.Result{health.Good(check, "OpenRouter searches with the key under [model]. That was not tried, as a search is billed.")}
	}
	return nil
}

// checkSearXNG sends an empty query. SearXNG refuses that only after it has checked the
// format, and asks no engine.
func (c Config) checkSearXNG(ctx context.Context) health.Result {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	_, err := c.searxng(ctx, "")
	if p, failed := errors.AsType[*problem](err); failed && !errors.Is(err, errBadQuery) {
		return health.Failure(check, p.cause, p.remedy)
	}
	return health.Good(check, "SearXNG answers in JSON.")
}
