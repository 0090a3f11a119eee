package agents

import (
	"context"

	"countersign/engine/agent"
	"countersign/engine/internal/scene"
	"countersign/engine/internal/tools/tasks"
	"countersign/engine/tool"
	"countersign/store"
)

func security() tool.Set {
	return tool.Set{Name: agent.Security, Tools: []tool.Tool{{
		Name: "finding_raise", Description: "Ask people whether to quarantine an agent. Say what it did, and name the runs.",
		Schema: tasks.Schema(`"agent":{"type":"string"},"reason":{"type":"string","minLength":1}`, "agent", "reason"),
		Effect: tool.Write, Consent: tool.Auto,
		Run: tool.WithArgs(func(ctx context.Context, call tool.Call, args struct{ Agent, Reason string }) (tool.Result, error) {
			here := scene.In(ctx)
			return tool.Result{Text: "Raised. People decide what follows."}, here.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
				return here.Flow.RaiseFinding(tx, call.Agent, here.Run, args.Agent, args.Reason)
			})
		}),
	}}}
}
