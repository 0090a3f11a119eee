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
	"countersign/engine/internal/workflow"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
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

// Work is a task that someone hands over.
type Work struct {
	Task  taskboard.Spec
	Files []channel.Attachment
	// Token names the API token that a task came through. Its text then counts as foreign.
	Token string
	// Trial makes the task a dry run of its agent.
	Trial bool
}

// Submitted is what became of some work.
type Submitted struct {
	Task taskboard.Task
}

// Submit is the one way in which chat, the CLI, the admin page and the API hand a task over.
// The caller has checked that the person may use the agent, with [agent.Registry.For].
func (c *Control) Submit(tx *store.Tx, by Actor, w Work) (s Submitted, err error) {
	origin, source := taskboard.Origin{Requester: by.Person.Name, Files: w.Files, Token: w.Token, Trial: w.Trial}, ""
	if w.Task.ReportTo.Person != by.Person.Name || w.Task.ReportTo.Channel != by.chatChannel() {
		origin.Channel = by.chatChannel()
	}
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
