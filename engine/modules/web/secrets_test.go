package web_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
	"countersign/store/audit"
	"countersign/store/vault"
)

// An echo is a server that repeats the Authorization header. It must be started outside a
// world, whose clock stands still while anything in it waits on a socket.
type echo struct {
	*httptest.Server
	mu  sync.Mutex // guards got
	got []string
}

func newEcho(t *testing.T) *echo {
	e := new(echo)
	e.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.got = append(e.got, r.Header.Get("Authorization"))
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
		}
		fmt.Fprint(w, "you sent ", r.Header.Get("Authorization"))
	}))
	t.Cleanup(e.Close)
	return e
}

func (e *echo) host() string { return e.Listener.Addr().String() }

func (e *echo) received() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.got)
}

func allowWeb(w *World, servers ...*echo) {
	w.ConfigureOps(func(a *agent.Agent) {
		a.Tools = []string{"web"}
		for _, s := range servers {
			a.AllowHosts, a.TrustedHosts = append(a.AllowHosts, s.host()), append(a.TrustedHosts, s.host())
		}
	})
}

func bind(w *World, name, value, agent string, to *echo) {
	binding := &vault.Binding{Agents: []string{agent}, Hosts: []string{to.host()}}
	require.NoError(w.T, w.Vault.Set(w.T.Context(), audit.System("test"), name, value, binding))
}

func requestWith(url, name string) string {
	return fmt.Sprintf(`call http_request {"url":%q,"headers":{"Authorization":"Bearer {{secret:%s}}"}}`, url, name)
}

// A goroutine that waits on a socket keeps synctest.Wait waiting, so Say and Press return
// only after the request.
func TestSecretIsUsedUnseen(t *testing.T) {
	api, elsewhere := newEcho(t), newEcho(t)
	InWorld(t, modules, func(t *testing.T, w *World) {
		allowWeb(w, api, elsewhere)
		bind(w, "theirs", "QZQZ-theirs", "research", api)
		w.Say(Alice, Room, "/delegate ops hello")
		assert.NotContains(t, w.LastMessages(), "secret")

		bind(w, "api", "QZQZ-first", "ops", api)
		w.Say(Alice, DM(Alice), requestWith(api.URL, "api"))
		assert.Contains(t, w.LastMessages(), "{{secret:api}} for "+api.host())
		card := w.Card(Alice)
		assert.Contains(t, card.Text, "Bearer {{secret:api}}")
		assert.Empty(t, w.Audited("secret.used"))

		bind(w, "api", "QZQZ-second", "ops", api)
		assert.Contains(t, w.Press(Alice, card, "Always allow"), "you sent Bearer [secret]")
		assert.Equal(t, "GET "+api.URL+" with the secret api", w.Proposal("p1").Scope)
		assert.Contains(t, w.Say(Alice, DM(Alice), requestWith(api.URL+"?to="+elsewhere.URL, "api")), "another origin")
		assert.Equal(t, []string{"Bearer QZQZ-second", "Bearer QZQZ-second"}, api.received())
		assert.Empty(t, elsewhere.received())
		used := w.Audited("secret.used")
		require.Len(t, used, 2)
		assert.Equal(t, "api", used[0].Subject)

		// The grant covers no other secret, and a binding is checked again after the card.
		bind(w, "more", "QZQZ-more", "ops", api)
		w.Say(Alice, DM(Alice), requestWith(api.URL, "more"))
		bind(w, "more", "QZQZ-more", "ops", elsewhere)
		assert.Contains(t, w.Press(Alice, w.Card(Alice), "Approve"), "may be sent only to")
		assert.Len(t, api.received(), 2)

		assert.NotContains(t, fmt.Sprint(w.Requests(), w.Transcript(DM(Alice)), w.Transcript(DM(Bob))), "QZQZ-")
		for _, name := range []string{"countersign.db", "countersign.db-wal"} {
			data, err := os.ReadFile(filepath.Join(w.Dir, name))
			require.NoError(t, err)
			assert.NotContains(t, string(data), "QZQZ-")
		}
	})
}

func TestNoCardForASecretThatCannotBeSent(t *testing.T) {
	api, elsewhere := newEcho(t), newEcho(t)
	InWorld(t, modules, func(t *testing.T, w *World) {
		allowWeb(w, api, elsewhere)
		bind(w, "api", "QZQZ-first", "ops", api)
		bind(w, "lines", "QZQZ\nQZQZ", "ops", api)
		bind(w, "theirs", "QZQZ-theirs", "research", api)
		for message, want := range map[string]string{
			requestWith(api.URL, "theirs"):                                        "is bound to this agent",
			requestWith(api.URL, "missing"):                                       "is bound to this agent",
			requestWith(api.URL, " api"):                                          "malformed placeholder",
			requestWith(api.URL, "lines"):                                         "line break",
			requestWith(elsewhere.URL, "api"):                                     "may be sent only to",
			requestWith(api.URL+"/{{secret:api}}", "api"):                         "put it in a header",
			requestWith(api.URL+"#?k={{secret:api}}", "api"):                      "put it in a header",
			requestWith("http://{{secret:api}}.localhost", "api"):                 "put it in a header",
			requestWith("http://bot:{{secret:api}}@"+api.host(), "api"):           "put it in a header",
			requestWith(api.URL+"?k=%7B%7Bsecret%3Aapi%7D%7D", "api"):             "malformed placeholder",
			posting(api.URL, "", "{{secret:api}}"):                                "set Content-Type",
			posting(api.URL, "application/json", `{"k":{{secret:api}}}`):          "inside a string",
			posting(elsewhere.URL, "text/plain", "{{secret:api}}"):                "may be sent only to",
			OrderFor("http_request", "url", elsewhere.URL+"?key={{secret:api}}"):  "may be sent only to",
			`call web_fetch {"url":"` + api.URL + `?k=%7B%7Bsecret%3Aapi%7D%7D"}`: "put it in a header",
		} {
			assert.Contains(t, w.Say(Alice, DM(Alice), message), want)
			time.Sleep(10 * time.Minute) // so that the guard sees no series of refusals
		}
		assert.Empty(t, w.WithButton(DM(Alice), "Approve"))
		assert.Empty(t, append(api.received(), elsewhere.received()...))
	})
}
