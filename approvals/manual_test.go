package approvals_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
)

func TestAManualCallIsNamedByItsPerson(t *testing.T) {
	for agent, want := range map[string]string{"ops": "ops", approvals.ManualAgent("alice"): "alice, by hand", approvals.ManualAgent(""): "the operator, by hand"} {
		assert.Equal(t, want, approvals.Action{Agent: agent}.Caller())
	}
	assert.Equal(t, "every runbook_restart call by alice", approvals.Grant{Agent: approvals.ManualAgent("alice"), Tool: "runbook_restart"}.Covers())
}
