package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/engine/internal/gate"
	"countersign/engine/internal/history"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/toolbox"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// A toolStep is the step of a run that answers one of the model's calls.
type toolStep struct {
	*runner
	history.Pending
	call *gate.Call
}

func (r *runner) stepFor(pending history.Pending) *toolStep {
	return &toolStep{runner: r, Pending: pending, call: r.newCall()}
}

func (r *runner) newCall() *gate.Call {
	return &gate.Call{Agent: r.agent, Run: r.run, Conversation: r.conversation}
}

// handle takes a model's call through the gate. It stores a result for the call, unless it ends the run.
func (r *runner) handle(ctx context.Context, pending history.Pending) error {
	c := r.stepFor(pending)
	if interrupted, err := c.settleInterrupted(); err != nil || interrupted {
		return err
	}
	if c.Repeats >= r.agent.Limits.RepeatedCalls {
		return limit("limits.repeated_calls", "it repeated the same %s call %d times, which is its limit", text.Line(c.Name, 64), c.Repeats)
	}
	if err := r.gate.Prepare(ctx, c.call, pending.Call); err != nil {
		if r.service.Err() != nil {
			return r.service.Err()
		}
		return c.refuse(err)
	}
	ruling, err := r.gate.Decide(r.service, c.call)
	switch would := c.wouldHave(ruling); {
	case err != nil:
		return err
	case would != "":
		return c.pretend(would)
	case ruling.Rule == approvals.Auto:
		overtakes, err := c.wouldOvertake()
		if err != nil {
			return err
		}
		if overtakes {
			return c.stage(ruling)
		}
		return c.execute(ctx, ruling)
	case ruling.Rule == approvals.Approve || ruling.Rule == approvals.ApproveTwo:
		return c.stage(ruling)
	}
	return c.refuse(gate.Denial(ruling))
}

func (c *toolStep) refuse(cause error) error {
	content := toolbox.Finish(cause.Error(), c.DB.Secrets.Scrub)
	detail := audit.Detail{"cause": text.Line(content, 400), "arguments": text.Shorten(cmp.Or(c.Malformed, c.Arguments), 2000)}
	detail["mark"] = markOf(cause)
	err := c.answer(func(tx *store.Tx) (string, error) {
		framed, err := c.frameRead(tx, content)
		if err != nil {
			return "", err
		}
		return "Error: " + framed, c.note(tx, journal.CallRefused, "", detail)
	})
	if err != nil {
		return err
	}
	refused, err := journal.CountRefused(c.DB, c.run)
	if err == nil && refused >= maxRefusals {
		return &ending{state: journal.Limited, cause: fmt.Sprintf("%d of its calls were refused, which is the limit for a run; the audit says why", refused)}
	}
	return err
}

// skip answers a call that the run's end has overtaken.
func (r *runner) skip(pending history.Pending) error {
	c := r.stepFor(pending)
	if interrupted, err := c.settleInterrupted(); err != nil || interrupted {
		return err
	}
	return c.answer(func(tx *store.Tx) (string, error) {
		return "Not run: the run ended first.", c.note(tx, journal.CallSkipped, "", nil)
	})
}

// unlessStopped closes the gap between a person's stop or pause and the run's noticing it.
func (c *toolStep) unlessStopped(tx *store.Tx) error {
	reason, err := journal.StopReason(tx, c.run)
	if err == nil && reason != "" {
		return &ending{state: journal.Stopped}
	}
	return cmp.Or(err, c.unlessRemoved(tx), c.unlessPaused(tx))
}

func (c *toolStep) execute(ctx context.Context, ruling approvals.Result) error {
	if c.call.Tool.Effect != tool.Read {
		err := c.commit(func(tx *store.Tx) error {
			if err := c.unlessStopped(tx); err != nil {
				return err
			}
			detail := audit.Detail{"allowed": ruling.Why}
			if c.call.Outward() {
				detail["mark"] = guard.Outward
			} else if c.call.Files.Deletes {
				detail["mark"] = guard.Deletion
			}
			if err := gate.Begin(tx, c.call); err != nil {
				return err
			}
			return c.note(tx, journal.CallRunning, "", detail)
		}, nil)
		if err != nil {
			return err
		}
		// Neither a stop nor the time limit cuts an action short at once.
		var cancel context.CancelFunc
		ctx, cancel = outlast(ctx)
		defer cancel()
	}
	outcome := c.gate.Invoke(ctx, c.call)
	if c.call.Tool.Effect == tool.Read && c.service.Err() != nil {
		return c.service.Err()
	}
	return c.conclude(outcome)
}

// maxRefusals ends a run: an agent that is refused so often is lost, or is probing.
const maxRefusals = 10

func markOf(cause error) string {
	switch {
	case errors.Is(cause, gate.ErrCanary):
		return guard.Canary
	case tool.IsBoundary(cause):
		return guard.Boundary
	}
	return ""
}
