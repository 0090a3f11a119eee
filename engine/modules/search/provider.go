package search

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"countersign/engine/budget"
)

// The limits on a query are Brave's, and hold for every provider.
const (
	maxQueryLength = 400
	maxQueryWords  = 50
	maxURLBytes    = 1000
)

const (
	braveURL       = "https://api.search.brave.com"
	bravePath      = "/res/v1/web/search"
	searxngPath    = "/search"
	defaultResults = 5
)

// listFees are in dollars for one search.
var listFees = map[string]float64{SearXNG: 0, Brave: 0.005, OpenRouter: 0.007}

// Fee returns what the provider charges for one search, in billionths of a dollar.
func (c Config) Fee() int64 { return budget.Nano(*cmp.Or(c.FeeUSD, new(listFees[c.Provider]))) }

func (c Config) results() int { return *cmp.Or(c.Results, new(defaultResults)) }

// endpoint takes the URL with or without the provider's own path.
func (c Config) endpoint(path string) string {
	return strings.TrimSuffix(strings.TrimRight(cmp.Or(c.URL, braveURL), "/"), path) + path
}

// A Hit is one page that was found. Only its URL has been checked and is limited in length.
type Hit struct {
	URL, Title, Snippet, Date string
}

// Query returns the text as one line, or why it cannot be searched for.
func Query(text string) (string, error) {
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	query := strings.Join(words, " ")
	if len(words) == 0 || len(words) > maxQueryWords || utf8.RuneCountInString(query) > maxQueryLength {
		return "", fmt.Errorf("a query has 1 to %d words, and %d characters at most; use a few keywords", maxQueryWords, maxQueryLength)
	}
	return query, nil
}

// Find asks SearXNG or Brave for what [Query] returned. After an error, billed says
// whether the provider may charge for the search all the same.
func (c Config) Find(ctx context.Context, query string) (hits []Hit, billed bool, err error) {
	ask := c.searxng
	if c.Provider == Brave {
		ask = c.brave
	}
	if hits, err = ask(ctx, query); err != nil {
		return nil, mayBeBilled(err), err
	}
	return c.best(hits), true, nil
}

// best returns the first hits that have a web address, each address once.
func (c Config) best(hits []Hit) (kept []Hit) {
	seen := map[string]bool{}
	for _, hit := range hits {
		u, err := url.Parse(hit.URL)
		usable := err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil && len(hit.URL) <= maxURLBytes
		if usable && !seen[hit.URL] && len(kept) < c.results() {
			seen[hit.URL], hit.URL = true, strings.ReplaceAll(hit.URL, " ", "%20")
			kept = append(kept, hit)
		}
	}
	return kept
}
