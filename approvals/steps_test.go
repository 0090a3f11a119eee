package approvals_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
)

func TestNoStepSeemsToWaitDuringARollback(t *testing.T) {
	steps := approvals.Steps{
		{Runbook: "rollout", State: approvals.StepFailed},
		{Runbook: "verify", State: approvals.StepWaiting},
		{Runbook: "rollback", State: approvals.StepRunning, OnFailure: true},
	}
	assert.Equal(t, "Failed: 1 rollout. Not run: 2 verify. On failure, running: 3 rollback.", steps.Progress())
	assert.Equal(t, approvals.StepWaiting, steps[1].State, "the journal is unchanged")
}
