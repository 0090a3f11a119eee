package web

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/internal/weburl"
	"countersign/engine/modules/files"
	"countersign/engine/tool"
	"countersign/store/scrub"
)

type args = map[string]any

type server struct {
	*httptest.Server
	hits atomic.Int32
}

func serve(t *testing.T, handle http.HandlerFunc) *server {
	s := new(server)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.hits.Add(1)
		handle(w, r)
	}))
	t.Cleanup(s.Close)
	return s
}

func content(kind, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", kind)
		fmt.Fprint(w, body)
	}
}

func find(name string) tool.Tool {
	tools := Module{}.Toolsets(nil, nil)[0].Tools
	return tools[slices.IndexFunc(tools, func(t tool.Tool) bool { return t.Name == name })]
}

func call(t *testing.T, in args, allowed ...*server) tool.Call {
	raw, err := json.Marshal(in)
	require.NoError(t, err)
	c := tool.Call{Args: raw, Scrubber: scrub.New()}
	for _, s := range allowed {
		c.AllowHosts = append(c.AllowHosts, s.Listener.Addr().String())
	}
	return c
}

func run(t *testing.T, name string, in args, allowed ...*server) (tool.Result, error) {
	return find(name).Run(t.Context(), call(t, in, allowed...))
}

// fetched returns what web_fetch makes of a response, without the opening lines.
func fetched(t *testing.T, handle http.HandlerFunc) string {
	s := serve(t, handle)
	result, err := run(t, "web_fetch", args{"url": s.URL}, s)
	require.NoError(t, err)
	require.Less(t, len(result.Text), 32_000)
	_, text, _ := strings.Cut(result.Text, "\n\n")
	return text
}

func TestDefinitionsStaySmall(t *testing.T) {
	var all []any
	for _, tl := range append(files.Module{}.Toolsets(nil, nil)[0].Tools, Module{}.Toolsets(nil, nil)[0].Tools...) {
		all = append(all, args{"type": "function", "function": args{"name": tl.Name, "description": tl.Description, "parameters": tl.Schema}})
	}
	sent, err := json.Marshal(all)
	require.NoError(t, err)
	t.Log(len(sent), "bytes")
	assert.LessOrEqual(t, len(sent), 2300)
}

func TestFetchArticle(t *testing.T) {
	s := serve(t, content("text/html", `<html><head><title>Tide tables</title>
		<meta property="article:modified_time" content="2026-03-01T10:00:00+01:00"><script>tracker()</script></head>
		<body><nav><a href="/login">Sign in</a></nav><article><p>`+strings.Repeat("The tide turns twice a day, more or less. ", 30)+`
		<a href="more">More</a><img src="data:image/png;base64,AAAA"></p>
		<table><tr><th>Port</th><th>High</th></tr><tr><td>Kiel</td><td>06:10|18:35</td></tr></table></article></body></html>`))
	result, err := run(t, "web_fetch", args{"url": s.URL + "/tides/today?key=hidden"}, s)
	require.NoError(t, err)
	assert.Equal(t, s.URL+"/tides/today", result.Source)
	assert.Regexp(t, `^source: \S+/today\nfetched_at: \S+Z\ndata_as_of: 2026-03-01T09:00:00Z\n\n# Tide tables\n`, result.Text)
	assert.Contains(t, result.Text, `| Kiel | 06:10\|18:35 |`)
	assert.Contains(t, result.Text, "[More]("+s.URL+"/tides/more)")
	assert.True(t, strings.HasSuffix(result.Text, "[The page's navigation]\n\n[Sign in]("+s.URL+"/login)"))
	assert.NotRegexp(t, "tracker|base64|hidden", result.Text)
}

func TestFetchContentTypes(t *testing.T) {
	padding := strings.Repeat(" ", 2000)
	for _, c := range []struct{ kind, body, want string }{
		{"application/json", `{"a":"<b>_</b>"}`, `{"a":"<b>_</b>"}`},
		{"text/plain", padding + "grün", padding + "grün"},
		{"text/plain; charset=iso-8859-1", "gr\xfcn", "grün"},
		{"text/plain", "\xff\xfeh\x00i\x00", "hi"},
		{"application/octet-stream", "a: 1", "a: 1"},
		{"text/html", padding + "<p>grün</p>", "grün"},
		{"text/html", "<meta charset=shift_jis><p>\x93\xfa\x96\x7b</p>", "日本"},
		{"text/html", "<p>a_b *c* [d] Vec&lt;T&gt;</p>", "a_b *c* [d] Vec&lt;T&gt;"},
		{"", "<html><p>a <b>b</b></p>", "a **b**"},
		{"text/html", "<script>app()</script>", "[The page has no text. It may need JavaScript, which is not run.]"},
		{"text/csv", padding + "gr\xfcn", padding + "grün"},
		{"text/html", padding + "<p>gr\xfcn</p>", "grün"},
		{"font/woff", "wOFF\x00", binaryNote("font/woff", 5)},
	} {
		assert.Equal(t, c.want, fetched(t, content(c.kind, c.body)), c.kind)
	}
}

func TestPartsJoinToThePage(t *testing.T) {
	page := "x" + strings.Repeat("語😀", 10_000)
	s := serve(t, content("text/plain", page))
	note := regexp.MustCompile(`\n\[Bytes .* offset (\d+)\.\]$`)
	joined, offset := "", 0
	for range 3 {
		result, err := run(t, "web_fetch", args{"url": s.URL, "offset": offset}, s)
		require.NoError(t, err)
		_, text, _ := strings.Cut(result.Text, "\n\n")
		joined += note.ReplaceAllString(text, "")
		if match := note.FindStringSubmatch(text); match != nil {
			offset, _ = strconv.Atoi(match[1])
		}
	}
	assert.Equal(t, page, joined)
	_, err := run(t, "web_fetch", args{"url": s.URL, "offset": len(page) + 1}, s)
	assert.ErrorContains(t, err, "past the end")
}

func TestEndlessBodyIsCut(t *testing.T) {
	for _, encoding := range []string{"identity", "gzip"} {
		text := fetched(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/plain")
			w.Header().Set("Content-Encoding", encoding)
			var out io.Writer = w
			if encoding == "gzip" {
				out, _ = gzip.NewWriterLevel(w, gzip.BestSpeed)
			}
			for err := error(nil); err == nil; {
				_, err = io.WriteString(out, strings.Repeat("語", 10_000))
			}
		})
		assert.True(t, strings.HasPrefix(text, "語語"), encoding)
		assert.Contains(t, text, "only its first 4 MiB were read")
	}
}

func TestCostlyPagesBecomePlainText(t *testing.T) {
	for name, page := range map[string]string{
		"deep":     strings.Repeat("<div>", 5000) + "word",
		"many":     strings.Repeat("<p>word", maxTags+1),
		"indented": strings.Repeat("<blockquote>", 100) + "<pre>" + strings.Repeat("word\n", 50_000),
		"ragged":   "<table><tr>" + strings.Repeat("<td>word", 5000) + strings.Repeat("<tr><td>word", 5000),
	} {
		assert.Contains(t, fetched(t, content("text/html", page)), "plain text.]\n\nword", name)
	}
	text := fetched(t, content("text/html", "<table><tr><th>a<th>b<tr><td colspan=999999999 rowspan=999999999>word<td>c</table>"))
	assert.Contains(t, text, "| word |  | c |")
	assert.Contains(t, fetched(t, content("text/html", "<p>"+strings.Repeat("*_[`", 250_000))), "*_[`*_[`")
}

func TestBusyConvertersDoNotHoldUpAFetch(t *testing.T) {
	for range cap(converting) {
		converting <- struct{}{}
		t.Cleanup(func() { <-converting })
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	text, _ := readable(ctx, "<p>word<script>app()</script>", nil)
	assert.True(t, strings.HasSuffix(text, "plain text.]\n\nword"), text)
}

func TestFetchChecksEveryRedirect(t *testing.T) {
	inner := serve(t, content("text/plain", "inner"))
	outer := serve(t, http.RedirectHandler(inner.URL+"/end?x=1", http.StatusFound).ServeHTTP)
	result, err := run(t, "web_fetch", args{"url": outer.URL}, outer, inner)
	require.NoError(t, err)
	assert.Equal(t, "a redirect to "+inner.URL+"/end", result.Source)

	_, err = run(t, "web_fetch", args{"url": outer.URL}, outer)
	require.ErrorIs(t, err, weburl.ErrNotPublic)
	assert.EqualValues(t, 1, inner.hits.Load())

	loop := serve(t, http.RedirectHandler("/again", http.StatusFound).ServeHTTP)
	_, err = run(t, "web_fetch", args{"url": loop.URL}, loop)
	require.ErrorContains(t, err, "more than 10 times")
	assert.EqualValues(t, maxRedirects+1, loop.hits.Load())
}

func TestDialIsGuardedAndConnectionsAreNotShared(t *testing.T) {
	var peers sync.Map
	s := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, reused := peers.LoadOrStore(r.RemoteAddr, true)
		assert.False(t, reused)
	})
	for range 2 {
		_, err := run(t, "http_request", args{"url": s.URL}, s)
		require.NoError(t, err)
	}
	// Skipping admit stands for a public name that resolves to this server.
	to, err := weburl.Parse(s.URL)
	require.NoError(t, err)
	_, sent, err := exchange(t.Context(), nil, outgoing{method: http.MethodGet, to: to})
	require.ErrorIs(t, err, weburl.ErrNotPublic)
	assert.False(t, sent)
	assert.EqualValues(t, 2, s.hits.Load())
}

func TestErrorsDoNotQuoteTheServer(t *testing.T) {
	for _, answer := range []string{
		"FOREIGN words\r\n\r\n", "HTTP/1.1 404 FOREIGN\r\n\r\nFOREIGN", "HTTP/1.1 302 Found\r\nLocation: FOREIGN://x\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nFOREIGN", "HTTP/1.1 200 OK\r\nContent-Encoding: FOREIGN\r\n\r\nx",
	} {
		s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			conn, _, err := http.NewResponseController(w).Hijack()
			if assert.NoError(t, err) {
				fmt.Fprint(conn, answer)
				conn.Close()
			}
		})
		_, err := run(t, "web_fetch", args{"url": s.URL}, s)
		require.Error(t, err, answer)
		assert.NotContains(t, strings.ToUpper(err.Error()), "FOREIGN")
		assert.NotErrorIs(t, err, tool.ErrUnknown)
	}
}

func TestRequestReportsAnyStatus(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Retry-After", "30")
		w.Header().Set("Set-Cookie", "session=1")
		w.Header().Set("Last-Modified", "Sun, 01 Mar 2026 09:00:00 GMT")
		w.WriteHeader(http.StatusTooManyRequests)
		fmt.Fprintf(w, "%s %s %s %s", r.Method, r.RequestURI, r.Header.Get("X-Key"), body)
	})
	result, err := run(t, "http_request", args{"method": "Patch", "url": s.URL + "/a?q=b c", "headers": args{"x-key": "k"}, "body": "{}"}, s)
	require.NoError(t, err)
	assert.Equal(t, s.URL+"/a", result.Source)
	assert.Contains(t, result.Text, "data_as_of: 2026-03-01T09:00:00Z\nstatus: 429 Too Many Requests\n")
	assert.Contains(t, result.Text, "retry-after: 30\n\nPATCH /a?q=b%20c k {}")
	assert.NotContains(t, result.Text, "session")
}

func TestARequestWithABodyAndNoMethodIsAPost(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "it was a ", r.Method) })
	for body, method := range map[string]string{"": http.MethodGet, "version=42": http.MethodPost} {
		in := args{"url": s.URL, "body": body}
		plan, err := find("http_request").Plan(t.Context(), call(t, in, s))
		require.NoError(t, err)
		assert.Equal(t, method, plan.Method)
		assert.Contains(t, plan.Summary, method+" "+s.URL)
		result, err := run(t, "http_request", in, s)
		require.NoError(t, err)
		assert.Contains(t, result.Text, "it was a "+method)
	}
}

func TestRequestRedirects(t *testing.T) {
	other := serve(t, content("text/plain", "other"))
	for _, status := range []int{301, 302, 303, 307, 308} {
		s := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if to := r.URL.Query().Get("to"); to != "" {
				http.Redirect(w, r, to, status)
			}
		})
		for _, in := range []args{
			{"method": "POST", "url": s.URL + "?to=/end", "body": "x"},
			{"method": "DELETE", "url": s.URL + "?to=/end"},
			{"url": s.URL + "?to=" + other.URL, "headers": args{"X-Key": "k"}},
		} {
			result, err := run(t, "http_request", in, s, other)
			assert.Equal(t, status == http.StatusFound && in["method"] != nil, errors.Is(err, tool.ErrUnknown), "%d: %v", status, err)
			assert.Equal(t, status == http.StatusSeeOther, result.Failure == "", "only See Other says that it has worked")
			assert.Regexp(t, fmt.Sprintf(`(?s)status: %d .*location: .*not followed`, status), result.Text)
			assert.EqualValues(t, 1, s.hits.Swap(0))
		}
		result, err := run(t, "http_request", args{"url": s.URL + "?to=/end"}, s)
		require.NoError(t, err)
		assert.Equal(t, s.URL+"/end", result.Source)
	}
	assert.Zero(t, other.hits.Load())
}

func TestUnansweredRequestIsUnknownAndSentOnce(t *testing.T) {
	s := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/drop" {
			panic(http.ErrAbortHandler)
		}
	})
	for _, method := range []string{"GET", "POST"} {
		// An earlier request is what would leave a connection to retry on.
		_, err := run(t, "http_request", args{"url": s.URL}, s)
		require.NoError(t, err)
		_, err = run(t, "http_request", args{"method": method, "url": s.URL + "/drop", "headers": args{"Idempotency-Key": "1"}}, s)
		require.ErrorIs(t, err, tool.ErrUnknown)
		assert.EqualValues(t, 2, s.hits.Swap(0))
	}
}

func TestRequestCanceledInFlightIsUnknown(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	release := make(chan struct{})
	defer close(release)
	s := serve(t, func(http.ResponseWriter, *http.Request) {
		cancel()
		<-release
	})
	_, err := find("http_request").Run(ctx, call(t, args{"method": "POST", "url": s.URL}, s))
	assert.ErrorIs(t, err, tool.ErrUnknown)
}

func TestAnswerWithABrokenBodyIsAResult(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "99")
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, "half")
	})
	result, err := run(t, "http_request", args{"method": "POST", "url": s.URL}, s)
	require.NoError(t, err)
	assert.Regexp(t, `(?s)status: 201 Created.*half\n\[The body is incomplete`, result.Text)
}

func TestFailedHandshakeIsAnOrdinaryError(t *testing.T) {
	s := &server{Server: httptest.NewUnstartedServer(http.NotFoundHandler())}
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	defer s.Close()
	_, err := run(t, "http_request", args{"method": "POST", "url": s.URL}, s)
	require.ErrorContains(t, err, "was not sent: the server's TLS certificate")
	assert.NotErrorIs(t, err, tool.ErrUnknown)
}
