package control

import (
	"strings"
	"time"

	"countersign/approvals"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
)

const longestQuestion = 16 << 10

// Ask puts a script's question to the approvers. With a timeout it expires then, seen or
// not; without one, as any proposal does.
func (c *Control) Ask(tx *store.Tx, by audit.Actor, from, text string, timeout time.Duration) (approvals.Proposal, error) {
	if text = strings.TrimSpace(text); text == "" || len(text) > longestQuestion {
		return approvals.Proposal{}, refusal.Errorf("a question needs text, of %d KiB at most", longestQuestion>>10)
	}
	q := workflow.Question{Kind: workflow.ScriptQuestion, Text: text, From: from, Why: "a script waits for the answer"}
	if timeout > 0 {
		q.Deadline = tx.Now.Add(timeout)
	}
	return c.Workflow.Ask(tx, by, q)
}

// Unask withdraws a question that is still pending.
func (c *Control) Unask(tx *store.Tx, by audit.Actor, id string) error {
	_, err := c.Workflow.Approvals.Withdraw(tx, by, id, "the script stopped waiting")
	return err
}

// ExpireDue expires the proposals whose time is up, as the running service does.
func (c *Control) ExpireDue(tx *store.Tx) error {
	_, err := c.Workflow.ExpireDue(tx)
	return err
}

// An Answer is where a script's question stands.
type Answer struct {
	ID string `json:"id"`
	// State is pending, approved, rejected, expired or withdrawn.
	State     approvals.State  `json:"state"`
	Votes     []approvals.Vote `json:"votes"`
	Reason    string           `json:"reason"`
	Summary   string           `json:"summary"`
	ExpiresAt time.Time        `json:"expires_at"`
}

// AnswerTo returns where the question with that id stands.
func AnswerTo(q store.Querier, id string) (Answer, error) {
	p, err := approvals.Get(q, id)
	a := Answer{ID: p.ID, State: p.State, Votes: p.Votes, Reason: p.Reason, Summary: p.History(), ExpiresAt: p.ExpiresAt}
	if p.State == approvals.Done {
		a.State = approvals.Approved
	}
	return a, err
}
