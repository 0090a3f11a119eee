package approvals_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
)

func TestACallByHandIsNamedByItsPerson(t *testing.T) {
	for agent, want := range map[string]string{"ops": "ops", approvals.ByHand("alice"): "alice, by hand", approvals.ByHand(""): "the operator, by hand"} {
		assert.Equal(t, want, approvals.Call{Agent: agent}.Caller())
	}
	assert.Equal(t, "every runbook_restart call by alice", approvals.Grant{Agent: approvals.ByHand("alice"), Tool: "runbook_restart"}.Covers())
}
