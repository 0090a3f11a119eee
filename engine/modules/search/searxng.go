package search

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"countersign/store/text"
)

var errBadQuery = answered(http.StatusBadRequest, "SearXNG did not accept the query", "Reword it.")

// searxng posts the query, which keeps it out of access logs.
func (c Config) searxng(ctx context.Context, query string) ([]Hit, error) {
	header := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	// SearXNG has no keys, but a proxy before it may.
	if key := string(c.APIKey); strings.Contains(key, ":") {
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(key)))
	} else if key != "" {
		header.Set("Authorization", "Bearer "+key)
	}
	form := url.Values{"q": {withoutCommands(query)}, "format": {"json"}}
	status, body, err := exchange(ctx, http.MethodPost, c.endpoint(searxngPath), header, strings.NewReader(form.Encode()))
	var answer struct {
		Results []json.RawMessage
		Failed  []json.RawMessage `json:"unresponsive_engines"`
		Error   string
	}
	understood := json.Unmarshal(body, &answer) == nil
	switch {
	case err != nil:
		return nil, err
	case status == http.StatusForbidden:
		return nil, answered(status, "SearXNG does not give results as JSON", "Add json to search.formats in its settings.yml, and restart it.")
	case status == http.StatusUnauthorized:
		return nil, answered(status, "The proxy before SearXNG did not accept the credential", `Check search.api_key, which is a bearer token or "USER:PASSWORD".`)
	case status == http.StatusTooManyRequests:
		return nil, answered(status, "SearXNG's limiter turned the search away", "Add this machine to pass_ip in its limiter.toml, or set server.limiter to false.")
	case status == http.StatusBadRequest && answer.Error != "":
		return nil, errBadQuery
	case status != http.StatusOK || !understood || answer.Results == nil:
		return nil, unexpected("SearXNG", status)
	case len(answer.Results) == 0 && len(answer.Failed) > 0:
		return nil, answered(status, "SearXNG found nothing, with no answer from "+text.Count(len(answer.Failed), "engine"), "Try other words, or later; its page /stats says why.")
	}
	hits := make([]Hit, len(answer.Results))
	for i, raw := range answer.Results {
		// Each engine fills these in its own way, and one odd field must not lose the rest.
		var r struct{ URL, Title, Content, PublishedDate string }
		_ = json.Unmarshal(raw, &r)
		hits[i] = Hit{URL: r.URL, Title: r.Title, Snippet: r.Content, Date: r.PublishedDate}
	}
	return hits, nil
}

// withoutCommands quotes the words with which a query would choose SearXNG's engines,
// language or timeout, or ask for a redirect. Those are the operator's to choose.
func withoutCommands(query string) string {
	parts := strings.Fields(query)
	for i, word := range parts {
		if strings.ContainsAny(word[:1], "!:<") {
			parts[i] = `"` + word + `"`
		}
	}
	return strings.Join(parts, " ")
}
