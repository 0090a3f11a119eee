package agents

import (
	"context"

	"countersign/engine/agent"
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
			scene := tasks.SceneIn(ctx)
			return tool.Result{Text: "Raised. People decide what follows."}, scene.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
				return scene.Flow.RaiseFinding(tx, call.Agent, scene.Run, args.Agent, args.Reason)
			})
		}),
	}}}
}
