// Package memory keeps what each agent has saved, by key, and lets it search its earlier conversations.
//
// An entry is shared, or belongs to one person. Its name is its key, or "@PERSON/KEY".
//
// An entry that a run saved after reading foreign text is marked with its source. The
// audit names each change but holds no entry's text.
//
// This package is not part of the promised API and may change.
package memory

import (
	"context"

	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
	"countersign/engine/module"
	"countersign/engine/module/cmdline"
	"countersign/engine/module/page"
	"countersign/store"
	"countersign/store/text"
)

const (
	mostRecalled   = 5
	abstractLength = 200
)

// Module is the feature "memory".
type Module struct{}

var _ interface {
	module.Migrator
	module.ToolProvider
	module.Recaller
	module.Renamer
	cmdline.Commander
	page.Pager
} = Module{}

// Name implements [module.Module].
func (Module) Name() string { return "memory" }

// Schema implements [module.Migrator].
func (Module) Schema() store.Schema { return schema }

// Recall implements [module.Recaller], with the start of each entry that shares words with the input.
func (Module) Recall(ctx context.Context, h *module.Host, c journal.Conversation, input string, mayUse func(string) (bool, error)) (string, error) {
	entries, err := Recall(ctx, h.DB, View{Agent: c.Agent, Person: c.Owner()}, input, mostRecalled)
	if err != nil || len(entries) == 0 {
		return "", err
	}
	if may, err := mayUse(searchTool); err != nil || !may {
		return "", err
	}
	note := "[From your memory, which may be out of date. memory_search has the whole entries.]"
	for _, e := range entries {
		note += "\n- " + e.Key + ": " + text.Line(h.DB.Secrets.Scrub(e.Text), abstractLength)
	}
	return note, h.DB.WriteRetry(ctx, func(tx *store.Tx) error { return workflow.Receive(tx, c.ID, workflow.Material{Private: "memories"}) })
}

// Saving implements [module.Recaller].
func (Module) Saving() module.Saving {
	return module.Saving{
		Tool: saveTool, Restrict: unshared,
		Instruction: "[Countersign] The messages above are about to be replaced by a summary. Call memory_save for each fact in them that will " +
			"matter in other conversations and that you have not saved. If there is none, answer \"none\".",
	}
}
