package engine

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/internal/audited"
	"countersign/engine/internal/gate"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

const (
	// maxActions is how many approved calls run at once. More wait their turn.
	maxActions = 32
	// maxLongActions is the same for the calls that may take hours. They are counted apart, so that they hold up no other.
	maxLongActions = 16
	// renewEvery is well within a lease.
	renewEvery = 5 * time.Minute
	// runningAfter spares a quick call the edit that says that it is running.
	runningAfter = 2 * time.Second
)

// actionsConsidered is how far the search goes past calls that wait for an earlier one.
const actionsConsidered = 200

// An executor runs approved calls. It asks no model and waits for no conversation.
type executor struct {
	*Engine
	actions              sync.WaitGroup
	running, runningLong atomic.Int32
}

func (x *executor) run(ctx context.Context) {
	// The scheduler's topic is woken by every change of a task, and not by chat messages.
	x.DB.Work(ctx, taskboard.SchedulerTopic, func(ctx context.Context) (time.Time, error) {
		staging := x.stageTaskCalls(ctx)
		assignees, err := taskboard.ReadyAssignees(x.DB, taskboard.Action)
		for _, id := range assignees {
			err = errors.Join(err, x.DB.Write(ctx, func(tx *store.Tx) error {
				return x.Workflow.PastUnreadable(tx, func() error { return x.startAll(ctx, tx, id) })
			}))
		}
		return time.Time{}, errors.Join(staging, err)
	})
	x.actions.Wait()
}

func (x *executor) startAll(ctx context.Context, tx *store.Tx, agent string) error {
	pauses, err := workflow.LoadPauses(tx)
	if err != nil {
		return err
	}
	if pauses.Covers(agent) || x.moving(agent) {
		return nil
	}
	room := map[bool]int{false: maxActions - int(x.running.Load()), true: maxLongActions - int(x.runningLong.Load())}
	ready, err := taskboard.Ready(tx, taskboard.Action, agent, actionsConsidered)
	if err != nil {
		return err
	}
	for _, t := range ready {
		waitsFor, tool, err := approvals.Queued(tx, t.Proposal)
		if err != nil {
			return err
		}
		long := x.gate.IsLong(tool)
		if waitsFor != "" || room[long] <= 0 {
			continue
		}
		room[long]--
		err = workflow.OrElse(tx, func() error { return x.start(ctx, tx, t) }, func(cause string) error {
			return x.Workflow.Cancel(tx, audit.System("task:"+t.ID), t, cause)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// start commits "running", and only then runs the frozen call.
func (x *executor) start(ctx context.Context, tx *store.Tx, t taskboard.Task) error {
	by := audit.System("task:" + t.ID)
	p, err := approvals.Get(tx, t.Proposal)
	if err != nil {
		return err
	}
	if p.State == approvals.Approved {
		if again, err := x.Workflow.AskAgainIfVoid(tx, p); err != nil || again {
			return err
		}
	}
	claimed, err := taskboard.Claim(tx, by, t, t.Proposal)
	if err != nil || !claimed {
		return err
	}
	call, obstacle := x.gate.Recheck(tx, p)
	if obstacle == nil {
		var broken error
		if obstacle, broken = tx.Try(func() error { return approvals.Start(tx, by, p) }); broken != nil {
			return broken
		}
	}
	if obstacle != nil {
		tx.Wake(taskboard.SchedulerTopic)
		return x.Workflow.FinishAction(tx, by, p.ID, workflow.Outcome{State: approvals.Failed, Text: "it did not run: " + obstacle.Error()})
	}
	if err := gate.Begin(tx, call); err != nil {
		return err
	}
	if err := approvals.BeginSteps(tx, p.ID, call.Steps()); err != nil {
		return err
	}
	if err := workflow.KeepOwner(tx, p); err != nil {
		return err
	}
	if limit := call.TimeLimit(); limit > 0 {
		if err := x.Approvals.SetTimeLimit(tx, p.ID, limit); err != nil {
			return err
		}
	}
	running := &x.running
	if x.gate.IsLong(p.Tool) {
		running = &x.runningLong
		if err := x.Workflow.AnnounceLongCall(tx, p, call.TimeLimit()); err != nil {
			return err
		}
	}
	tx.AfterCommit(func() {
		running.Add(1)
		x.actions.Go(func() {
			defer x.DB.Wake(taskboard.SchedulerTopic)
			defer running.Add(-1)
			defer x.keepLease(ctx, t)()
			defer x.showRunning(ctx, p)()
			x.execute(ctx, by, p, call)
		})
	})
	return nil
}

// showRunning has the cards of a call that takes a while say that it is running, and gives it a line in the
// status of the work that waits for it. A call that may take hours has been announced already.
func (x *executor) showRunning(ctx context.Context, p approvals.Proposal) (stop func()) {
	refresh := time.AfterFunc(runningAfter, func() {
		if err := x.DB.Write(ctx, func(tx *store.Tx) error { return x.Approvals.ShowRunning(tx, p.ID) }); err != nil && ctx.Err() == nil {
			slog.Error("a card could not be marked as running", "proposal", p.ID, "error", err)
		}
	})
	var line *progressLine
	if !x.gate.IsLong(p.Tool) {
		var err error
		if line, err = x.progressOf(ctx, p); err != nil {
			slog.Error("a running call has no status message", "proposal", p.ID, "error", err)
		}
	}
	line.doing(0, p.Summary)
	return func() {
		refresh.Stop()
		line.end()
	}
}

func (x *executor) progressOf(ctx context.Context, p approvals.Proposal) (*progressLine, error) {
	waiting, err := approvals.WaitingConversations(x.DB, p.ID)
	var c journal.Conversation
	if err == nil && len(waiting) > 0 {
		c, err = journal.GetConversation(x.DB, waiting[0])
	}
	if err != nil {
		return nil, err
	}
	return x.showProgress(ctx, p.ID, p.Task, p.ID, c, false)
}

// keepLease renews the lease on an action's task until stop is called.
func (x *executor) keepLease(ctx context.Context, t taskboard.Task) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	x.actions.Go(func() {
		for store.Sleep(ctx, renewEvery) {
			err := x.DB.Write(ctx, func(tx *store.Tx) error {
				_, err := taskboard.RenewLease(tx, t.ID, t.Proposal)
				return err
			})
			if err != nil && ctx.Err() == nil {
				slog.Error("the lease of a running action could not be renewed", "proposal", t.Proposal, "error", err)
			}
		}
	})
	return stop
}

// execute runs a call that has been committed as running, and stores its outcome.
func (x *executor) execute(ctx context.Context, by audit.Actor, p approvals.Proposal, call *gate.Call) {
	longer, cancel := outlast(ctx)
	defer cancel()
	outcome := x.storeFiles(longer, x.gate.Invoke(toolbox.WithService(longer, ctx), call))
	err := x.DB.WriteRetry(ctx, func(tx *store.Tx) error {
		finish := func() error {
			traced, err := x.gate.Trace(tx, call, outcome)
			if err != nil {
				return err
			}
			return x.Workflow.FinishAction(tx, by, p.ID, traced)
		}
		return workflow.OrElse(tx, finish, func(string) error { return x.Workflow.WriteOff(tx, by, p, "its outcome could not be stored") })
	})
	if err != nil {
		slog.Error("an action's outcome could not be stored, so it will count as unknown", "proposal", p.ID, "outcome", outcome.State, "error", err)
	}
}

// recoverActions cleans up after the last process: its leases, reservations, status messages and unfinished
// changes. The approved calls that it left running get an unknown outcome.
func (e *Engine) recoverActions(tx *store.Tx) error {
	if err := renewAllLeases(tx); err != nil {
		return err
	}
	if err := relay.EndAllStatuses(tx); err != nil {
		return err
	}
	if err := workflow.ChargeOrphans(tx); err != nil {
		return err
	}
	if err := taint.EndAllCode(tx, e.Agents()); err != nil {
		return err
	}
	if err := audited.Settle(tx, e.Agents().Dir); err != nil {
		return err
	}
	_, err := e.Workflow.DoubtActions(tx, audit.System("recovery"), interrupted)
	return err
}

// renewAllLeases voids the old leases and gives new ones to the runs that will go on. Without
// one, a task would count as stalled, and its schedule would start the next run beside it.
func renewAllLeases(tx *store.Tx) error {
	if err := taskboard.VoidLeases(tx); err != nil {
		return err
	}
	open, err := journal.OpenRuns(tx)
	for _, run := range open {
		if err := renewLease(tx, run); err != nil {
			return err
		}
	}
	return err
}
