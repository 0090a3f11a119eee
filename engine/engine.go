// Package engine runs agents.
//
// A run is a journal: each model reply and each tool result is stored before the next
// step, so after a crash the run goes on from its last one. Every tool call passes one
// gate. A call that is not a read commits "running" first; found so after a crash, it is
// unknown and is never repeated. No run waits for a person: it stages its call and goes on,
// and the outcome starts a new run.
//
// This package is not part of the promised API and may change.
package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/instance"
	"countersign/engine/internal/gate"
	"countersign/engine/internal/identity"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/prompt"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/trial"
	"countersign/engine/internal/undo"
	"countersign/engine/jobs"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
)

// shutdownGrace lets a call that is under way finish, as cutting it would leave its
// outcome unknown.
const shutdownGrace = 10 * time.Second

// Schema is the package's tables. It needs those of approvals and taskboard.
var Schema = store.Join(journal.Schema, taint.Schema, undo.Schema, prompt.Schema, identity.Schema, trial.Schema, jobs.Schema)

// An Engine runs every agent of one home. A home has one running engine at a time.
type Engine struct {
	*module.Host
	gate        *gate.Gate
	conn        func(channel string) *relay.Conn
	connections []module.Connections
	toolCache   toolCache
	// prepared holds each pair of an agent and a toolset that has been prepared in this process.
	prepared sync.Map
	// reported holds the faults in skills and agents that people have been told of.
	reported      sync.Map
	renames       renameLock
	progressBoard progressBoard
}

// New returns an engine that does nothing until it is run. The host needs its Model and Reload,
// and is given its Toolsets. The function conn returns the named channel's connection, or nil.
func New(h *module.Host, conn func(channel string) *relay.Conn, connections ...module.Connections) *Engine {
	e := &Engine{Host: h, conn: conn, connections: connections, renames: renameLock{inUse: map[string]int{}}}
	e.progressBoard.works = map[string]*workProgress{}
	e.gate = &gate.Gate{DB: h.DB, Vault: h.Vault, Settings: h.Settings, Tools: e.tools}
	h.Connections = connections
	h.Toolsets = func() []module.Toolset { return e.tools().All() }
	return e
}

// Run takes up what the last process left, and works until ctx ends. Runs that are open
// then go on at the next start.
func (e *Engine) Run(ctx context.Context) error {
	takeUp := func(tx *store.Tx) error {
		return e.Workflow.PastUnreadable(tx, func() error { return e.recoverActions(tx) })
	}
	if err := e.DB.WriteRetry(ctx, takeUp); err != nil {
		return err
	}
	var workers sync.WaitGroup
	e.startModules(ctx, &workers)
	workers.Go(func() { e.DB.WorkInTx(ctx, taskboard.SchedulerTopic, e.Workflow.Resilient(e.Workflow.Tick)) })
	workers.Go(func() { (&dispatcher{Engine: e, live: map[string]context.CancelCauseFunc{}}).run(ctx) })
	workers.Go(func() { (&executor{Engine: e}).run(ctx) })
	workers.Go(func() { e.DB.WorkInTx(ctx, approvals.Topic, e.Workflow.Resilient(e.Workflow.ExpireDue)) })
	workers.Go(func() { undo.Worker{DB: e.DB, Workflow: e.Workflow}.Run(ctx) })
	workers.Wait()
	return nil
}

// startModules starts the modules' workers. One that the settings give nothing to do is asked
// again whenever they change, so that it costs no goroutine until then.
func (e *Engine) startModules(ctx context.Context, workers *sync.WaitGroup) {
	idle := module.Each[module.Worker](e.Modules)
	start := func(context.Context) (time.Time, error) {
		idle = slices.DeleteFunc(idle, func(m module.Worker) bool {
			work := m.Start(ctx, e.Host)
			if work != nil {
				workers.Go(work)
			}
			return work != nil
		})
		return time.Time{}, nil
	}
	_, _ = start(ctx) // it never fails
	workers.Go(func() { e.DB.Work(ctx, "modules", start) })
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

// Leftovers returns the ids of the runs and approved calls that [Engine.Run] will take up,
// and of the proposals and runs whose call it will find cut off. Call it before that.
func (e *Engine) Leftovers(q store.Querier) (resumed, unknown []string, err error) {
	open, openErr := journal.OpenRuns(q)
	inCalls, callsErr := journal.RunsInCalls(q)
	approved, approvedErr := approvals.IDsIn(q, approvals.Approved)
	running, cutErr := approvals.InState(q, approvals.Running, -1)
	var cut []string
	for _, p := range running {
		if p.IfCutOff() == approvals.Unknown {
			cut = append(cut, p.ID)
		}
	}
	for _, run := range open {
		resumed = append(resumed, "run "+run.ID)
	}
	resumed = append(resumed, prefixed("action ", approved)...)
	unknown = append(prefixed("action ", cut), prefixed("a call of run ", inCalls)...)
	return resumed, unknown, errors.Join(openErr, callsErr, approvedErr, cutErr)
}

func prefixed(prefix string, ids []string) (names []string) {
	for _, id := range ids {
		names = append(names, prefix+id)
	}
	return names
}

// ClockJumped mends the stored times after the wall clock has jumped by d.
func (e *Engine) ClockJumped(tx *store.Tx, d time.Duration) error {
	// It may be another day now, with a fresh budget. A run that still has none parks again.
	if err := journal.Unpark(tx, true); err != nil {
		return err
	}
	if d < 0 {
		if err := e.Approvals.Rewind(tx); err != nil {
			return err
		}
		if err := relay.Rewind(tx, -d); err != nil {
			return err
		}
	}
	return taskboard.ClockJumped(tx, d)
}

// A toolCache holds the tools of the settings and connections that were last asked about.
type toolCache struct {
	mu       sync.Mutex
	settings *instance.Settings
	revision int64
	box      *toolbox.Box
}

func (e *Engine) tools() *toolbox.Box {
	c, settings := &e.toolCache, e.Settings()
	c.mu.Lock()
	defer c.mu.Unlock()
	var live []toolbox.Set
	var revision int64
	for _, each := range e.connections {
		sets, n := each.Toolsets()
		live, revision = append(live, sets...), revision+n
	}
	if c.settings == settings && c.revision == revision {
		return c.box
	}
	fixed := slices.DeleteFunc(e.Modules.Toolsets(e.Host, settings.Tables), func(set toolbox.Set) bool { return set.Prefix != "" })
	box, err := toolbox.New(slices.Concat([]toolbox.Set{e.loader(), reportsSet(e.Host), pagingSet(e.Host)}, fixed, live))
	if err != nil { // loading the settings and listing a server's tools refuse what leads here
		slog.Error("some tools cannot be used", "error", err)
	}
	c.settings, c.revision, c.box = settings, revision, box
	return box
}

// prepareToolsets lets each of the agent's toolsets prepare for it, once in each process.
func (r *runner) prepareToolsets() {
	if r.agent == nil || r.agent.Moved() || r.isTrial() {
		return
	}
	for _, set := range r.tools().Sets(r.agent.Tools) {
		if set.Prepare == nil {
			continue
		}
		if _, done := r.prepared.LoadOrStore([2]string{r.agent.Key(), set.Name}, true); !done {
			set.Prepare(r.service, r.agent.ID)
		}
	}
}

// toolsetName has no colon, which is kept for the sets that the settings define.
var toolsetName = text.NewName(`[a-z][a-z0-9_-]*`, 64)

// CheckToolsets says what keeps further sets from being used beside the built-in ones. A set
// without a name, or with another's, would reach agents who have not named it.
func CheckToolsets(builtIn module.Set, more module.Tools) error {
	if len(more) == 0 {
		return nil
	}
	all := append(builtIn.Toolsets(nil, nil), prompt.Loader{}.Set(), reportsSet(nil), pagingSet(nil))
	taken := map[string]bool{}
	for _, set := range all {
		taken[set.Name] = true
	}
	_, err := toolbox.New(append(all, more.Toolsets(nil, nil)...))
	errs := []error{err}
	for _, set := range more {
		if !toolsetName.MatchString(set.Name) {
			errs = append(errs, fmt.Errorf("the toolset %q needs a Name of up to 64 small letters, digits, - and _, with a letter first", set.Name))
		} else if taken[set.Name] {
			errs = append(errs, fmt.Errorf("two toolsets are named %s; rename yours", set.Name))
		}
		taken[set.Name] = true
		for _, t := range set.Tools {
			if err := toolbox.CheckSchema(t.Schema); err != nil {
				errs = append(errs, fmt.Errorf("the Schema of the tool %s is faulty: %w", t.Name, err))
			}
		}
	}
	return errors.Join(errs...)
}

// lookAgainAfter is how soon the work of a moving agent is looked at again. It takes a timer, as nothing wakes
// the workers if a folder is moved back before the settings have been read again.
const lookAgainAfter = 500 * time.Millisecond

// renameLock keeps an agent from being renamed while it has runs under way. Such a run holds its agent's
// id and paths in variables, and would go on writing under the old ones.
type renameLock struct {
	mu sync.Mutex // guards inUse and vacated
	// inUse counts the runs that are under way, by agent.
	inUse   map[string]int
	vacated []string

	wakeDue atomic.Bool
}

// Vacate makes the runs of those agents halt after their current step, so that the agents can be renamed.
// It reports whether all have halted. They go on after a later call that does not name them.
func (e *Engine) Vacate(ids []string) bool {
	e.renames.mu.Lock()
	defer e.renames.mu.Unlock()
	e.renames.vacated = ids
	return !slices.ContainsFunc(ids, func(id string) bool { return e.renames.inUse[id] > 0 })
}

// moving reports whether an agent's work must wait until the database has followed its folder.
func (e *Engine) moving(id string) bool {
	e.renames.mu.Lock()
	vacated := slices.Contains(e.renames.vacated, id)
	e.renames.mu.Unlock()
	if a := e.Agents().Get(id); !vacated && (a == nil || !a.Moved()) {
		return false
	}
	if e.renames.wakeDue.CompareAndSwap(false, true) {
		time.AfterFunc(lookAgainAfter, func() {
			e.renames.wakeDue.Store(false)
			e.DB.WakeAll()
		})
	}
	return true
}

// lockName keeps the run's agent from being renamed until leave is called. It returns
// errPaused if the run must be read again first.
func (r *runner) lockName() (leave func(), err error) {
	id := r.run.Agent
	count := func(change int) {
		r.renames.mu.Lock()
		defer r.renames.mu.Unlock()

		r.renames.inUse[id] += change
	}
	// Counted first, so that either the rename sees this run or this run sees the rename.
	for count(1); r.moving(id); count(1) {
		count(-1)
		// Only a run that is told to stop gets here. It waits, as the dispatcher would start it again at once.
		if !store.Sleep(r.service, lookAgainAfter) {
			return nil, r.service.Err()
		}
	}
	stored, err := journal.GetRun(r.DB, r.run.ID)
	if err == nil && stored.Agent != id {
		err = errPaused
	}
	if err != nil {
		count(-1)
		return nil, err
	}
	return func() { count(-1) }, nil
}
