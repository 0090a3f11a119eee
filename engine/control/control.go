// Package control is what a person can do. Chat commands, the admin page and the CLI all
// call it, so there is one set of rules and one audit trail.
//
// Each change is made in the caller's transaction and needs no running service. What
// cannot be done is a [refusal.Error], after which the caller must roll back.
//
// This package is not part of the promised API and may change.
package control

import (
	"cmp"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/workflow"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

// A Control acts on one home.
type Control struct {
	Workflow *workflow.Workflow
}

// Agents returns the agents as they are now.
func (c *Control) Agents() *agent.Registry { return c.Workflow.Agents() }

// An Actor is whoever is acting.
type Actor struct {
	// Person is zero for the operator, who has an approver's rights.
	Person people.Person
	Audit  audit.Actor
}

// Name returns what a message calls the actor.
func (a Actor) Name() string { return cmp.Or(a.Person.Name, "the operator") }

// IsApprover reports whether the actor has an approver's rights.
func (a Actor) IsApprover() bool { return a.Person.Name == "" || a.Person.Role == people.Approver }

// MustBeApprover refuses anyone else. Its argument completes "only an approver can".
func (a Actor) MustBeApprover(to string) error {
	if a.IsApprover() {
		return nil
	}
	return refusal.Errorf("only an approver can %s; ask one to", to)
}

const (
	// maxQueuedMessages is per conversation.
	maxQueuedMessages = 500
	triggerLength     = 100
)

// Work is what someone hands over: a task, or a message in a chat.
type Work struct {
	// Task is used unless Message is set.
	Task    taskboard.Spec
	Message *Message
	Files   []channel.Attachment
	// Token names the API token that a task came through. Its text then counts as foreign.
	Token string
	// Trial makes the task a dry run of its agent.
	Trial bool
}

// A Message goes to an agent's conversation in a chat, and is answered there.
type Message struct {
	Agent string
	relay.Incoming
}

// Submitted is what became of some work.
type Submitted struct {
	// Task is zero for a message.
	Task taskboard.Task
	// Ahead counts the messages that wait before this one.
	Ahead int
}

// Submit is the one way in which chat, the CLI, the admin page and the API hand work over.
// The caller has checked that the person may use the agent, with [agent.Registry.For].
func (c *Control) Submit(tx *store.Tx, by Actor, w Work) (s Submitted, err error) {
	if w.Message != nil {
		s.Ahead, err = queue(tx, *w.Message, w.Files)
		return s, err
	}
	origin, source := taskboard.Origin{Requester: by.Person.Name, Files: w.Files, Token: w.Token, Trial: w.Trial}, ""
	if w.Token != "" {
		source = "the API token " + w.Token
	}
	// A task that reports to a person's own chat is worked on in that chat's conversation.
	if to := w.Task.ReportTo; !w.Trial && (w.Token != "" || to.Channel == "" || to.Person == "") {
		origin.ConversationKey = taskboard.OwnConversationKey
	}
	s.Task, err = c.Workflow.Delegate(tx, by.Audit, taskboard.Task{Spec: w.Task, Origin: origin}, source)
	return s, err
}

func queue(tx *store.Tx, m Message, files []channel.Attachment) (ahead int, err error) {
	conversation, err := journal.Open(tx, m.Agent, m.Address(), "")
	if err != nil {
		return 0, err
	}
	if ahead, err = journal.CountQueued(tx, conversation.ID); err != nil {
		return 0, err
	}
	if ahead >= maxQueuedMessages {
		return 0, refusal.Errorf("%s has %d of your messages waiting, so this one was not taken; send it again later, or use stop", m.Agent, ahead)
	}
	in := journal.Input{Conversation: conversation.ID, Text: m.Text, Trigger: text.Line(m.Text, triggerLength), Files: files, CreatedAt: m.SentAt}
	if m.Forwarded {
		// The trigger is repeated to the model outside any frame, so it must not quote the text.
		in.Source, in.Trigger = taint.Forwarded, taint.Forwarded
		in.Text = "The person forwarded this, which someone else wrote:\n" + taint.Frame(taint.Forwarded, m.Text)
	} else if err := taint.Remember(tx, conversation.ID, m.Text, true); err != nil {
		return 0, err
	}
	if !m.More {
		tx.Wake(workflow.Topic)
	}
	return ahead, journal.Queue(tx, in)
}

// StageManual takes a tool call that a person makes without an agent, under the instance's policy.
// The outcome goes to the address. It reports whether the identical call was open already.
func (c *Control) StageManual(tx *store.Tx, by Actor, at relay.Address, name string, args []byte, plan tool.Plan) (p approvals.Proposal, joined bool, err error) {
	caller := &agent.Agent{ID: approvals.ManualAgent(by.Person.Name)}
	result, err := c.Workflow.Settings().EvaluateDirect(tx, caller, name, plan)
	if err != nil {
		return p, false, err
	}
	if result.Rule == approvals.Deny {
		return p, false, refusal.Errorf("it is denied, because %s", result.Why)
	}
	request := workflow.NewRequest(approvals.Action{Agent: caller.ID, Tool: name, Args: args, Precondition: plan.Precondition}, plan)
	request.Requester = by.Person.Name
	return c.Workflow.StageManual(tx, by.Audit, at, request, result)
}
