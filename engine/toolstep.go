package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/engine/internal/gate"
	"countersign/engine/internal/history"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/workflow"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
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
	if err != nil {
		return err
	}
	if would := c.wouldHave(ruling); would != "" {
		return c.pretend(would)
	}
	switch ruling.Rule {
	case approvals.Auto:
		overtakes, err := c.wouldOvertake()
		if err != nil {
			return err
		}
		if overtakes {
			return c.stage(ruling)
		}
		return c.execute(ctx, ruling)
	case approvals.Approve, approvals.ApproveTwo:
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
	return c.answerSkipped("Not run: the run ended first.")
}

// unlessStopped is asked in the transaction that starts or stages a call, as the run may not have noticed a stop or pause yet.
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

// stage stores the call as a proposal. One that needs no approval only waits for the calls before it.
func (c *toolStep) stage(ruling approvals.Result) error {
	card, err := c.webQuestion()
	if err != nil {
		return err
	}
	if card != "" { // that card would allow this call too, so people get no second one
		return c.answerSkipped("Not run: " + card + " asks whether you may go on using the web. Make this call again once that is approved.")
	}
	draft := approvals.Request{
		Action:  c.call.Action(),
		Summary: c.call.Plan.Summary, Diff: c.call.Plan.Diff, Notes: c.call.Plan.Notes, Facts: c.call.Facts, Taint: c.call.Taint,
		Requester: c.conversation.With.Person, Task: c.run.Task, Trigger: c.run.Trigger, Run: c.run.ID,
	}
	err = c.answer(func(tx *store.Tx) (string, error) {
		if err := c.unlessStopped(tx); err != nil {
			return "", err
		}
		if err := c.mayJoin(tx); err != nil {
			return "", err
		}
		p, err := c.Workflow.Stage(tx, c.actor(), c.run, c.conversation, draft, ruling)
		if err != nil {
			return "", err
		}
		staged := "Staged as " + p.ID + " and sent to the approvers."
		if ruling.Rule == approvals.Auto {
			staged = "Staged as " + p.ID + ", to run once the calls before it have succeeded."
		}
		return staged + " It has not run; you will be told the outcome. No further tool call is needed for it. " +
			"Answer the user in one sentence, saying what you are waiting for.", c.note(tx, journal.CallStaged, p.ID, nil)
	})
	if refusal.Is(err) {
		return c.refuse(err)
	}
	return err
}

// answerSkipped answers a call that was not run, although nothing refused it.
func (c *toolStep) answerSkipped(content string) error {
	return c.answer(func(tx *store.Tx) (string, error) { return content, c.note(tx, journal.CallSkipped, "", nil) })
}

// mayJoin refuses to share an identical call's proposal if that would overtake earlier calls or leak a private result.
func (c *toolStep) mayJoin(q store.Querier) error {
	id, open, err := approvals.OpenFor(q, c.call.Action())
	if err != nil || !open {
		return err
	}
	p, err := approvals.Get(q, id)
	if err != nil {
		return err
	}
	earlier, err := approvals.OpenIn(q, c.run.ID)
	if err != nil {
		return err
	}
	if p.Run != c.run.ID && len(earlier) > 0 {
		return refusal.Errorf("the same call is open already as %s, and would not wait for %s; if it must, ask the person to reject %[1]s, "+
			"and make this call again after %[2]s is done", p.ID, earlier[len(earlier)-1].ID)
	}
	// All who wait for a proposal get its result. An outward call that runs no code can read nothing private, so that is safe.
	if c.call.Tool.Effect == tool.Outward && !c.call.Tool.Set.RunsCode {
		return nil
	}
	owner, err := workflow.OwnerOf(q, p)
	if err != nil || owner == c.conversation.Owner() {
		return err
	}
	return refusal.Errorf("the same call waits for approval in another chat; say so, and ask again once that is settled")
}

// wouldOvertake reports whether an action that needs no card comes after one that was staged
// in the same step. The model made both before it knew that the first would wait.
func (c *toolStep) wouldOvertake() (bool, error) {
	if !c.acts() {
		return false, nil
	}
	open, err := approvals.OpenIn(c.DB, c.run.ID)
	if err != nil || len(open) == 0 {
		return false, err
	}
	first := c.Position
	for _, e := range slices.Backward(c.history.Entries) {
		if e.Role != model.RoleTool {
			break
		}
		first--
	}
	return journal.StagedSince(c.DB, c.run, first)
}

// acts reports whether the call changes something, and would have had a card but for a grant or the policy.
func (c *toolStep) acts() bool {
	return c.call.Tool.Consent != tool.Auto && c.call.Tool.Effect != tool.Read && c.call.Plan.Method != http.MethodGet && c.call.Plan.Method != http.MethodHead
}

// webQuestion returns the run's open card that would allow this call too, or "".
func (c *toolStep) webQuestion() (string, error) {
	if !c.call.Facts.OpensWeb {
		return "", nil
	}
	open, err := approvals.OpenIn(c.DB, c.run.ID)
	if i := slices.IndexFunc(open, func(p approvals.Proposal) bool { return p.Facts.OpensWeb }); i >= 0 {
		return open[i].ID, err
	}
	return "", err
}
