package web_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
)

// awkward needs encoding in every place.
const awkward = "QZQZ a+b&c=d%41\"\\<é>\n#QZQZ"

// newDecoder returns a server that records the value of key as a real one would decode it, and repeats the raw request.
func newDecoder(t *testing.T) *echo {
	e := new(echo)
	e.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e.mu.Lock()
		defer e.mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		form, _ := url.ParseQuery(string(body))
		var object struct{ Key string }
		_ = json.Unmarshal(body, &object) // it may be a form
		e.got = append(e.got, r.URL.Query().Get("key")+form.Get("key")+object.Key)
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/login?next="+url.QueryEscape(r.URL.RequestURI()), http.StatusTemporaryRedirect)
		}
		if r.URL.Path == "/hang-up" {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprintf(w, "you sent %s%s, or quoted: %q", r.URL.RawQuery, body, body)
	}))
	t.Cleanup(e.Close)
	return e
}

func posting(to, kind, body string) string {
	return OrderFor("http_request", "url", to, "headers", map[string]string{"Content-Type": kind}, "body", body)
}

func TestASecretIsEncodedForItsPlaceAndFollowsNoRedirect(t *testing.T) {
	for name, order := range map[string]func(to string) string{
		"query": func(to string) string { return OrderFor("http_request", "url", to+"?a=1&key={{secret:api}}") },
		"form": func(to string) string {
			return posting(to, "application/x-www-form-urlencoded", "a=1&key={{secret:api}}")
		},
		"JSON": func(to string) string {
			return posting(to, "application/json; charset=utf-8", `{"key":"{{secret:api}}"}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			api := newDecoder(t)
			InWorld(t, modules, func(t *testing.T, w *World) {
				allowWeb(w, api)
				bind(w, "api", awkward, "ops", api)
				w.Say(Alice, DM(Alice), order(api.URL))
				assert.Contains(t, w.Card(Alice).Text, "with the secret api in the")
				assert.Regexp(t, `you sent .*\[secret\]`, w.Press(Alice, w.Card(Alice), "Approve"))
				w.Say(Alice, DM(Alice), order(api.URL+"/moved"))
				assert.Contains(t, w.Press(Alice, w.Card(Alice), "Approve"), "redirect was not followed")
				w.Say(Alice, DM(Alice), order(api.URL+"/hang-up"))
				w.Press(Alice, w.Card(Alice), "Approve")
				assert.Contains(t, w.Proposal("p3").Outcome, "/hang-up was sent, but no answer came")
				assert.Equal(t, []string{awkward, awkward, awkward}, api.received())
				assert.Len(t, w.Audited("secret.used"), 3)
				assert.NotContains(t, fmt.Sprint(w.Requests(), w.Transcript(DM(Alice)), w.Transcript(DM(Bob))), "QZQZ")
			})
		})
	}
}

func TestASecretAsContentAlwaysNeedsAPerson(t *testing.T) {
	api := newDecoder(t)
	for name, rule := range map[string]approvals.Condition{
		"auto":      {Tool: "http_request", Rule: approvals.Auto},
		"read-only": {Tool: "http_request", ReadOnly: new(true)},
	} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				allowWeb(w, api)
				bind(w, "api", "QZQZ-first", "ops", api)
				w.ConfigureOps(func(a *agent.Agent) { a.Rules = []approvals.Condition{rule} })
				assert.Contains(t, w.Say(Alice, DM(Alice), OrderFor("http_request", "url", api.URL+"?api_key={{secret:api}}")), "you sent")
				sent := len(api.received())
				for _, order := range []string{
					posting(api.URL, "text/plain", "{{secret:api}}"),
					OrderFor("http_request", "url", api.URL+"?text={{secret:api}}"),
					OrderFor("http_request", "url", api.URL+"?key=x{{secret:api}}"),
					OrderFor("http_request", "url", api.URL+"?key={{secret:api}}&text={{secret:api}}"),
					OrderFor("http_request", "method", "POST", "url", api.URL+"?key={{secret:api}}"),
				} {
					w.Say(Alice, DM(Alice), order)
					assert.Contains(t, w.Card(Alice).Text, "could store or publish")
					assert.Empty(t, w.WithButton(DM(Alice), "Always allow"))
					w.Press(Alice, w.Card(Alice), "Reject")
				}
				assert.Len(t, api.received(), sent)
			})
		})
	}
}

func TestAGrantForAHeaderCoversNoOtherPlace(t *testing.T) {
	api := newDecoder(t)
	InWorld(t, modules, func(t *testing.T, w *World) {
		allowWeb(w, api)
		bind(w, "api", "QZQZ-first", "ops", api)
		w.Say(Alice, DM(Alice), requestWith(api.URL, "api"))
		w.Press(Alice, w.Card(Alice), "Always allow")
		w.Say(Alice, DM(Alice), requestWith(api.URL+"?key={{secret:api}}", "api"))
		require.Len(t, api.received(), 1)
		w.Press(Alice, w.Card(Alice), "Always allow")
		w.Say(Alice, DM(Alice), requestWith(api.URL+"/more?key={{secret:api}}", "api"))
		require.Len(t, api.received(), 3)
		w.Say(Alice, DM(Alice), requestWith(api.URL+"?text={{secret:api}}", "api"))
		assert.Len(t, api.received(), 3)
	})
}
