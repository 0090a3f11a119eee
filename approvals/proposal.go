package approvals

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
)

// A State is where a proposal stands.
type State string

// The states of a proposal.
const (
	Pending   State = "pending"
	Approved  State = "approved"
	Running   State = "running"
	Done      State = "done"
	Failed    State = "failed"
	Unknown   State = "unknown"
	Rejected  State = "rejected"
	Expired   State = "expired"
	Withdrawn State = "withdrawn"
)

// An Action is what runs if a proposal is approved.
type Action struct {
	// Agent is an agent's id, the result of [ManualAgent], [TaskAgent] or [WebhookAgent], or empty for a question.
	Agent string `json:"agent"`
	Tool  string `json:"tool"`
	// Args are in the form that [Canonical] gives.
	Args json.RawMessage `json:"args"`
	// Precondition is the state of the world that the card describes.
	Precondition string `json:"-"`
}

// A Kind says who asks for an action, and so what its approval leads to.
type Kind int

// The kinds of action.
const (
	// AgentCall is a tool call that an agent makes.
	AgentCall Kind = iota
	// ManualCall is a tool call that a person or a task makes without an agent.
	ManualCall
	// Question comes from a script or from Countersign itself. Approving it runs no tool.
	Question
)

// Kind returns the action's kind, which is encoded in Agent.
func (a Action) Kind() Kind {
	switch {
	case a.Agent == "":
		return Question
	case strings.HasPrefix(a.Agent, manualPrefix), a.ByTask():
		return ManualCall
	}
	return AgentCall
}

// A Request is a call with all that a person needs to decide on it.
type Request struct {
	Action
	Summary string `json:"summary"`
	Diff    string `json:"diff,omitempty"`
	// Notes are sentences that the program adds for whoever decides.
	Notes   []string `json:"notes,omitempty"`
	Wording Wording  `json:"-"`
	// Picture goes with the cards. A [Proposal] is read without it, and [relay.ReadPicture] returns it.
	Picture []byte `json:"-"`
	Background
	// Requester is the person for whom the agent works, if any.
	Requester string `json:"requester"`
	// AlsoAsked are the others who have asked for the call: by starting its task, or by asking for the identical call.
	AlsoAsked []string `json:"also_asked,omitempty"`
	Task      string   `json:"task"`
	// Trigger is the task's title, or the start of the message that was being answered.
	Trigger string `json:"occasion"`
	Run     string `json:"run"`
	Facts   Facts  `json:"-"`
	// Taint is the source of the foreign text that the run had read, if any.
	Taint string `json:"taint,omitempty"`
	// Deadline, if set, is when it expires, whether or not anyone has seen it.
	Deadline time.Time `json:"-"`
}

// A Proposal is a staged call.
type Proposal struct {
	ID    string `json:"id"`
	State State  `json:"state"`
	Request
	Digest string `json:"digest"`
	Why    string `json:"why"`
	Need   int    `json:"approvals_needed"`
	Panel
	// Grantable means that "Always allow" is offered. It covers the calls with that Scope.
	Grantable bool      `json:"-"`
	Scope     string    `json:"scope,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
	DecidedAt time.Time `json:"decided_at,omitzero"`
	Votes     []Vote    `json:"votes"`
	// Reason is why it was rejected or withdrawn, and Outcome why it failed or is unknown.
	Reason  string `json:"reason,omitempty"`
	Outcome string `json:"outcome,omitempty"`
	// Opinion is the security agent's, labelled as a model's.
	Opinion string `json:"opinion,omitempty"`
	// Granted is the grant that came with its approval, if any.
	Granted string `json:"grant,omitempty"`
	// GrantedFor is that grant's term in words, such as "for 1h". It is empty for one that lasts.
	GrantedFor string `json:"-"`

	// WaitsFor is a call that its run made before it, and that must succeed first.
	WaitsFor string `json:"waits_for,omitempty"`
	// Dismissed says who has looked into a failed or unknown outcome, and what they found.
	Dismissed string `json:"dismissed,omitempty"`
	// Steps are set once a runbook of steps has started.
	Steps Steps `json:"steps,omitempty"`

	lifetimeMillis int64
	escalateAt     time.Time
	// firmDeadline means that the expiry is not extended for a card that arrives late.
	firmDeadline bool
}

// A Vote is one person's answer.
type Vote struct {
	// Person is empty for the operator.
	Person   string `json:"person"`
	Channel  string `json:"channel"`
	Approves bool   `json:"approves"`
}

const selectProposals = `SELECT id, state, steps, agent, tool, CAST(args AS BLOB), precondition, summary, diff, scope, requester, task,
	occasion, run, digest, why, need, grantable, created_at, expires_at, decided_at, reason, outcome, granted, granted_for, lifetime_ms, firm,
	facts, approvers, also_approvers, not_requester, also_asked, taint, escalate_at, notes, opinion, dismissed, wording, background, ` + earlierOpen + `,
	(SELECT json_group_array(json_object('person', person, 'channel', channel, 'approves', json(iif(approves, 'true', 'false')))
		ORDER BY votes.rowid) FROM votes WHERE proposal = proposals.id)
	FROM proposals `

func (p *Proposal) fields() []any {
	return []any{
		&p.ID, &p.State, store.JSON(&p.Steps), &p.Agent, &p.Tool, (*[]byte)(&p.Args), &p.Precondition, &p.Summary, &p.Diff, &p.Scope, &p.Requester, &p.Task,
		&p.Trigger, &p.Run, &p.Digest, &p.Why, &p.Need, &p.Grantable, &p.CreatedAt, &p.ExpiresAt, &p.DecidedAt, &p.Reason,
		&p.Outcome, &p.Granted, &p.GrantedFor, &p.lifetimeMillis, &p.firmDeadline,
		store.JSON(&p.Facts), store.JSON(&p.Approvers), store.JSON(&p.AlsoApprovers), &p.NotRequester, store.JSON(&p.AlsoAsked),
		&p.Taint, &p.escalateAt, store.JSON(&p.Notes), &p.Opinion,
		&p.Dismissed, store.JSON(&p.Wording), store.JSON(&p.Background), &p.WaitsFor, store.JSON(&p.Votes),
	}
}

// Get returns a proposal. An unknown id is a [refusal.Error].
func Get(q store.Querier, id string) (Proposal, error) {
	p, found, err := store.Maybe(q, (*Proposal).fields, selectProposals+`WHERE id = ?`, "p"+strings.TrimPrefix(strings.ToLower(id), "p"))
	if err == nil && !found {
		err = refusal.Errorf("there is no proposal %q; `countersign approvals list --all` shows the ids", text.Line(id, 40))
	}
	return p, err
}

// Canonical returns a JSON value in the one form that is checked, shown and run: keys
// sorted and given once, no spacing, numbers as written.
func Canonical(args []byte) (json.RawMessage, error) {
	decoder := json.NewDecoder(bytes.NewReader(args))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}

func (a Action) digest() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", a.Agent, a.Tool, a.Args, a.Precondition))
	return hex.EncodeToString(sum[:])
}

// These mark a task's own call in Action.Agent. No agent's id can start with them.
const (
	taskPrefix    = "task "
	webhookPrefix = "webhook "
)

// TaskAgent returns the Action.Agent of the calls that a task, or each run of a recurring one, makes without an agent.
func TaskAgent(id string) string { return taskPrefix + id }

// WebhookAgent is [TaskAgent] for the tasks of a webhook, which share their grants.
func WebhookAgent(name string) string { return webhookPrefix + name }

// ByTask reports whether a task has made the call, without an agent.
func (a Action) ByTask() bool {
	return strings.HasPrefix(a.Agent, taskPrefix) || strings.HasPrefix(a.Agent, webhookPrefix)
}
