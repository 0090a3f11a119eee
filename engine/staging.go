package engine

import (
	"net/http"
	"slices"

	"countersign/approvals"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/refusal"
)

// stage freezes the call. One that needs no person only waits for its turn.
func (c *toolStep) stage(ruling approvals.Result) error {
	if question, err := c.webQuestion(); err != nil || question != "" {
		return c.postpone(question, err)
	}
	draft := approvals.Request{
		Action:  c.call.Action(),
		Summary: c.call.Plan.Summary, Diff: c.call.Plan.Diff, Notes: c.call.Plan.Notes, Facts: c.call.Facts, Taint: c.call.Taint,
		Requester: c.conversation.With.Person, Task: c.run.Task, Trigger: c.run.Trigger, Run: c.run.ID,
	}
	err := c.answer(func(tx *store.Tx) (string, error) {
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

// postpone answers a call that an open card would allow, so that people get no second one.
func (c *toolStep) postpone(card string, err error) error {
	if err != nil {
		return err
	}
	return c.answer(func(tx *store.Tx) (string, error) {
		return "Not run: " + card + " asks whether you may go on using the web. Make this call again once that is approved.",
			c.note(tx, journal.CallSkipped, "", nil)
	})
}

// mayJoin refuses to share the proposal of an identical call where that would do harm.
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
	// Its result goes to all who wait for it, and only these calls cannot reach what is private to one of them.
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
