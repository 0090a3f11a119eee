package search

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/store/health"
)

func serve(t *testing.T, provider string, handle http.HandlerFunc) Config {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return Config{Provider: provider, URL: server.URL, APIKey: "the:key"}
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func TestSearXNGIsAskedForJSONAndGivenNoCommands(t *testing.T) {
	c := serve(t, SearXNG, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		assert.Equal(t, []string{"/sub/search", "json", `a&b "!!g" "!wp" ":de" "<9" c!`, "the", "key"},
			[]string{r.URL.RequestURI(), r.PostFormValue("format"), r.PostFormValue("q"), user, password})
		fmt.Fprint(w, `{"results":[{"url":"https://a.example/x y","title":"A","content":"about","publishedDate":"2026-01-02T00:00:00"},
			{"url":"https://a.example/x y"},{"url":"javascript:x"},{"url":"https://me@b.example"},{"url":"https://b.example/\n"},7,
			{"url":"http://c.example","title":5,"content":"kept","publishedDate":null},{"url":"https://d.example"}],"unresponsive_engines":[["bing","timeout"]]}`)
	})
	c.URL, c.Results = c.URL+"/sub/search/", new(2)
	query, err := cleanQuery(" a&b\x1f!!g\n!wp :de <9 c!")
	require.NoError(t, err)
	hits, _, err := c.find(t.Context(), query)
	require.NoError(t, err)
	assert.Equal(t, []hit{{"https://a.example/x%20y", "A", "about", "2026-01-02T00:00:00"}, {URL: "http://c.example", Snippet: "kept"}}, hits)
}

func TestBraveIsAskedAgainAfterItsRateLimit(t *testing.T) {
	var asked atomic.Int32
	c := serve(t, Brave, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/res/v1/web/search?count=5&q=a+b&result_filter=web&text_decorations=false", r.URL.RequestURI())
		assert.Equal(t, "the:key", r.Header.Get("X-Subscription-Token"))
		if asked.Add(1) == 1 {
			answer(429, `{"type":"ErrorResponse","error":{"code":"RATE_LIMITED"}}`)(w, r)
			return
		}
		fmt.Fprint(w, `{"type":"search","web":{"results":[{"url":"https://a.example","title":"A &amp; B","description":"it&#x27;s","page_age":"2026"}]}}`)
	})
	hits, billed, err := c.find(t.Context(), "a b")
	require.NoError(t, err)
	assert.Equal(t, []hit{{"https://a.example", "A & B", "it's", "2026"}}, hits)
	assert.True(t, billed)
}

func TestFailuresNameTheWayOutAndQuoteNothing(t *testing.T) {
	elsewhere := serve(t, Brave, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	redirect := http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect).ServeHTTP
	coded := func(status int, code string) http.HandlerFunc {
		return answer(status, `{"error":{"detail":"FOREIGN","code":"`+code+`"}}`)
	}
	for _, c := range []struct {
		provider string
		handle   http.HandlerFunc
		want     string
		billed   bool
	}{
		{SearXNG, answer(403, "FOREIGN"), "Add json to search.formats", false},
		{SearXNG, answer(429, "FOREIGN"), "limiter", false},
		{SearXNG, answer(401, "FOREIGN"), "search.api_key", false},
		{SearXNG, answer(500, `{"error":"FOREIGN"}`), "later", false},
		{SearXNG, answer(200, "<html>FOREIGN"), "search.url", true},
		{SearXNG, answer(200, `{"results":[],"unresponsive_engines":[["FOREIGN","CAPTCHA"]]}`), "no answer from 1 engine", true},
		{SearXNG, redirect, "not followed", false},
		{Brave, redirect, "not followed", false},
		{Brave, coded(401, ""), "API key", false},
		{Brave, coded(422, "SUBSCRIPTION_TOKEN_INVALID"), "API key", false},
		{Brave, coded(422, "VALIDATION"), "Reword", false},
		{Brave, coded(429, "QUOTA_LIMITED"), "quota", false},
		{Brave, coded(429, ""), "rate limit", false},
		{Brave, answer(200, "{}"), "search.url", true},
		{Brave, answer(200, strings.Repeat(" ", maxBody+1)), "4 MiB", true},
		{Brave, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "ended early", true},
	} {
		_, billed, err := serve(t, c.provider, c.handle).find(t.Context(), "q")
		require.ErrorContains(t, err, c.want)
		assert.NotContains(t, err.Error(), "FOREIGN")
		assert.Equal(t, c.billed, billed, c.want)
	}

	ctx, cancel := context.WithCancel(t.Context())
	_, billed, err := serve(t, Brave, func(_ http.ResponseWriter, r *http.Request) { cancel(); <-r.Context().Done() }).find(ctx, "q")
	require.ErrorContains(t, err, "in time")
	assert.True(t, billed)
}

func TestChecksSearchForNothing(t *testing.T) {
	for status, want := range map[int]health.Status{400: health.OK, 403: health.Fail, 404: health.Fail} {
		c := serve(t, SearXNG, func(w http.ResponseWriter, r *http.Request) {
			assert.Empty(t, r.FormValue("q"))
			answer(status, `{"error":"No query"}`)(w, r)
		})
		assert.Equal(t, want, probe(t, c)[0].Status, status)
	}
	assert.Len(t, probe(t, serve(t, Brave, func(http.ResponseWriter, *http.Request) { t.Error("Brave was asked") })), 1)
	assert.Empty(t, probe(t, Config{}))
}

func TestWrongQueriesAreRefused(t *testing.T) {
	for _, text := range []string{" \x00", strings.Repeat("a ", 51), strings.Repeat("é", 401)} {
		_, err := cleanQuery(text)
		assert.ErrorContains(t, err, "keywords")
	}
}

func probe(t *testing.T, c Config) []health.Result {
	exam := module.Exam{Settings: &instance.Settings{Tables: instance.Tables{&c}}, HasCredentials: func(string) bool { return true }}
	return Module{}.Probe(t.Context(), exam)
}
