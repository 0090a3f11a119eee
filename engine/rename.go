package engine

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"countersign/engine/internal/journal"
	"countersign/store"
)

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
