package web

import (
	"context"
	"fmt"
	"html"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/internal/netguard/netguardtest"
)

const secret = "QZ1|QZ2<QZ3>  QZ4&QZ5*ü"

func TestNoResultHoldsAPieceOfASecret(t *testing.T) {
	upTo := func(limit int) string { return strings.Repeat("x", limit-10) + secret }
	escaped := html.EscapeString(secret)
	for name, handle := range map[string]http.HandlerFunc{
		"page end": content("text/plain", upTo(pageBytes)),
		"charset":  content("text/plain; charset=latin1", secret),
		"raw":      content("text/html", "<p>"+secret),
		"cell":     content("text/html", "<table><tr><th>a<th>b<tr><td>"+escaped+"<td>c</table>"),
		"tags":     content("text/html", "<p>a <b>QZ1|</b>QZ2&lt;<i>QZ3</i>&gt;  QZ4&amp;QZ5*&uuml; b"),
		"title":    content("text/html", "<title>"+html.EscapeString(upTo(maxFieldBytes))+"</title><p>text"),
		"header": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("ETag", upTo(maxFieldBytes))
			w.Header().Set("Location", upTo(maxLocationBytes))
			fmt.Fprint(w, secret)
		},
		"redirect": func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/" {
				http.Redirect(w, r, "/"+upTo(maxFieldBytes-len("http:///"+r.Host)), http.StatusFound)
			}
		},
	} {
		s := serve(t, handle)
		for _, toolName := range []string{"web_fetch", "http_request"} {
			if name == "tags" && toolName == "http_request" {
				continue // it shows the source, where the value is in pieces
			}
			c := call(t, args{"url": s.URL}, s)
			c.Scrubber.Add(secret)
			result, err := find(toolName).Run(t.Context(), c)
			require.NoError(t, err)
			assert.NotContains(t, result.Text+result.Source, "QZ", "%s: %s", toolName, name)
			assert.Contains(t, result.Text, "[secret]", "%s: %s", toolName, name)
		}
	}
}

func TestBodyThatBreaksOffInASecret(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "1000")
		fmt.Fprint(w, strings.Repeat("x", 500)+secret[:12])
	})
	c := call(t, args{"url": s.URL}, s)
	c.Scrubber.Add(secret)
	result, err := find("http_request").Run(t.Context(), c)
	require.NoError(t, err)
	assert.Contains(t, result.Text, "xxx\n[The body is incomplete")
}

type boundTo []string

func (b boundTo) Get(context.Context, string) (string, []string, error) { return secret, b, nil }
func (boundTo) Audit(context.Context, []string, string) error           { return nil }

// Only the plan runs, so nothing is dialled.
func TestWhereASecretMayGo(t *testing.T) {
	netguardtest.New(t).Name("nas.example.com", netguardtest.Private)
	for url, refusal := range map[string]string{
		"https://API.example.com:443/x":  "",
		"https://other.example.com:8443": "",
		"http://nas.example.com":         "",
		"https://api.example.com:8443":   "may be sent only to",
		"https://other.example.com":      "may be sent only to",
		"https://x.api.example.com":      "may be sent only to",
		"http://nas.example.com:443":     "may be sent only to",
		"http://api.example.com":         "not sent unencrypted",
	} {
		c := call(t, args{"url": url, "headers": args{"A": "{{secret:b}}{{secret:A}}", "B": "{{secret:a}}"}})
		c.Secrets, c.AllowHosts = boundTo{"api.example.com", "other.example.com:8443", "nas.example.com"}, []string{"nas.example.com"}
		plan, err := find("http_request").Plan(t.Context(), c)
		if refusal != "" {
			assert.ErrorContains(t, err, refusal, url)
		} else if assert.NoError(t, err, url) {
			assert.Regexp(t, `^GET \S+ with the secrets a, b$`, plan.Scope)
		}
	}
}
