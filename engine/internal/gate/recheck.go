package gate

import (
	"cmp"
	"errors"
	"fmt"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/engine/agent"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
)

// Recheck rebuilds an approved call, and checks once more all that may have changed since its
// card was sent. An error says why it must not run.
func (g *Gate) Recheck(q store.Querier, p approvals.Proposal) (*Call, error) {
	c := &Call{Plan: tool.Plan{Scope: p.ToolScope()}, Facts: p.Facts, Taint: p.Taint}
	findCaller := g.findAgent
	if p.Kind() == approvals.ManualCall {
		findCaller = g.findPerson
	}
	err := findCaller(q, c, p)
	if err != nil {
		return nil, err
	}
	if set, served := g.Tools().Serving(c.Agent.Tools, p.Tool); served {
		if err := set.Held(p.Tool); err != nil {
			return nil, err
		}
	}
	if c.Tool, err = g.Tools().Find(c.Agent.Tools, p.Tool); err != nil {
		return nil, fmt.Errorf("%s no longer has the tool %s", p.Agent, p.Tool)
	}
	c.Input = g.Input(c, audit.Agent(p.Agent, "", p.ID), p.Args)
	c.Input.Run, c.Input.Precondition, c.Input.Approved, c.Input.Taint = p.Run, p.Precondition, true, p.Taint
	if c.Files, err = filesOf(c); err != nil {
		return nil, err
	}
	if c.Files.Path != p.Facts.Path {
		return nil, fmt.Errorf("its path has changed since the card was sent, and no longer leads to %s", p.Facts.Path)
	}
	return c, g.checkVotes(q, c, p)
}

// findPerson gives a person's or a task's own call an agent that has only the toolsets which they may call directly.
func (g *Gate) findPerson(q store.Querier, c *Call, p approvals.Proposal) error {
	if why, err := workflow.Removed(q, p.Requester, ""); err != nil || why != "" {
		return cmp.Or(err, errors.New(why))
	}
	person, _, err := people.ByName(q, p.Requester)
	if err != nil {
		return err
	}
	c.Agent = &agent.Agent{ID: p.Agent}
	for _, set := range g.Tools().All() {
		// A task that no person has asked for is the operator's, who may call any runbook.
		byOperator := p.ByTask() && p.Requester == "" && set.Runbook != nil
		if byOperator || set.OpenTo(person, p.Tool) {
			c.Agent.Tools = append(c.Agent.Tools, set.Name)
		}
	}
	return nil
}

// findAgent gives a call its agent, conversation and run, if that work may go on.
func (g *Gate) findAgent(q store.Querier, c *Call, p approvals.Proposal) (err error) {
	switch c.Agent = g.Settings().Get(p.Agent); {
	case c.Agent == nil:
		return fmt.Errorf("the agent %s no longer exists", p.Agent)
	case c.Agent.Draft:
		return errors.New(c.Agent.Idle())
	}
	if failed, err := approvals.FailedIn(q, p.Run, p.ID); err != nil || failed != "" {
		return cmp.Or(err, fmt.Errorf("%s, which came before it, did not succeed", failed))
	}
	if c.Conversation, err = journal.ConversationOf(q, p.Run); err != nil {
		return err
	}
	if why, err := NotEntitled(q, c.Agent, c.Conversation, p.Task); err != nil || why != "" {
		return cmp.Or(err, errors.New(why))
	}
	if c.Conversation.ID != 0 {
		c.Run, err = journal.GetRun(q, p.Run)
	}
	return err
}

// NotEntitled says why the person behind some work may not have the agent do it, or returns "".
func NotEntitled(q store.Querier, a *agent.Agent, c journal.Conversation, task string) (string, error) {
	if !a.Serves(c.With.Person) {
		return c.With.Person + ", who asked for it, may no longer use " + a.ID, nil
	}
	return workflow.RequesterRemoved(q, c, task)
}

// checkVotes refuses a call whose approvals do not meet the rule that holds now.
func (g *Gate) checkVotes(q store.Querier, c *Call, p approvals.Proposal) error {
	now, err := g.ruleAtStart(q, c, p)
	if err != nil {
		return err
	}
	switch {
	case now.Rule == approvals.Deny:
		return fmt.Errorf("it is denied now, because %s", now.Why)
	case len(p.Votes) == 0 && now.Rule != approvals.Auto:
		return fmt.Errorf("it needs approval now, because %s", now.Why)
	case p.Facts.ReadOnly && !now.ReadOnly:
		return errors.New("it is no longer declared read-only; ask again")
	case now.Rule == approvals.ApproveTwo && p.Need < 2:
		return fmt.Errorf("it needs two approvers now, because %s", now.Why)
	}
	return p.CheckVotes(q, now.Panel)
}
