package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestACommandThatWritesManyFilesIsStoppedAndTheServiceGoesOn(t *testing.T) {
	in := startWithShell(t)
	carol := in.carol.telegram()
	in.order("shell", map[string]string{"command": "for i in $(seq 16); do head -c 100M /dev/zero >f$i; done; sleep 1; echo all | tr a-z A-Z"})
	carol.waitForText("Staged as p1")
	in.cli("approvals", "approve", "p1")
	carol.waitForText("limits.sandbox.disk_mb")
	assert.Equal(t, "failed", in.proposal("p1").State)

	in.order("shell", map[string]string{"command": "rm f*; echo $((6*7)) removed"})
	carol.waitForText("Staged as p2")
	in.cli("approvals", "approve", "p2")
	carol.waitForText("42 removed")
}
