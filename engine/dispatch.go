package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"countersign/engine/instance"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/prompt"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

const (
	// maxRuns is across all agents. More work waits its turn.
	maxRuns = 1024
	// maxResumes ends a run that keeps being cut off at one step, as it may be the cause.
	maxResumes      = 25
	pauseAfterFault = time.Second
)

// A dispatcher decides which runs work. The database says which should; live holds
// those that have a goroutine.
type dispatcher struct {
	*Engine
	runs sync.WaitGroup
	// lastSettings are the settings under which the parked runs last tried to go on. They try again when those change.
	lastSettings *instance.Settings

	mu   sync.Mutex // guards live
	live map[string]context.CancelCauseFunc
}

func (d *dispatcher) run(ctx context.Context) {
	d.DB.WorkInTx(ctx, workflow.Topic, d.Workflow.Resilient(func(tx *store.Tx) (time.Time, error) {
		round := round{dispatcher: d, ctx: ctx, tx: tx, working: map[string]int{}}
		err := round.dispatch()
		return round.next, err
	}))
	d.runs.Wait()
}

// A round is one look at everything that could run, in one transaction.
type round struct {
	*dispatcher
	ctx     context.Context
	tx      *store.Tx
	working map[string]int // runs by agent
	total   int
	onTasks int
	pauses  journal.Pauses
	// next is when a parked run may try again.
	next time.Time
}

func (r *round) dispatch() (err error) {
	if r.pauses, err = workflow.LoadPauses(r.tx); err != nil {
		return err
	}
	if settings := r.Settings(); settings != r.lastSettings {
		if err := r.Workflow.ReconsiderLimits(r.tx); err != nil {
			return err
		}
		r.tx.AfterCommit(func() { r.lastSettings = settings })
	}
	if err := r.manageOpenRuns(); err != nil {
		return err
	}
	turns, err := journal.Turns(r.tx)
	if err != nil {
		return err
	}
	for _, turn := range turns {
		if !r.hasRoom(turn.Agent) || turn.OnlyTasks && !r.hasRoomForTask() {
			continue
		}
		err := workflow.OrElse(r.tx, func() error { return r.begin(turn.Agent, turn.Conversation) },
			func(cause string) error { return r.Workflow.GiveUp(r.tx, turn.Conversation, cause) })
		if err != nil {
			return err
		}
	}
	return r.takeTasks()
}

// manageOpenRuns stops the runs that were told to, and takes up those without a goroutine.
func (r *round) manageOpenRuns() error {
	open, err := journal.OpenRuns(r.tx)
	if err != nil {
		return err
	}
	var idle []journal.OpenRun
	for _, run := range open {
		r.mu.Lock()
		cancel := r.live[run.ID]
		r.mu.Unlock()
		if cancel == nil {
			idle = append(idle, run)
			continue
		}
		r.count(run.Agent, run.Task)
		if run.Stop != "" {
			r.tx.AfterCommit(func() { cancel(errStopped) })
		}
	}
	for _, run := range idle {
		if run.Stop == "" && run.ParkedUntil.After(r.tx.Now) {
			r.next = store.Earliest(r.next, run.ParkedUntil)
			continue
		}
		// Others may have taken a paused or parked run's place meanwhile.
		if run.Stop == "" && (!r.hasRoom(run.Agent) || run.Task != "" && !r.hasRoomForTask()) {
			if r.pauses.Covers(run.Agent) {
				continue
			}
			// Without a lease, a run that only waits for its turn would count as stalled, and be nudged and stopped.
			if err := renewLease(r.tx, run); err != nil {
				return err
			}
			continue
		}
		r.count(run.Agent, run.Task)
		err := workflow.OrElse(r.tx, func() error { return r.resume(run) },
			func(cause string) error { return r.Workflow.GiveUp(r.tx, run.Conversation, cause) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *round) resume(run journal.OpenRun) error {
	resumes, err := journal.Resume(r.tx, run.ID)
	if err != nil {
		return err
	}
	if err := workflow.ChargeOrphan(r.tx, run.ID); err != nil {
		return err
	}
	if resumes > maxResumes {
		return r.Workflow.GiveUp(r.tx, run.Conversation, fmt.Sprintf("run %s was interrupted %d times at the same step", run.ID, maxResumes))
	}
	stored, err := journal.GetRun(r.tx, run.ID)
	if err != nil {
		return err
	}
	if err := r.launch(stored, true); err != nil {
		return err
	}
	return renewLease(r.tx, run)
}

// renewLease renews the lease of a run that a downtime or a pause has kept from doing so.
func renewLease(tx *store.Tx, run journal.OpenRun) (err error) {
	if run.Task != "" && run.Stop == "" {
		_, err = taskboard.RenewLease(tx, run.Task, run.ID)
	}
	return err
}

// hasRoom reports whether the agent may start another run. One that no longer exists may, as its runs end by saying so.
func (r *round) hasRoom(id string) bool {
	a := r.Agents().Get(id)
	return r.total < maxRuns && !r.pauses.Covers(id) && (a == nil || r.working[id] < a.Parallel) && !r.moving(id)
}

func (r *round) hasRoomForTask() bool { return r.onTasks < r.Settings().Tasks.ConcurrentRuns }

// takeTasks starts ready tasks, the most pressing of any agent first.
func (r *round) takeTasks() error {
	agents, err := taskboard.ReadyAssignees(r.tx, taskboard.Work)
	var busyLanes []string
	for err == nil && r.hasRoomForTask() {
		if agents = slices.DeleteFunc(agents, func(id string) bool { return !r.hasRoom(id) }); len(agents) == 0 {
			break
		}
		t, found, err := taskboard.NextWork(r.tx, agents, busyLanes)
		if err != nil || !found {
			return err
		}
		busyLanes = append(busyLanes, t.BusyLane())
		err = workflow.OrElse(r.tx, func() error { return r.take(t) }, func(cause string) error { return r.Workflow.Fail(r.tx, t, cause) })
		if err != nil {
			return err
		}
	}
	return err
}

func (r *round) take(t taskboard.Task) error {
	c, freshNote, err := workflow.ConversationToStart(r.tx, t)
	if err != nil {
		return err
	}
	if busy, err := journal.Busy(r.tx, c.ID); err != nil || busy {
		return err
	}
	claimed, err := taskboard.Claim(r.tx, audit.System("dispatcher"), t, "")
	if err != nil || !claimed {
		return err
	}
	in, err := r.Workflow.TaskInput(r.tx, t, c)
	if err != nil {
		return err
	}
	if freshNote != "" {
		in.Text = freshNote + "\n\n" + in.Text
		if err := prompt.Offer(r.tx, c.ID, workflow.ReportsTool); err != nil {
			return err
		}
	}
	if err := journal.Queue(r.tx, in); err != nil {
		return err
	}
	return r.begin(t.Assignee, c.ID)
}

func (r *round) begin(id string, conversation int64) error {
	first, err := journal.NextInput(r.tx, conversation)
	if err != nil {
		return err
	}
	run, err := journal.StartRun(r.tx, id, first)
	if err != nil {
		return err
	}
	inputs, err := journal.TakeInputs(r.tx, run)
	if err != nil {
		return err
	}
	if err := renewLease(r.tx, journal.OpenRun{ID: run.ID, Task: run.Task}); err != nil {
		return err
	}
	fetches, err := r.mustFetch(r.tx, run, inputs)
	if err != nil {
		return err
	}
	if !fetches {
		if err := r.absorb(r.tx, run, inputs); err != nil {
			return err
		}
	}
	r.count(id, run.Task)
	return r.launch(run, fetches)
}

func (r *round) count(id, task string) {
	r.working[id]++
	r.total++
	if task != "" {
		r.onTasks++
	}
}

// launch gives a run its goroutine once the transaction has committed. hasInputs means that
// its inputs may have uploads or a thread to fetch before they enter the history.
func (r *round) launch(run journal.Run, hasInputs bool) error {
	conversation, err := journal.GetConversation(r.tx, run.Conversation)
	if err != nil {
		return err
	}
	service, id := r.ctx, run.ID
	r.tx.AfterCommit(func() {
		ctx, cancel := context.WithCancelCause(context.WithoutCancel(service))
		r.mu.Lock()
		r.live[id] = cancel
		r.mu.Unlock()
		r.runs.Go(func() {
			defer cancel(nil)
			err := store.CatchPanic(func() error {
				return (&runner{Engine: r.Engine, service: service, stopping: ctx, run: run, conversation: conversation}).work(hasInputs)
			})
			if err != nil && service.Err() == nil && !errors.Is(err, errPaused) {
				slog.Error("a run was interrupted and will be taken up again", "run", id, "error", err)
				store.Sleep(service, pauseAfterFault)
			}
			if err != nil {
				defer r.DB.Wake(workflow.Topic)
			}
			r.mu.Lock()
			delete(r.live, id)
			r.mu.Unlock()
		})
	})
	return nil
}
