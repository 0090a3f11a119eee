package engine_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
	"countersign/engine/agent"
)

func TestARedirectDoesNotGetAroundARuleForItsHost(t *testing.T) {
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusFound)
	}))
	defer front.Close()
	for rule, reached := range map[approvals.Rule]bool{approvals.Deny: false, approvals.Approve: false, approvals.Auto: true} {
		inWebWorld(t, func(t *testing.T, w *webWorld) {
			w.configure(func(a *agent.Agent) {
				a.AllowHosts = []string{front.Listener.Addr().String(), w.site.Listener.Addr().String()}
				a.Rules = []approvals.Condition{{Tool: "web_fetch", Host: []string{w.site.Listener.Addr().String()}, Rule: rule}}
			})
			w.ask(orderFor("web_fetch", "url", front.URL+"?to="+w.page("the payroll")))
			assert.Equal(t, reached, w.timesTold("the payroll") > 0, rule)
			assert.Equal(t, !reached, w.timesTold("the policy is stricter") > 0, rule)
		})
	}
}
