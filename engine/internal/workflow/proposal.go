package workflow

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel"
	"countersign/channel/people"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

// Stage stores a run's call as a proposal, and makes the run's task wait for the outcome.
func (f *Workflow) Stage(tx *store.Tx, by audit.Actor, r journal.Run, c journal.Conversation, d approvals.Request, ruling approvals.Result) (approvals.Proposal, error) {
	failed, err := approvals.FailedIn(tx, r.ID, "")
	if err != nil {
		return approvals.Proposal{}, err
	}
	if failed != "" {
		return approvals.Proposal{}, refusal.Errorf("your earlier call %s did not succeed; end your turn, and you will be told its outcome", failed)
	}
	freeze := f.Approvals.Stage
	if ruling.Rule == approvals.Auto {
		freeze = f.allow
	}
	p, err := freeze(tx, by, d, ruling, approvals.Waiter{Conversation: r.Conversation, Task: r.Task, Run: r.ID})
	if err == nil && r.Task != "" {
		err = taskboard.Await(tx, r.Task, p.ID)
	}
	if err != nil {
		return p, err
	}
	if p.Run != r.ID || ruling.Rule == approvals.Auto { // there is no new card
		return p, nil
	}
	if err := f.warnOfTooFewApprovers(tx, r, c, p); err != nil || f.Hooks.Assessor == nil {
		return p, err
	}
	return p, f.Hooks.Assessor.AssessProposal(tx, f, p)
}

// allow stores a call that needs no card as approved, for the executor to run when its turn has come.
func (f *Workflow) allow(tx *store.Tx, by audit.Actor, d approvals.Request, ruling approvals.Result, w approvals.Waiter) (approvals.Proposal, error) {
	p, err := f.Approvals.Allow(tx, by, d, ruling, w)
	if err != nil {
		return p, err
	}
	return p, createAction(tx, by, p)
}

func (f *Workflow) warnOfTooFewApprovers(tx *store.Tx, r journal.Run, c journal.Conversation, p approvals.Proposal) error {
	approvers, err := p.Deciders(tx)
	reachable := slices.DeleteFunc(approvers, func(a people.Person) bool { return len(a.Accounts) == 0 })
	if err != nil || len(reachable) >= p.Need {
		return err
	}
	return f.Tell(tx, r, c, channel.Plain(fmt.Sprintf("⚠️ %s needs %s, but a card can reach only %d. The operator can list more under [people], "+
		"or decide on the host with `countersign approvals`.", p.ID, text.Count(p.Need, "approver"), len(reachable))))
}

// Decide records a decision. An approval makes the task that will run the call, and a
// rejection goes back to the agent.
func (f *Workflow) Decide(tx *store.Tx, d approvals.Decision) (approvals.Proposal, error) {
	p, err := f.Approvals.Decide(tx, d)
	if err != nil {
		return p, err
	}
	quarantined, err := guard.IsQuarantined(tx, p.Agent)
	if err != nil {
		return p, err
	}
	if quarantined && p.State != approvals.Rejected {
		return p, refusal.Errorf("nothing changed: %s is quarantined, so %s is frozen until that is lifted on the admin page; it can still be rejected", p.Agent, p.ID)
	}
	if p.Kind() == approvals.Question && p.State == approvals.Approved {
		return f.answered(tx, d.Stamp, p)
	}
	switch p.State {
	case approvals.Approved:
		err = createAction(tx, d.Stamp, p)
	case approvals.Rejected:
		news := "It did not run. Do not try it again unless you are asked to."
		if p.Reason != "" {
			news += " The reason in full:\n" + p.Reason
		}
		_, err = f.conclude(tx, p, news, Outcome{})
	}
	return p, err
}

func createAction(tx *store.Tx, by audit.Actor, p approvals.Proposal) error {
	_, err := taskboard.Create(tx, by, taskboard.Task{
		Spec:   taskboard.Spec{Text: "Run " + p.ID + ": " + text.Line(p.Summary, 300), Assignees: []string{p.Agent}},
		Origin: taskboard.Origin{Requester: p.Requester}, Parent: p.Task, Proposal: p.ID,
	})
	return err
}

// ExpireDue expires proposals, tells their agents, reminds approvers, and returns when the next is due.
func (f *Workflow) ExpireDue(tx *store.Tx) (time.Time, error) {
	expired, next, err := f.Approvals.Tick(tx)
	for _, p := range expired {
		if err == nil {
			_, err = f.conclude(tx, p, "Say so, and do not try it again unless you are asked to.", Outcome{})
		}
	}
	return next, err
}

// A Question is a proposal that no agent made.
type Question struct {
	// Kind says what its approval does. It stands where a call has its tool.
	Kind string
	Text string
	// From says who asks, and Why completes "It needs approval because".
	From, Why string
	// Key makes the same question, while it is open, share one card. Empty means that it is new.
	Key string
	// Deadline is as in [approvals.Request].
	Deadline time.Time
}

// ScriptQuestion is the kind whose approval only tells the script that asked.
const ScriptQuestion = "ask"

// Ask puts a question to the approvers.
func (f *Workflow) Ask(tx *store.Tx, by audit.Actor, q Question) (approvals.Proposal, error) {
	q.Text = tx.Scrub(q.Text)
	args, err := json.Marshal(map[string]string{"question": q.Text})
	if err != nil {
		return approvals.Proposal{}, err
	}
	draft := approvals.Request{
		Action:  approvals.Action{Tool: q.Kind, Args: args, Precondition: cmp.Or(q.Key, rand.Text())},
		Summary: text.Line(q.Text, 200), Trigger: q.From, Deadline: q.Deadline,
	}
	return f.Approvals.Stage(tx, by, draft, approvals.Result{Rule: approvals.Approve, Why: q.Why}, approvals.Waiter{})
}

// answered carries out an approved question, in the transaction of the decision.
func (f *Workflow) answered(tx *store.Tx, by audit.Actor, p approvals.Proposal) (approvals.Proposal, error) {
	if err := approvals.Start(tx, by, p); err != nil {
		return p, err
	}
	failure, err := f.answer(tx, by, p)
	if err != nil {
		return p, err
	}
	if failure != "" {
		return f.Approvals.Finish(tx, by, p.ID, approvals.Failed, failure)
	}
	return f.Approvals.Finish(tx, by, p.ID, approvals.Done, "")
}

func (f *Workflow) answer(tx *store.Tx, by audit.Actor, p approvals.Proposal) (failure string, err error) {
	switch p.Tool {
	case ScriptQuestion:
		return "", nil
	case raiseQuestion:
		return "", raiseLimit(tx, by, p.Precondition)
	case quarantineQuestion:
		return "", f.quarantine(tx, by, p.Precondition, p.Summary, nil)
	}
	for _, hook := range f.Hooks.Answerers {
		if hook.QuestionKind() == p.Tool {
			return hook.Answer(tx, by, p)
		}
	}
	return "this build has no module that could carry it out", nil
}
