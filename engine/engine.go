// Package engine runs agents.
//
// A run is a journal: each model reply and each tool result is stored before the next
// step, so after a crash the run goes on from its last one. Every tool call passes one
// gate. A call that is not a read commits "running" first; found so after a crash, it is
// unknown and is never repeated. No run waits for a person: it stages its call and ends,
// and the outcome starts a new run.
package engine

import (
	"context"
	"sync"
	"time"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/internal/identity"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/prompt"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/trial"
	"countersign/engine/internal/undo"
	"countersign/engine/internal/workflow"
	"countersign/engine/mcp"
	"countersign/engine/memory"
	"countersign/engine/model"
	"countersign/engine/script"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/vault"
	"countersign/taskboard"
)

// shutdownGrace lets a call that is under way finish, as cutting it would leave its
// outcome unknown.
const shutdownGrace = 10 * time.Second

// Schema is the package's tables.
var Schema = store.Join(journal.Schema, taint.Schema, memory.Schema, script.Schema, mcp.Schema, undo.Schema, prompt.Schema, identity.Schema, trial.Schema)

// Parts is what an engine works with. The functions return the current value each time.
type Parts struct {
	DB       *store.DB
	Outbox   *relay.Outbox
	Book     *approvals.Service
	Toolsets []tool.Set
	// Servers may be nil.
	Servers Servers
	Agents  func() *agent.Registry
	// Reload makes Registry catch up with the agents' folders. It may be nil.
	Reload func(context.Context) error
	// Model returns what answers for the agent with that id.
	Model func(agent string) model.Completer
	// Vault holds the secrets that agents may use without seeing them. It may be nil.
	Vault *vault.Vault
	// Link returns the named channel's link, or nil.
	Link func(channel string) *relay.Conn
	// TasksDir is the folder of the task files, if there is one. It is looked at again
	// when all workers are woken, which is up to whoever sees it or the registry change.
	TasksDir string
}

// An Engine runs every agent of one home. A home has one running engine at a time.
type Engine struct {
	parts     Parts
	db        *store.DB
	flow      *workflow.Workflow
	toolCache toolCache
	// planted holds the agents whose decoy has been seen to.
	planted sync.Map
	// reported holds the faults in skills that people have been told of.
	reported sync.Map
	names    names
}

// New returns an engine that does nothing until it is run.
func New(p Parts) (e *Engine, err error) {
	e = &Engine{parts: p, db: p.DB, flow: &workflow.Workflow{Outbox: p.Outbox, Book: p.Book, Agents: p.Agents}}
	e.toolCache.built, err = toolbox.New(append([]tool.Set{e.loader()}, p.Toolsets...))
	return e, err
}

// Run takes up what the last process left, and works until ctx ends. Runs that are open
// then go on at the next start.
func (e *Engine) Run(ctx context.Context) error {
	takeUp := func(tx *store.Tx) error {
		return e.flow.PastUnreadable(tx, func() error { return e.recoverActions(tx) })
	}
	if err := e.db.WriteRetry(ctx, takeUp); err != nil {
		return err
	}
	var workers sync.WaitGroup
	if e.parts.TasksDir != "" {
		// Before anything runs, so that nothing does by a definition that has changed since.
		files := &taskFiles{Engine: e}
		files.sync(ctx)
		workers.Go(func() { e.db.Work(ctx, "task-files", files.step) })
	}
	workers.Go(func() { e.db.WorkInTx(ctx, taskboard.ClerkTopic, e.flow.Resilient(e.flow.Tick)) })
	workers.Go(func() { e.db.WorkInTx(ctx, "digest", e.flow.SendDigest) })
	workers.Go(func() { e.db.WorkInTx(ctx, "security", e.flow.SampleRuns) })
	workers.Go(func() { newDispatcher(e).run(ctx) })
	workers.Go(func() { (&executor{Engine: e}).run(ctx) })
	workers.Go(func() { e.db.WorkInTx(ctx, approvals.Topic, e.flow.Resilient(e.flow.ExpireDue)) })
	workers.Go(func() { undo.Worker{DB: e.db, Flow: e.flow}.Run(ctx) })
	workers.Wait()
	return nil
}

func (e *Engine) reload(ctx context.Context) error {
	if e.parts.Reload == nil {
		return nil
	}
	return e.parts.Reload(ctx)
}

// outlast returns a context that ends shutdownGrace after ctx does.
func outlast(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		select {
		case <-ctx.Done():
			store.Sleep(longer, shutdownGrace)
			cancel()
		case <-longer.Done():
		}
	}()
	return longer, cancel
}
