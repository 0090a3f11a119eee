package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/internal/agentadmin"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/workflow"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
)

// An allowed call has been approved, and may still run.
type allowed struct {
	agent *agent.Agent
	tool  *toolbox.Tool
	call  tool.Call
	files tool.Files
	// run is the one that staged it. It is zero for a person's own call.
	run journal.Run
}

// stillAllowed checks once more what may have changed since the card was sent.
func (x *executor) stillAllowed(q store.Querier, p approvals.Proposal) (found allowed, err error) {
	var origin journal.Conversation
	if p.IsManual() {
		found.agent, err = x.standIn(q, p)
	} else {
		found.agent, origin, err = x.proposer(q, p)
	}
	if err != nil {
		return found, err
	}
	if origin.ID != 0 {
		if found.run, err = journal.GetRun(q, p.Run); err != nil {
			return found, err
		}
	}
	if _, served := x.tools().Serving(found.agent.Tools, p.Tool); served {
		if err := x.parts.Servers.Held(p.Tool); err != nil {
			return found, err
		}
	}
	if found.tool, err = x.tools().Find(found.agent.Tools, p.Tool); err != nil {
		return found, fmt.Errorf("%s no longer has the tool %s", p.Agent, p.Tool)
	}
	found.call = x.callFor(found.agent, origin.Owner(), audit.Agent(p.Agent, "", p.ID), p.Args, p.Precondition)
	found.call.MayRedirect = x.redirectCheck(found.agent, found.tool, p.Facts)
	if found.files, err = filesOf(found.agent, found.tool, found.call); err != nil {
		return found, err
	}
	if found.files.Path != p.Facts.Path {
		return found, fmt.Errorf("its path has changed since the card was sent, and no longer leads to %s", p.Facts.Path)
	}
	return found, x.stillPermitted(q, p, found)
}

// standIn returns what stands for the agent in a person's own call.
func (x *executor) standIn(q store.Querier, p approvals.Proposal) (*agent.Agent, error) {
	if why, err := workflow.Removed(q, p.Requester, ""); err != nil || why != "" {
		return nil, cmp.Or(err, errors.New(why))
	}
	tools := x.parts.Agents().Runbooks.ToolsetsFor(p.Requester)
	if p.Tool == agentadmin.ActivateTool {
		tools = []string{agent.Manager}
	}
	return &agent.Agent{ID: p.Agent, Settings: agent.Settings{Tools: tools}}, nil
}

// proposer returns the agent that staged a call and its conversation, if the work may go on.
func (x *executor) proposer(q store.Querier, p approvals.Proposal) (a *agent.Agent, c journal.Conversation, err error) {
	switch a = x.parts.Agents().Get(p.Agent); {
	case a == nil:
		return a, c, fmt.Errorf("the agent %s no longer exists", p.Agent)
	case a.Draft:
		return a, c, errors.New(a.Idle())
	}
	if failed, err := approvals.FailedIn(q, p.Run, p.ID); err != nil || failed != "" {
		return a, c, cmp.Or(err, fmt.Errorf("%s, which came before it, did not succeed", failed))
	}
	if c, err = journal.ConversationOf(q, p.Run); err != nil {
		return a, c, err
	}
	if why, err := notEntitled(q, a, c, p.Task); err != nil || why != "" {
		return a, c, cmp.Or(err, errors.New(why))
	}
	return a, c, nil
}

// stillPermitted applies the policy and the skills' limits as they are now.
func (x *executor) stillPermitted(q store.Querier, p approvals.Proposal, found allowed) error {
	ruling, err := x.judge(q, found.agent, found.tool, tool.Plan{Scope: p.Scope}, p.Facts)
	if err != nil {
		return err
	}
	if ruling, err = applySkills(q, found.run, p.Tool, ruling); err != nil {
		return err
	}
	unnamed := func(v approvals.Vote) bool { return !slices.Contains(ruling.Approvers, v.Person) }
	switch {
	case ruling.Rule == approvals.Deny:
		return fmt.Errorf("it is denied now, because %s", ruling.Why)
	case len(p.Votes) == 0 && ruling.Rule != approvals.Auto:
		return fmt.Errorf("it needs approval now, because %s", ruling.Why)
	case ruling.Rule == approvals.ApproveTwo && p.Need < 2:
		return fmt.Errorf("it needs two approvers now, because %s", ruling.Why)
	case len(ruling.Approvers) > 0 && slices.ContainsFunc(p.Votes, unnamed):
		return fmt.Errorf("only %s may approve it now", strings.Join(ruling.Approvers, " or "))
	}
	return nil
}
