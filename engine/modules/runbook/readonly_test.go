package runbook_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/modules/runbook"
)

// offerLogs gives ops the read-only runbook logs, and the runbook restart.
func offerLogs(w *World, readOnly bool) {
	w.ChangeSettings(func(s *instance.Settings) {
		SetTable(s, runbook.Config{
			"logs":    {Command: []string{"/bin/echo", "pool exhausted"}, ReadOnly: readOnly},
			"restart": {Command: []string{"/bin/true"}},
		})
		s.Context.Toolsets = modules.Toolsets(nil, s.Tables)
	})
	w.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"runbook:logs", "runbook:restart"} })
}

func TestAReadOnlyRunbookStaysFreeAfterItsOwnOutputAndFreesNoOther(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		offerLogs(w, true)
		w.SetPolicy("runbook_restart", approvals.Auto)
		for range 2 {
			assert.Contains(t, w.Say(Carol, DM(Carol), OrderFor("runbook_logs")), "pool exhausted")
		}
		w.ExpectNoCard()
		w.Say(Carol, DM(Carol), OrderFor("runbook_restart"))
		assert.Equal(t, "the runbook logs", w.Proposal("p1").Taint)
	})
}

func TestAPersonRunsAReadOnlyRunbookWithoutACard(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		offerLogs(w, true)
		assert.Contains(t, w.Say(Carol, DM(Carol), "/run logs"), "pool exhausted")
		w.ExpectNoCard()
		require.Len(t, w.Audited("proposal.allowed"), 1)
		assert.Contains(t, string(w.Audited("proposal.allowed")[0].Detail), `"read_only":true`)

		w.ChangeSettings(func(s *instance.Settings) { s.Policy = approvals.Policy{"runbook_logs": approvals.Approve} })
		w.Say(Carol, DM(Carol), "/run logs")
		assert.Equal(t, approvals.Pending, w.Proposal("p2").State)
	})
}

func TestACardForAReadIsVoidOnceTheRunbookIsNoLongerReadOnly(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		offerLogs(w, true)
		w.SetPolicy("runbook_logs", approvals.Approve)
		w.Say(Carol, DM(Carol), OrderFor("runbook_logs"))
		offerLogs(w, false)
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Equal(t, approvals.Failed, w.Proposal("p1").State)
		assert.Contains(t, w.Transcript(DM(Carol)), "no longer declared read-only")
	})
}

func TestDoctorWarnsOfAReadOnlyRunbookThatTakesAnAddress(t *testing.T) {
	for table, warns := range map[string]bool{
		`command = ["curl", "-s", "{what}"]` + "\nparams.what.pattern = '.+'":                    true,
		`command = ["probe", "https://{what}/up"]` + "\nparams.what.pattern = '[a-z.]+'":         true,
		`command = ["probe", "--to={target_host}"]` + "\nparams.target_host.pattern = '[0-9.]+'": true,
		`command = ["ping", "{host}"]` + "\nparams.host.one_of = ['db.example.com']":             false,
		`command = ["ping", "{host}"]` + "\nparams.host.pattern = '[a-z]+[.]example[.]com'":      false,
		`command = ["curl", "https://example.com/{page}"]` + "\nparams.page.pattern = '.+'":      false,
		`command = ["kubectl", "logs", "{pod}"]` + "\nparams.pod.pattern = '[a-z0-9.-]+'":        false,
	} {
		for _, readOnly := range []bool{true, false} {
			config := mustLoad(t, fmt.Sprintf("read_only = %t\n%s", readOnly, table))
			results := runbook.Module{}.QuickChecks(&instance.Settings{Tables: instance.Tables{&config}})
			assert.Equal(t, warns && readOnly, strings.Contains(fmt.Sprint(results), "takes any address"), table)
		}
	}
}
