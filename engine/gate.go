package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/engine/agent"
	"countersign/engine/internal/history"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/scene"
	"countersign/engine/internal/toolbox"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// A gatedCall is a model's call on its way through the gate.
type gatedCall struct {
	*runner
	history.Pending
	tool  *toolbox.Tool
	call  tool.Call
	plan  tool.Plan
	files tool.Files
	// taint is the source of the foreign text that the run has read, if any.
	taint string
	// opensWeb means that its card also asks whether the job may go on using the web.
	opensWeb bool
}

// handle is the gate: the one way from a model's call to a tool. It stores a result for
// the call, unless it ends the run.
func (r *runner) handle(ctx context.Context, pending history.Pending) error {
	c := &gatedCall{runner: r, Pending: pending}
	ctx = scene.With(ctx, r.scene(r.run.ID))
	if interrupted, err := c.settleInterrupted(); err != nil || interrupted {
		return err
	}
	if c.Repeats >= r.agent.Limits.RepeatedCalls {
		return limit("limits.repeated_calls", "it repeated the same %s call %d times, which is its limit", text.Line(c.Name, 64), c.Repeats)
	}
	if err := c.prepare(ctx); err != nil {
		if r.service.Err() != nil {
			return r.service.Err()
		}
		return c.refuse(err)
	}
	ruling, err := c.rule()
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
	return c.refuse(denial(ruling))
}

// rule applies the policy, and then all that can only tighten it.
func (c *gatedCall) rule() (approvals.Result, error) {
	ruling, err := c.judge(c.db, c.agent, c.tool, c.plan, c.facts())
	if err != nil || ruling.Rule == approvals.Deny {
		return ruling, err
	}
	closed, err := journal.ClosedAs(c.db, c.run, c.Name, c.call.Args)
	_, open, openErr := approvals.OpenFor(c.db, c.frozen())
	switch {
	case err != nil || openErr != nil:
		return ruling, errors.Join(err, openErr)
	case closed == journal.CallRefused:
		return approvals.Result{Rule: approvals.Deny, Why: "a person has just rejected this very call"}, nil
	case closed == journal.CallUnknown:
		ruling = ruling.Tighten("the same call was made before, and whether it took effect is unknown")
	case open && ruling.Rule == approvals.Auto:
		ruling = ruling.Tighten("the same call was put to a person a moment ago")
	}
	if ruling, err = applySkills(c.db, c.run, c.Name, ruling); err != nil {
		return ruling, err
	}
	return c.applyTaint(ruling)
}

func (c *gatedCall) outward() bool { return c.tool.Effect == tool.Outward || c.plan.Outward }

func (c *gatedCall) facts() approvals.Facts {
	return approvals.Facts{
		Method: c.plan.Method, Host: c.plan.Host, Path: c.files.Path, Owner: c.conversation.Owner(),
		WebRead: c.plan.Searches || c.plan.Fetches != "", OpensWeb: c.opensWeb,
	}
}

func (c *gatedCall) frozen() approvals.Action {
	return approvals.Action{Agent: c.agent.ID, Tool: c.Name, Args: c.call.Args, Precondition: c.plan.Precondition}
}

func denial(ruling approvals.Result) error {
	return tool.Boundary("denied, because %s; do not try to get around that", ruling.Why)
}

func (e *Engine) judge(q store.Querier, a *agent.Agent, t *toolbox.Tool, plan tool.Plan, facts approvals.Facts) (approvals.Result, error) {
	registry := e.parts.Agents()
	question := approvals.Query{
		Agent: a.ID, Tool: t.Name, Scope: plan.Scope, Facts: facts, Default: approvals.Approve, AlwaysApprove: plan.AlwaysApprove,
		Instance: approvals.Layer{Policy: registry.Policy, Conditions: registry.Rules}, Own: approvals.Layer{Policy: a.Policy, Conditions: a.Rules},
	}
	switch t.Consent {
	case tool.Auto:
		question.Default = approvals.Auto
	case tool.AlwaysApprove:
		question.AlwaysApprove = "such a call always needs a person"
	}
	return approvals.Evaluate(q, question)
}

// callFor takes the owner of the conversation that the call comes from.
func (e *Engine) callFor(a *agent.Agent, owner string, by audit.Actor, args []byte, precondition string) tool.Call {
	return tool.Call{
		Agent: a.ID, Workspace: a.Workspace(), Trash: a.Trash(), Private: a.Private(owner), AllowHosts: a.AllowHosts,
		Args: args, Precondition: precondition, Scrubber: e.db.Secrets, Secrets: e.secretsOf(a, by),
	}
}

// prepare checks the call and has the tool describe it. An error is for the model.
func (c *gatedCall) prepare(ctx context.Context) (err error) {
	if c.tool, err = c.findTool(ctx, c.Name); err != nil {
		return err
	}
	if err := c.checkCanary(); err != nil {
		return err
	}
	if c.Malformed != "" {
		return errors.New("the arguments are not one valid JSON object; send the call again")
	}
	args, err := c.tool.Check(c.Arguments)
	if err != nil {
		return err
	}
	c.call = c.callFor(c.agent, c.conversation.Owner(), c.stamp(), args, "")
	if c.files, err = filesOf(c.agent, c.tool, c.call); err != nil {
		return err
	}
	// A denied call does not even plan where the plan's errors would tell of the workspace.
	if ruling, err := c.judge(c.db, c.agent, c.tool, tool.Plan{}, c.facts()); err != nil || ruling.Rule == approvals.Deny && c.tool.Effect != tool.Outward {
		c.files.Reads = ""
		return cmp.Or(err, denial(ruling))
	}
	if c.tool.Plan != nil {
		err = store.CatchPanic(func() (err error) {
			c.plan, err = c.tool.Plan(ctx, c.call)
			return err
		})
	}
	c.plan.Summary = cmp.Or(c.plan.Summary, "Call "+c.Name+" with "+text.Line(string(args), 200))
	c.call.Precondition = c.plan.Precondition
	if err == nil && c.plan.Outward {
		return c.checkCanary()
	}
	return err
}

func (c *gatedCall) refuse(cause error) error {
	content := toolbox.Finish(cause.Error(), c.db.Secrets.Scrub)
	detail := audit.Detail{"cause": text.Line(content, 400), "arguments": text.Shorten(cmp.Or(c.Malformed, c.Arguments), 2000)}
	detail["mark"] = markOf(cause)
	err := c.answer(func(tx *store.Tx) (string, error) {
		text, err := c.carry(tx, content, "")
		return "Error: " + text, errors.Join(err, c.note(tx, journal.CallRefused, "", detail))
	})
	if err != nil {
		return err
	}
	refused, err := journal.CountRefused(c.db, c.run)
	if err == nil && refused >= maxRefusals {
		return &ending{state: journal.Limited, cause: fmt.Sprintf("%d of its calls were refused, which is the limit for a run; the audit says why", refused)}
	}
	return err
}

// skip answers a call that the run's end has overtaken.
func (r *runner) skip(pending history.Pending) error {
	c := &gatedCall{runner: r, Pending: pending}
	if interrupted, err := c.settleInterrupted(); err != nil || interrupted {
		return err
	}
	return c.answer(func(tx *store.Tx) (string, error) {
		return "Not run: the run ended first.", c.note(tx, journal.CallSkipped, "", nil)
	})
}

// unlessStopped closes the gap between a person's stop or pause and the run's noticing it.
func (c *gatedCall) unlessStopped(tx *store.Tx) error {
	reason, err := journal.StopReason(tx, c.run)
	if err == nil && reason != "" {
		return &ending{state: journal.Stopped}
	}
	return cmp.Or(err, c.unlessRemoved(tx), c.unlessPaused(tx))
}

func (c *gatedCall) execute(ctx context.Context, ruling approvals.Result) error {
	if c.tool.Effect != tool.Read {
		err := c.commit(func(tx *store.Tx) error {
			if err := c.unlessStopped(tx); err != nil {
				return err
			}
			detail := audit.Detail{"allowed": ruling.Why}
			if c.outward() {
				detail["mark"] = guard.Outward
			} else if c.files.Deletes {
				detail["mark"] = guard.Deletion
			}
			return errors.Join(markWritten(tx, c.agent.ID, c.files, c.taint), c.note(tx, journal.CallRunning, "", detail))
		}, nil)
		if err != nil {
			return err
		}
		// Neither a stop nor the time limit cuts an action short at once.
		var cancel context.CancelFunc
		ctx, cancel = outlast(ctx)
		defer cancel()
	}
	c.call.MayRedirect = c.redirectCheck(c.agent, c.tool, c.facts())
	outcome := c.invoke(ctx, c.agent, c.tool, c.call)
	if c.tool.Effect == tool.Read && c.service.Err() != nil {
		return c.service.Err()
	}
	return c.conclude(outcome)
}
