package engine

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"countersign/engine/internal/flow"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

const (
	// maxRuns is across all agents. More work waits its turn.
	maxRuns = 1024
	// maxResumes ends a run that keeps being cut off at one step, as it may be the cause.
	maxResumes = 25
	// tasksConsidered is how far past busy conversations the search for an agent's next task goes.
	tasksConsidered = 200
	pauseAfterFault = time.Second
)

// A dispatcher decides which runs work. The database says which should; live holds
// those that have a goroutine.
type dispatcher struct {
	*Engine
	runs sync.WaitGroup

	mu   sync.Mutex // guards live
	live map[string]context.CancelCauseFunc
}

func newDispatcher(e *Engine) *dispatcher {
	return &dispatcher{Engine: e, live: map[string]context.CancelCauseFunc{}}
}

func (d *dispatcher) run(ctx context.Context) {
	d.db.WorkInTx(ctx, flow.Topic, func(tx *store.Tx) (time.Time, error) {
		round := round{dispatcher: d, ctx: ctx, tx: tx, working: map[string]int{}}
		return time.Time{}, round.play()
	})
	d.runs.Wait()
}

// A round is one look at everything that could run, in one transaction.
type round struct {
	*dispatcher
	ctx     context.Context
	tx      *store.Tx
	working map[string]int // runs by agent
	total   int
}

func (r *round) play() error {
	if err := r.tendOpenRuns(); err != nil {
		return err
	}
	turns, err := journal.Turns(r.tx)
	if err != nil {
		return err
	}
	for _, turn := range turns {
		if !r.hasRoom(turn.Agent) {
			continue
		}
		err := orElse(r.tx, func() error { return r.begin(turn.Agent, turn.Conversation) },
			func(cause string) error { return r.flow.GiveUp(r.tx, turn.Conversation, cause) })
		if err != nil {
			return err
		}
	}
	return r.takeTasks()
}

// tendOpenRuns stops the runs that were told to, and takes up those without a goroutine.
func (r *round) tendOpenRuns() error {
	open, err := journal.OpenRuns(r.tx)
	if err != nil {
		return err
	}
	for _, run := range open {
		r.working[run.Agent]++
		r.total++
		r.mu.Lock()
		cancel := r.live[run.ID]
		r.mu.Unlock()
		if cancel == nil {
			if err := r.resume(run); err != nil {
				return err
			}
		} else if run.Stop != "" {
			cancel(errStopped)
		}
	}
	return nil
}

func (r *round) resume(run journal.OpenRun) error {
	resumes, err := journal.Resume(r.tx, run.ID)
	if err != nil {
		return err
	}
	if resumes > maxResumes {
		return r.flow.GiveUp(r.tx, run.Conversation, fmt.Sprintf("run %s was interrupted %d times at the same step", run.ID, maxResumes))
	}
	r.launch(run.ID)
	return nil
}

// orElse gives up on one item that cannot be handled, so that it does not hold up the rest.
func orElse(tx *store.Tx, handle func() error, giveUp func(cause string) error) error {
	failure, broken := tx.Try(handle)
	if failure == nil || broken != nil {
		return broken
	}
	slog.Error("giving up on work that cannot be started", "error", failure)
	return giveUp("it could not be started (" + failure.Error() + ")")
}

// hasRoom is true of an agent that no longer exists, whose runs end by saying so.
func (r *round) hasRoom(id string) bool {
	a := r.parts.Roster().Get(id)
	return r.total < maxRuns && (a == nil || r.working[id] < a.Parallel)
}

func (r *round) takeTasks() error {
	assignees, err := taskboard.ReadyAssignees(r.tx, taskboard.Work)
	if err != nil {
		return err
	}
	for _, id := range assignees {
		if !r.hasRoom(id) {
			continue
		}
		ready, err := taskboard.Ready(r.tx, taskboard.Work, id, tasksConsidered)
		if err != nil {
			return err
		}
		for _, t := range ready {
			if !r.hasRoom(id) {
				break
			}
			err := orElse(r.tx, func() error { return r.take(t) }, func(cause string) error { return r.flow.Fail(r.tx, t, cause) })
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *round) take(t taskboard.Task) error {
	c, err := flow.ConversationFor(r.tx, t)
	if err != nil {
		return err
	}
	if busy, err := journal.Busy(r.tx, c.ID); err != nil || busy {
		return err
	}
	claimed, err := taskboard.Claim(r.tx, audit.System("dispatcher"), t.ID, "")
	if err != nil || !claimed {
		return err
	}
	in := journal.Input{Conversation: c.ID, Task: t.ID, Text: taskText(t), Occasion: t.Title, Files: t.Files}
	if err := journal.Queue(r.tx, in); err != nil {
		return err
	}
	return r.begin(t.Assignee, c.ID)
}

// begin starts a run for the conversation's oldest input.
func (r *round) begin(agent string, conversation int64) error {
	first, err := journal.NextInput(r.tx, conversation)
	if err != nil {
		return err
	}
	run, err := journal.StartRun(r.tx, agent, first)
	if err != nil {
		return err
	}
	inputs, err := journal.TakeInputs(r.tx, run)
	if err != nil {
		return err
	}
	if err := holdTask(r.tx, run); err != nil {
		return err
	}
	if !hasFiles(inputs) {
		if err := r.absorb(r.tx, run, inputs); err != nil {
			return err
		}
	}
	r.working[agent]++
	r.total++
	r.launch(run.ID)
	return nil
}

// launch gives a run its goroutine once the transaction has committed.
func (r *round) launch(id string) {
	service := r.ctx
	r.tx.AfterCommit(func() {
		ctx, cancel := context.WithCancelCause(context.WithoutCancel(service))
		r.mu.Lock()
		r.live[id] = cancel
		r.mu.Unlock()
		r.runs.Go(func() {
			defer cancel(nil)
			err := store.Contain(func() error { return r.work(service, ctx, id) })
			if err != nil && service.Err() == nil {
				slog.Error("a run was interrupted and will be taken up again", "run", id, "error", err)
				store.Sleep(service, pauseAfterFault)
				defer r.db.Wake(flow.Topic)
			}
			r.mu.Lock()
			delete(r.live, id)
			r.mu.Unlock()
		})
	})
}
