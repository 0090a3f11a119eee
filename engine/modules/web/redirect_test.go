package web_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
)

func TestARedirectDoesNotGetAroundARuleForItsHost(t *testing.T) {
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusFound)
	}))
	defer front.Close()
	for rule, reached := range map[approvals.Rule]bool{approvals.Deny: false, approvals.Approve: false, approvals.Auto: true} {
		InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
			w.ConfigureOps(func(a *agent.Agent) {
				a.AllowHosts = []string{front.Listener.Addr().String(), w.Site.Listener.Addr().String()}
				a.Rules = []approvals.Condition{{Tool: "web_fetch", Host: []string{w.Site.Listener.Addr().String()}, Rule: rule}}
			})
			w.Ask(OrderFor("web_fetch", "url", front.URL+"?to="+w.Page("the payroll")))
			assert.Equal(t, reached, w.TimesTold("the payroll") > 0, rule)
			assert.Equal(t, !reached, w.TimesTold("the policy is stricter") > 0, rule)
		})
	}
}
