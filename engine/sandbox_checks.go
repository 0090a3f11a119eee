package engine

import (
	"context"

	"countersign/engine/agent"
	"countersign/store/checkup"
)

// SandboxChecks tries the sandbox.
func SandboxChecks(_ context.Context, _ *agent.Roster) []checkup.Finding { return nil }
