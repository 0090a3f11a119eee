package web_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
)

func readOnlyRule(tool, host string) []approvals.Condition {
	return []approvals.Condition{{Tool: tool, Method: []string{"GET"}, Host: []string{host}, ReadOnly: new(true)}}
}

func TestAReadOnlyRuleFreesOnlyItsMethodAndHostAfterForeignText(t *testing.T) {
	for name, c := range map[string]struct {
		method, host string
		own          []approvals.Condition
		free         bool
	}{
		"as declared":           {method: "GET", host: "127.0.0.1", free: true},
		"another method":        {method: "POST", host: "127.0.0.1"},
		"another host":          {method: "GET", host: "grafana.test"},
		"the agent's exception": {method: "GET", host: "127.0.0.1", own: []approvals.Condition{{Tool: "http_request", ReadOnly: new(false)}}},
	} {
		t.Run(name, func(t *testing.T) {
			InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
				w.ChangeSettings(func(s *instance.Settings) { s.Rules = readOnlyRule("http_request", c.host) })
				w.ConfigureOps(func(a *agent.Agent) { a.Rules = c.own })
				w.Ask(w.Reading(OrderFor("http_request", "method", c.method, "url", w.Site.URL+"/query")))
				assert.Equal(t, c.free, len(w.Acted()) == 1)
				assert.Equal(t, c.free, w.CountRows("proposals") == 0)
			})
		})
	}
}

func TestARedirectDoesNotLeaveAReadOnlyRule(t *testing.T) {
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusFound)
	}))
	defer front.Close()
	for _, tool := range []string{"web_fetch", "http_request"} {
		InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
			w.ConfigureOps(func(a *agent.Agent) {
				a.AllowHosts = []string{front.Listener.Addr().String(), w.Site.Listener.Addr().String()}
				a.Rules = readOnlyRule(tool, front.Listener.Addr().String())
			})
			w.Ask(OrderFor(tool, "url", front.URL+"?to="+w.Site.URL+"/elsewhere"))
			assert.Empty(t, w.Acted(), tool)
			assert.Positive(t, w.TimesTold("needs a call of its own"), tool)
		})
	}
}
