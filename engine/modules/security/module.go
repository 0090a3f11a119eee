// Package security has the security agent give its opinion on findings, proposed scripts and a
// daily sample of runs.
//
// The agent only ever adds an opinion, or raises a finding that people decide on. Nothing waits
// for it, and nothing that it does can undo a brake.
package security

import (
	"context"
	"time"

	"countersign/engine/agent"
	"countersign/engine/instance"
	"countersign/engine/internal/toolbox"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
)

// Module is the feature "security".
type Module struct{}

// Name implements [module.Module].
func (Module) Name() string { return "security" }

// Toolsets implements [module.ToolProvider].
func (Module) Toolsets(h *module.Host, _ instance.Tables) []module.Toolset {
	raise := tool.Tool{
		Name: "finding_raise", Description: "Ask people whether to quarantine an agent. Say what it did, and name the runs.",
		Schema: toolbox.Schema(`"agent":{"type":"string"},"reason":{"type":"string","minLength":1}`, "agent", "reason"),
		Effect: tool.Write, Consent: tool.Auto,
		Run: tool.WithArgs(func(ctx context.Context, call tool.Call, args struct{ Agent, Reason string }) (tool.Result, error) {
			return tool.Result{Text: "Raised. People decide what follows."}, h.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
				return raiseFinding(tx, h.Workflow, call.Agent, call.Run, args.Agent, args.Reason)
			})
		}),
	}
	return []module.Toolset{{Set: tool.Set{Name: agent.Security, Tools: []tool.Tool{raise}}, Includes: []string{"inspector"}}}
}

// Start implements [module.Worker].
func (Module) Start(ctx context.Context, h *module.Host) func() {
	if h.Agents().SecurityAgent() == nil {
		return nil
	}
	return func() {
		h.DB.WorkInTx(ctx, "security", func(tx *store.Tx) (time.Time, error) { return sampleRuns(tx, h.Workflow) })
	}
}
