package module

import (
	"context"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/control"
	"countersign/engine/instance"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/workflow"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/vault"
)

// A Host is what a module can use of the program, in the service and in the CLI.
type Host struct {
	DB        *store.DB
	Vault     *vault.Vault
	Outbox    *relay.Outbox
	Approvals *approvals.Service
	// Settings returns those in force.
	Settings func() *instance.Settings
	Modules  Set

	// Control does what a person asks for, after checking their rights.
	Control *control.Control
	// Workflow does what the program or an agent asks for.
	Workflow *workflow.Workflow

	// The rest are set only in the running service.

	// Model returns what answers for the agent with that id.
	Model func(agent string) model.Completer
	// Transcriber returns what transcribes voice notes, or nil if they are off.
	Transcriber func() model.Transcriber
	// Reload puts the agents' folders in force as they are now.
	Reload func(context.Context) error
	// Toolsets returns those of all modules.
	Toolsets func() []Toolset
	// Connections are those of the modules. See [ConnectionsOf].
	Connections []Connections
}

// NewHost fills in the Control and the Workflow of h.
func NewHost(h Host) *Host {
	hooks := workflow.Hooks{
		Answerers: Each[Answerer](h.Modules), ConsentHolders: Each[ConsentHolder](h.Modules), Renamers: Each[Renamer](h.Modules),
	}
	if assessors := Each[Assessor](h.Modules); len(assessors) > 0 {
		hooks.Assessor = assessors[0]
	}
	h.Workflow = &workflow.Workflow{Outbox: h.Outbox, Approvals: h.Approvals, Settings: h.Settings, Hooks: hooks}
	h.Control = &control.Control{Workflow: h.Workflow}
	return &h
}

// Agents returns the agents as they are now.
func (h *Host) Agents() *agent.Registry { return h.Workflow.Agents() }

// ConnectionsOf returns a module's own [Connections] by their type, or the zero value outside the running service.
func ConnectionsOf[T Connections](h *Host) (own T) {
	for _, each := range h.Connections {
		if found, is := each.(T); is {
			return found
		}
	}
	return own
}

// A Call is a tool call together with the host, for tools that need more than any tool gets.
type Call struct {
	tool.Call
	*Host
}

// WithHost is [tool.WithArgs] for a function that needs the host.
func WithHost[A, R any](h *Host, f func(context.Context, Call, A) (R, error)) func(context.Context, tool.Call) (R, error) {
	return tool.WithArgs(func(ctx context.Context, c tool.Call, args A) (R, error) { return f(ctx, Call{c, h}, args) })
}

// TaintNow returns the source of the foreign text that the call's conversation has read by now, or "".
func (c Call) TaintNow(q store.Querier) (string, error) {
	run, err := journal.GetRun(q, c.Run)
	if err != nil {
		return "", err
	}
	return taint.Conversation(run.Conversation).Source(q)
}
