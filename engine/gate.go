package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/tools/tasks"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/words"
)

// A gatedCall is a model's call on its way through the gate.
type gatedCall struct {
	*runner
	pendingCall
	tool *toolbox.Tool
	call tool.Call
	plan tool.Plan
}

// handle is the gate: the one way from a model's call to a tool. It stores a result for
// the call, unless it ends the run.
func (r *runner) handle(ctx context.Context, pending pendingCall) error {
	c := &gatedCall{runner: r, pendingCall: pending}
	ctx = tasks.WithScene(ctx, tasks.Scene{DB: r.db, Flow: r.flow, Run: r.run.ID})
	if interrupted, err := c.settleInterrupted(); err != nil || interrupted {
		return err
	}
	if c.repeats >= r.agent.Limits.RepeatedCalls {
		return limit("limits.repeated_calls", "it repeated the same %s call %d times, which is its limit", words.Line(c.Name, 64), c.repeats)
	}
	if err := c.prepare(ctx); err != nil {
		if r.service.Err() != nil {
			return r.service.Err()
		}
		return c.refuse(err)
	}
	ruling, err := c.rule()
	switch {
	case err != nil:
		return err
	case ruling.Rule == approvals.Auto:
		return c.execute(ctx, ruling)
	case ruling.Rule == approvals.Approve || ruling.Rule == approvals.ApproveTwo:
		return c.stage(ruling)
	}
	return c.refuse(denial(ruling))
}

// rule applies the policy, and keeps it from letting an action happen twice.
func (c *gatedCall) rule() (approvals.Ruling, error) {
	ruling, err := c.judge(c.db, c.agent, c.tool, c.plan)
	if err != nil || ruling.Rule != approvals.Auto {
		return ruling, err
	}
	if _, open, err := approvals.OpenFor(c.db, c.frozen()); err != nil || open {
		return approvals.Ruling{Rule: approvals.Approve, Why: "the same call was put to a person a moment ago"}, err
	}
	if unknown, err := journal.WasUnknown(c.db, c.run, c.Name, c.call.Args); err != nil || unknown {
		return approvals.Ruling{Rule: approvals.Approve, Why: "the same call was made before, and whether it took effect is unknown"}, err
	}
	return ruling, nil
}

func (c *gatedCall) frozen() approvals.Call {
	return approvals.Call{Agent: c.agent.ID, Tool: c.Name, Args: c.call.Args, Precondition: c.plan.Precondition}
}

func denial(ruling approvals.Ruling) error {
	return fmt.Errorf("denied, because %s; do not try to get around that", ruling.Why)
}

func (e *Engine) judge(q store.Querier, a *agent.Agent, t *toolbox.Tool, plan tool.Plan) (approvals.Ruling, error) {
	question := approvals.Question{
		Agent: a.ID, Tool: t.Name, Scope: plan.Scope, Default: approvals.Approve,
		Instance: e.parts.Roster().Policy, Own: a.Policy, AlwaysApprove: plan.AlwaysApprove,
	}
	switch t.Consent {
	case tool.Auto:
		question.Default = approvals.Auto
	case tool.AlwaysApprove:
		question.AlwaysApprove = "such a call always needs a person"
	}
	return approvals.Judge(q, question)
}

func (e *Engine) callFor(a *agent.Agent, by audit.Stamp, args []byte, precondition string) tool.Call {
	return tool.Call{
		Agent: a.ID, Workspace: a.Workspace(), Trash: a.Trash(), AllowHosts: a.AllowHosts, Args: args, Precondition: precondition,
		Scrubber: e.db.Secrets, Secrets: e.secretsOf(a, by),
	}
}

// prepare checks the call and has the tool describe it. An error is for the model.
func (c *gatedCall) prepare(ctx context.Context) (err error) {
	if c.tool, err = c.tools.Find(c.agent.Tools, c.Name); err != nil {
		return err
	}
	// A denied tool does not even plan, as a plan's errors tell of the workspace.
	if ruling, err := c.judge(c.db, c.agent, c.tool, tool.Plan{}); err != nil || ruling.Rule == approvals.Deny {
		return cmp.Or(err, denial(ruling))
	}
	if c.Malformed != "" {
		return errors.New("the arguments are not one valid JSON object; send the call again")
	}
	args, err := c.tool.Check(c.Arguments)
	if err != nil {
		return err
	}
	c.call = c.callFor(c.agent, c.stamp(), args, "")
	if c.tool.Plan != nil {
		err = store.Contain(func() (err error) {
			c.plan, err = c.tool.Plan(ctx, c.call)
			return err
		})
	}
	c.plan.Summary = cmp.Or(c.plan.Summary, "Call "+c.Name+" with "+words.Line(string(args), 200))
	c.call.Precondition = c.plan.Precondition
	return err
}

func (c *gatedCall) refuse(cause error) error {
	text := toolbox.Finish(cause.Error(), c.db.Secrets.Scrub)
	detail := audit.Detail{"cause": words.Line(text, 400), "arguments": words.Shorten(cmp.Or(c.Malformed, c.Arguments), 2000)}
	return c.answer(func(tx *store.Tx) (string, error) {
		return "Error: " + text, c.note(tx, journal.CallRefused, "", detail)
	})
}

// skip answers a call that the run's end has overtaken.
func (r *runner) skip(pending pendingCall) error {
	c := &gatedCall{runner: r, pendingCall: pending}
	if interrupted, err := c.settleInterrupted(); err != nil || interrupted {
		return err
	}
	return c.answer(func(tx *store.Tx) (string, error) {
		return "Not run: the run ended first.", c.note(tx, journal.CallSkipped, "", nil)
	})
}

func (c *gatedCall) stage(ruling approvals.Ruling) error {
	draft := approvals.Draft{
		Call:    c.frozen(),
		Summary: c.plan.Summary, Diff: c.plan.Diff, Scope: c.plan.Scope,
		Requester: c.conversation.With.Person, Task: c.run.Task, Occasion: c.run.Occasion, Run: c.run.ID,
	}
	err := c.answer(func(tx *store.Tx) (string, error) {
		if err := c.unlessStopped(tx); err != nil {
			return "", err
		}
		p, err := c.flow.Stage(tx, c.stamp(), c.run, c.conversation, draft, ruling)
		if err != nil {
			return "", err
		}
		return "Staged as " + p.ID + ": it needs a person's approval and has not run. You will be told the outcome. " +
			"Do not repeat the call; say what you are waiting for and end your turn.", c.note(tx, journal.CallStaged, p.ID, nil)
	})
	if words.Refused(err) {
		return c.refuse(err)
	}
	return err
}

// unlessStopped closes the gap between a person's stop or pause and the run's noticing it.
func (c *gatedCall) unlessStopped(tx *store.Tx) error {
	reason, err := journal.StopReason(tx, c.run)
	if err == nil && reason != "" {
		return &ending{state: journal.Stopped}
	}
	return cmp.Or(err, c.unlessPaused(tx))
}

func (c *gatedCall) execute(ctx context.Context, ruling approvals.Ruling) error {
	if c.tool.Effect != tool.Read {
		err := c.commit(func(tx *store.Tx) error {
			if err := c.unlessStopped(tx); err != nil {
				return err
			}
			return c.note(tx, journal.CallRunning, "", audit.Detail{"allowed": ruling.Why})
		}, nil)
		if err != nil {
			return err
		}
		// Neither a stop nor the time limit cuts an action short at once.
		var cancel context.CancelFunc
		ctx, cancel = outlast(ctx)
		defer cancel()
	}
	outcome := c.invoke(ctx, c.tool, c.call)
	if c.tool.Effect == tool.Read && c.service.Err() != nil {
		return c.service.Err()
	}
	return c.conclude(outcome)
}
