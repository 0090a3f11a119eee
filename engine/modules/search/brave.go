package search

import (
	"context"
	"encoding/json"
	"html"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	// Brave's smallest plan allows one request a second, which a model's batch of calls exceeds.
	bravePause    = 1100 * time.Millisecond
	braveAttempts = 3
)

type braveAnswer struct {
	Type string
	// Web is left out if nothing was found.
	Web struct {
		Results []struct {
			URL, Title, Description string
			Date                    string `json:"page_age"`
		}
	}
	Error struct{ Code string }
}

func (c Config) brave(ctx context.Context, query string) ([]Hit, error) {
	params := url.Values{"q": {query}, "count": {strconv.Itoa(c.results())}, "result_filter": {"web"}, "text_decorations": {"false"}}
	for attempt := 1; ; attempt++ {
		status, body, err := exchange(ctx, http.MethodGet, c.endpoint(bravePath)+"?"+params.Encode(), http.Header{"X-Subscription-Token": {string(c.APIKey)}}, nil)
		if err != nil {
			return nil, err
		}
		var answer braveAnswer
		if json.Unmarshal(body, &answer) == nil && status == http.StatusOK && answer.Type == "search" {
			return answer.hits(), nil
		}
		refusal := braveRefusal(status, answer.Error.Code)
		if answer.Error.Code != "RATE_LIMITED" || attempt == braveAttempts {
			return nil, refusal
		}
		select {
		case <-ctx.Done():
			return nil, refusal
		case <-time.After(bravePause):
		}
	}
}

func (a braveAnswer) hits() (hits []Hit) {
	for _, r := range a.Web.Results {
		hits = append(hits, Hit{URL: r.URL, Title: html.UnescapeString(r.Title), Snippet: html.UnescapeString(r.Description), Date: r.Date})
	}
	return hits
}

func braveRefusal(status int, code string) *problem {
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden, strings.HasPrefix(code, "SUBSCRIPTION_"): // it gives that code with 422
		return answered(status, "Brave did not accept the API key", "Check search.api_key, and that its plan includes web search.")
	case status == http.StatusPaymentRequired, code == "QUOTA_LIMITED", code == "USAGE_LIMIT_EXCEEDED":
		return answered(status, "The quota of the Brave plan is used up", "Raise it in Brave's dashboard, or wait until it resets.")
	case status == http.StatusTooManyRequests:
		return answered(status, "Brave's rate limit was reached", "Try again later, or use a larger plan.")
	case status == http.StatusUnprocessableEntity:
		return answered(status, "Brave did not accept the request", "Reword the query; if that does not help, check search.api_key.")
	}
	return unexpected("Brave", status)
}
