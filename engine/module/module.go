// Package module says what a feature is to the rest of the program.
//
// A module needs only a name. Everything else is an optional capability: the program asks each
// module whether it implements an interface, and does without if not. Most capabilities are declared
// here. Those for people's interfaces are commands.Chatter, cmdline.Commander and page.Pager.
//
// This package is not part of the promised API and may change.
package module

import (
	"context"
	"time"

	"countersign/engine/instance"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/workflow"
	"countersign/store"
)

// A Module is one feature. It holds no state: its methods are given what they need.
// Its name is that of its folder.
type Module interface{ Name() string }

// A Migrator has database tables of its own. It embeds its files, migrations/0001_NAME.sql and onward,
// where NAME is used by no other package.
type Migrator interface{ Schema() store.Schema }

// A Toolset is a [tool.Set] with the further traits that modules can give it. Its fields are
// described at [toolbox.Set].
type Toolset = toolbox.Set

// A ToolProvider gives tools to agents. A set with the name of an earlier module's set is merged
// into that one.
type ToolProvider interface {
	// Toolsets is asked again whenever the settings change. While they are only being checked, h is nil
	// and no function of the sets is called.
	Toolsets(h *Host, tables instance.Tables) []Toolset
}

// A Worker does work in the background.
type Worker interface {
	// Start returns the work, which must end when ctx does. It is first called before any run starts.
	// If the settings give it nothing to do, it returns nil and is asked again when they change.
	Start(ctx context.Context, h *Host) (work func())
}

// A Connector keeps connections for as long as the service runs.
type Connector interface{ Connect(h *Host) Connections }

// Connections belong to one running service. They outlast the engine, so that its last calls can end.
type Connections interface {
	// Apply is called in the transaction that puts new settings in force, at the start too.
	Apply(tx *store.Tx, tables instance.Tables) error
	// Toolsets returns the module's sets with their tools as last seen, in place of those that it
	// gives as a [ToolProvider]. It does not wait. The revision grows whenever the sets change.
	Toolsets() (sets []Toolset, revision int64)
	// Close returns once everything has ended.
	Close()
}

// A Recaller keeps knowledge for agents from one conversation to the next.
type Recaller interface {
	// Recall returns a note that bears on a run's input, or "". It must ask mayUse before it
	// does what one of its tools does, as the policy holds for that too.
	Recall(ctx context.Context, h *Host, c journal.Conversation, input string, mayUse func(tool string) (bool, error)) (string, error)
	// Saving says how an agent saves what matters before older messages are summarised.
	Saving() Saving
}

// Saving describes the step before a summary.
type Saving struct {
	// Tool is the only one that the model is offered, and Instruction tells it to call that.
	Tool, Instruction string
	// Restrict removes from a call's arguments what only a person may ask for.
	Restrict func(args string) string
}

// A Tallier counts what agents have produced, for their records.
type Tallier interface {
	// Tally counts what an agent has produced since a time, by a noun in the singular that no model has chosen.
	Tally(q store.Querier, agent string, since time.Time) (map[string]int, error)
}

// A Restorer keeps work waiting that must not be done twice.
type Restorer interface {
	// Restored is called on a database that comes from a backup, and returns lines for the report. The settings may be invalid.
	Restored(tx *store.Tx, h *Host) ([]string, error)
}

// A TrashEmptier keeps deleted files for as long as retention.trash says.
type TrashEmptier interface {
	// EmptyTrash deletes what was put there before a time, and counts the files.
	EmptyTrash(h *Host, before time.Time) (int, error)
}

// These capabilities take part in the transaction of an event. Their methods are described in
// the package [workflow], which calls them.
type (
	// An Answerer acts on the approval of one kind of card that runs no tool.
	Answerer = workflow.Answerer
	// An Assessor adds opinions to cards and findings. Only the first such module is used.
	Assessor = workflow.Assessor
	// A ConsentHolder stores things that rest on an earlier approval.
	ConsentHolder = workflow.ConsentHolder
	// A Renamer stores the names of people or agents.
	Renamer = workflow.Renamer
)
