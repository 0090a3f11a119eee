// Package scene gives the built-in tools what they need of the engine, beyond what any tool gets.
package scene

import (
	"context"

	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/workflow"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/store"
)

// A Scene is the surroundings of one call.
type Scene struct {
	DB   *store.DB
	Flow *workflow.Workflow
	// Toolsets are all that the instance has.
	Toolsets []tool.Set
	// Reload puts the agents' folders in force, as they are now.
	Reload func(context.Context) error
	// Model returns what answers for the agent with that id.
	Model func(agent string) model.Completer
	// Run is the id of the run that made the call.
	Run string
	// Approved means that a person has approved the call, and its run has ended.
	Approved bool
	// Taint is the source that an approved call's card named, if any.
	Taint string
}

type key struct{}

// With returns the context in which to plan and run a call.
func With(ctx context.Context, s Scene) context.Context { return context.WithValue(ctx, key{}, s) }

// In returns the scene of the call that ctx belongs to.
func In(ctx context.Context) Scene { return ctx.Value(key{}).(Scene) }

// TaintNow returns the source of the foreign text that the call's conversation has read by now, or "".
func (s Scene) TaintNow(q store.Querier) (string, error) {
	run, err := journal.GetRun(q, s.Run)
	if err != nil {
		return "", err
	}
	return taint.Conversation(run.Conversation).Source(q)
}
