package gate

import (
	"context"
	"fmt"
	"strings"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/scrub"
	"countersign/taskboard"
)

// DecideTaskCall describes the call of a task that has [taskboard.Spec.Run] set, and says whether it needs
// people under the instance's policy. An error says why it must not run.
func (g *Gate) DecideTaskCall(ctx context.Context, q store.Querier, t taskboard.Task) (approvals.Request, approvals.Result, error) {
	c, err := g.prepareTaskCall(ctx, t)
	if err != nil {
		return approvals.Request{}, approvals.Result{}, err
	}
	result, err := g.policy(q, c)
	if err != nil {
		return approvals.Request{}, result, err
	}
	if result.Rule == approvals.Deny {
		return approvals.Request{}, result, refusal.Errorf("it is denied, because %s", result.Why)
	}
	if c.Taint != "" && (!result.ReadOnly || g.Settings().StrictTaint) {
		result = result.AfterForeignText("a value in it is foreign text")
	}
	if result, err = withIdenticalGrant(q, c, result, t.ID); err != nil {
		return approvals.Request{}, result, err
	}
	request := workflow.NewRequest(c.Action(), c.Plan)
	request.Facts, request.Taint, request.Requester, request.Task, request.Trigger = c.Facts, c.Taint, t.Requester, t.ID, t.Title
	request.About, err = workflow.About(q, t.ID)
	return request, result, err
}

func (g *Gate) prepareTaskCall(ctx context.Context, t taskboard.Task) (*Call, error) {
	set, err := toolbox.FindRunbook(g.Tools().All(), t.Run.Runbook)
	if err != nil {
		return nil, err
	}
	c := &Call{Agent: &agent.Agent{ID: callerOf(t), Settings: agent.Settings{Tools: []string{set.Name}}}, Taint: t.Run.Source}
	c.Facts.Owner = t.PrivateTo()
	if len(set.Tools) == 0 {
		return nil, fmt.Errorf("the runbook %s has no tool", t.Run.Runbook)
	}
	if c.Tool, err = g.Tools().Find(c.Agent.Tools, set.Tools[0].Name); err != nil {
		return nil, err
	}
	for name, value := range t.Run.Values {
		if strings.Contains(value, scrub.Mask) { // a task is stored with its secrets masked
			return nil, refusal.Errorf("the value of %s holds a secret; a runbook's program should read secrets itself", name)
		}
	}
	args, err := set.Runbook.Args(t.Run.Values)
	if err != nil {
		return nil, err
	}
	if args, err = approvals.Canonical(args); err != nil {
		return nil, err
	}
	c.Input = g.Input(c, audit.System("task:"+t.ID), args)
	return c, c.plan(ctx)
}

// callerOf returns whose grants count for a task's call.
func callerOf(t taskboard.Task) string {
	if t.Event != nil {
		return approvals.WebhookAgent(t.Event.Webhook)
	}
	return approvals.TaskAgent(t.Root)
}
