package runbook_test

import (
	"path/filepath"
	"testing"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/module"
	"countersign/engine/modules/runbook"
)

var modules = module.Set{runbook.Module{}}

func TestADryRunStartsNoRunbook(t *testing.T) {
	for rule, outcome := range map[approvals.Rule]string{approvals.Auto: "would have sent", approvals.Approve: "would have staged"} {
		t.Run(string(rule), func(t *testing.T) {
			InWebWorld(t, modules, func(_ *testing.T, w *WebWorld) {
				w.UseFolders()
				w.Frozen = true
				w.ChangeSettings(func(r *instance.Settings) {
					SetTable(r, runbook.Config{"touch": {Command: []string{"/usr/bin/touch", filepath.Join(w.Dir, "touched")}}})
					r.Rules = []approvals.Condition{{Tool: "*", Rule: rule}}
				})
				w.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"runbook:touch"} })
				w.ExpectDryRun(OrderFor("runbook_touch"), outcome)
			})
		})
	}
}
