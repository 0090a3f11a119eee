package agents

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/internal/audited"
	"countersign/engine/internal/diff"
	"countersign/engine/internal/handoff"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/trial"
	"countersign/engine/module"
	"countersign/engine/modules/agents/agentadmin"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/store/vault"
	"countersign/taskboard"
)

func manager(h *module.Host) tool.Set {
	profiles, _ := json.Marshal(agentadmin.Profiles()) // strings always encode
	return tool.Set{Name: managerSet, Description: "Create, try, edit and activate agents.", Tools: []tool.Tool{
		{
			Name: "agent_create", Description: "Make a draft agent, which does no work until it is activated. identity tells it its job, and profile sets its tools.",
			Schema: toolbox.Schema(`"id":{"type":"string"},"identity":{"type":"string"},"description":{"type":"string"},"profile":{"enum":`+string(profiles)+`}`, "id", "identity"),
			Effect: tool.Write, Consent: tool.Auto, Plan: module.WithHost(h, planCreate), Run: writing(h, create),
		},
		{
			Name: "agent_trial", Description: "Check an agent's set-up, and give it a dry run in which nothing changes. You are woken with the report.",
			Schema: toolbox.Schema(`"id":{"type":"string"},"prompt":{"type":"string"}`, "id"),
			Effect: tool.Write, Consent: tool.Auto, Plan: module.WithHost(h, planTrial), Run: handoff.Changing(h, startTrial),
		},
		{
			Name: "agent_edit", Description: "Replace all of one of an agent's files. agent_inspect shows them.",
			Schema: toolbox.Schema(`"id":{"type":"string"},"file":{"type":"string","description":"Identity.md, Soul.md or agent.toml"},"content":{"type":"string"}`, "id", "file", "content"),
			Effect: tool.Write, Consent: tool.AlwaysApprove, Plan: module.WithHost(h, planEdit), Run: writing(h, edit),
		},
		{
			Name: agentadmin.ActivateTool, Description: "Ask for a draft to be put to work. Give it a trial first.", Schema: toolbox.Schema(`"id":{"type":"string"}`, "id"),
			Effect: tool.Write, Consent: tool.AlwaysApprove, Plan: module.WithHost(h, planActivate), Run: writing(h, activate),
		},
	}}
}

type arguments struct {
	agentadmin.NewAgent
	File, Content string
}

// A change is to an agent's folder. Its result is what the model is told once it is made.
type change struct {
	audited.Change
	result string
}

// writing makes a tool's Run of a function that prepares a change. The tool returns once
// the settings in force have the change, as the agent's next call will count on that.
func writing(h *module.Host, prepare func(context.Context, module.Call, arguments) (change, error)) func(context.Context, tool.Call) (tool.Result, error) {
	return module.WithHost(h, func(ctx context.Context, call module.Call, args arguments) (tool.Result, error) {
		by := audit.Agent(call.Agent, "", call.Run)
		if (approvals.Action{Agent: call.Agent}).Kind() == approvals.ManualCall {
			by = audit.System("activation")
		}
		var err error
		if args.ID, err = agentadmin.Pinned(call.Agents(), call.Precondition, args.ID); err != nil {
			return tool.Result{}, err
		}
		agentadmin.Writing.Lock()
		c, err := prepare(ctx, call, args)
		if err == nil {
			err = c.Commit(ctx, call.DB, by)
		}
		agentadmin.Writing.Unlock()
		if err != nil {
			return tool.Result{}, err
		}
		if err := call.Reload(ctx); err != nil {
			c.result += " That is written, but not in force yet: " + text.Line(err.Error(), 400)
		}
		return tool.Result{Text: c.result}, nil
	})
}

func planCreate(_ context.Context, call module.Call, args arguments) (tool.Plan, error) {
	_, err := draft(call, args)
	return tool.Plan{Summary: "Create the draft agent " + text.Line(args.ID, 60), Shown: []string{"id"}}, err
}

// draft returns the agent that a call would create. It refuses an id that a secret is bound to, as the new agent would
// get that secret.
func draft(call module.Call, args arguments) (*agent.Agent, error) {
	a, err := agentadmin.Draft(call.Agents(), args.NewAgent)
	if err != nil {
		return nil, err
	}
	secrets, err := vault.List(call.DB)
	if slices.ContainsFunc(secrets, func(s vault.Secret) bool { return slices.Contains(s.Agents, a.ID) }) {
		return nil, fmt.Errorf("a secret is bound to the id %s, so only the operator can make that agent; choose another", a.ID)
	}
	return a, err
}

func create(ctx context.Context, call module.Call, args arguments) (change, error) {
	a, err := draft(call, args)
	if err != nil {
		return change{}, err
	}
	if err := markDraft(ctx, call, a.ID); err != nil {
		return change{}, err
	}
	return change{agentadmin.Creating(a, args.Profile), a.ID + " is a draft. Give it a trial, and then ask for its activation."}, nil
}

// markDraft marks the draft if the run has read foreign text. Call it before the write, so that no crash leaves such
// text unmarked.
func markDraft(ctx context.Context, call module.Call, id string) error {
	return call.DB.Write(ctx, func(tx *store.Tx) error {
		source, err := call.TaintNow(tx)
		if err != nil {
			return err
		}
		return taint.Draft(id).Mark(tx, source)
	})
}

func planTrial(_ context.Context, call module.Call, args arguments) (tool.Plan, error) {
	_, err := call.Agents().Named(args.ID)
	return tool.Plan{Summary: "Give " + text.Line(args.ID, 60) + " a trial", Shown: []string{"id"}}, err
}

var errChanged = errors.New("nothing changed: the agent's files were changed after the card was sent; look at them, and ask again")

func planEdit(_ context.Context, call module.Call, args arguments) (tool.Plan, error) {
	registry := call.Agents()
	e, err := agentadmin.NewEdit(registry, args.ID, args.File, args.Content)
	if err != nil {
		return tool.Plan{}, err
	}
	plan := tool.Plan{
		Summary: "Change " + e.File + " of " + e.Before.ID, Notes: agentadmin.Widenings(call.Settings(), e.Before, e.After), Precondition: agentadmin.Pin(e.Before, editDigest(e)),
		Shown: []string{"id", "file", "content"},
		Diff:  diff.Masked(call.Scrubber.Scrub, e.File, e.File, e.Before.Files[e.File].Text, e.After.Files[e.File].Text),
	}
	if e.Before.ID == call.Agent {
		plan.Summary = "Change its own " + e.File
	}
	return plan, nil
}

// editDigest covers only the one file, so that cards for an agent's other files stay good.
func editDigest(e agentadmin.Edit) string {
	return agent.Files{e.File: e.Before.Files[e.File]}.Digest()
}

func edit(_ context.Context, call module.Call, args arguments) (change, error) {
	e, err := agentadmin.NewEdit(call.Agents(), args.ID, args.File, args.Content)
	if err == nil && !strings.HasPrefix(call.Precondition, editDigest(e)) {
		err = errChanged
	}
	if err != nil {
		return change{}, err
	}
	c, version, err := e.Change()
	return change{c, fmt.Sprintf("Changed. The earlier text is kept as version %d.", version)}, err
}

func planActivate(_ context.Context, call module.Call, args arguments) (tool.Plan, error) {
	a, plan, err := agentadmin.Activation(call.DB, call.Settings(), args.ID, call.DB.Secrets.Scrub)
	if err != nil {
		return plan, err
	}
	open, err := agentadmin.OpenActivations(call.DB, a)
	// The agent's own identical call gets no second card anyway: it waits for the same outcome.
	open = slices.DeleteFunc(open, func(p approvals.Proposal) bool { return p.Agent == call.Agent && bytes.Equal(p.Args, call.Args) })
	return plan, cmp.Or(err, agentadmin.RefuseSecond(open, a, plan.Precondition))
}

func activate(ctx context.Context, call module.Call, args arguments) (change, error) {
	a, _, err := agentadmin.Activation(call.DB, call.Settings(), args.ID, call.DB.Secrets.Scrub)
	if err == nil && !strings.HasPrefix(call.Precondition, a.Files.Digest()) {
		err = errChanged
	}
	if err == nil {
		// A person has read and approved all of its files, so they no longer count as foreign text.
		err = call.DB.Write(ctx, taint.Draft(a.ID).Drop)
	}
	if err != nil {
		return change{}, err
	}
	return change{agentadmin.Activating(a), a.ID + " is active."}, nil
}

// startTrial hands a trial down as a task, so that its report wakes the caller.
func startTrial(tx *store.Tx, c handoff.Caller, args struct{ ID, Prompt string }) (string, error) {
	a, err := c.Agents().Named(args.ID)
	if err == nil {
		err = a.CheckTrial(false)
	}
	if err != nil {
		return "", err
	}
	funds, err := taskboard.FundsOf(tx, c.Task.ID)
	if err != nil {
		return "", err
	}
	s := trial.Spec(a.ID, args.Prompt)
	if funds.Budget > 0 {
		s.BudgetNano = min(s.BudgetNano, funds.Left/2)
	}
	return c.HandDown(tx, s, taskboard.Origin{Trial: true})
}
