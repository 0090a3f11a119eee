// Package agents has the toolsets with which agents hire, inspect and guard other agents.
//
// An agent can make a draft, which does no work. Every other change to what defines an
// agent is a proposal, and no policy or grant makes it automatic.
package agents

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/internal/agentadmin"
	"countersign/engine/internal/audited"
	"countersign/engine/internal/diff"
	"countersign/engine/internal/scene"
	"countersign/engine/internal/tools/tasks"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/store/vault"
)

// Sets returns the toolsets "agents", "inspector" and "security".
func Sets() []tool.Set {
	profiles, _ := json.Marshal(agentadmin.Profiles()) // strings always encode
	return []tool.Set{{Name: agent.Manager, Description: "Create, try, edit and activate agents.", Tools: []tool.Tool{
		{
			Name: "agent_create", Description: "Make a draft agent, which does no work until it is activated. identity tells it its job, and profile sets its tools.",
			Schema: tasks.Schema(`"id":{"type":"string"},"identity":{"type":"string"},"description":{"type":"string"},"profile":{"enum":`+string(profiles)+`}`, "id", "identity"),
			Effect: tool.Write, Consent: tool.Auto, Plan: tool.WithArgs(planCreate), Run: writing(create),
		},
		{
			Name: "agent_trial", Description: "Check an agent's set-up, and give it a dry run in which nothing changes. You are woken with the report.",
			Schema: tasks.Schema(`"id":{"type":"string"},"prompt":{"type":"string"}`, "id"),
			Effect: tool.Write, Consent: tool.Auto, Plan: tool.WithArgs(planTrial), Run: tasks.StartTrial(),
		},
		{
			Name: "agent_edit", Description: "Replace all of one of an agent's files. agent_inspect shows them.",
			Schema: tasks.Schema(`"id":{"type":"string"},"file":{"type":"string","description":"Identity.md, Soul.md or agent.toml"},"content":{"type":"string"}`, "id", "file", "content"),
			Effect: tool.Write, Consent: tool.AlwaysApprove, Plan: tool.WithArgs(planEdit), Run: writing(edit),
		},
		{
			Name: agentadmin.ActivateTool, Description: "Ask for a draft to be put to work. Give it a trial first.", Schema: tasks.Schema(`"id":{"type":"string"}`, "id"),
			Effect: tool.Write, Consent: tool.AlwaysApprove, Plan: tool.WithArgs(planActivate), Run: writing(activate),
		},
	}}, inspector(), security()}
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
func writing(prepare func(context.Context, tool.Call, arguments) (change, error)) func(context.Context, tool.Call) (tool.Result, error) {
	return tool.WithArgs(func(ctx context.Context, call tool.Call, args arguments) (tool.Result, error) {
		here := scene.In(ctx)
		by := audit.Agent(call.Agent, "", here.Run)
		if (approvals.Action{Agent: call.Agent}).IsManual() {
			by = audit.System("activation")
		}
		var err error
		if args.ID, err = agentadmin.Pinned(here.Flow.Agents(), call.Precondition, args.ID); err != nil {
			return tool.Result{}, err
		}
		agentadmin.Writing.Lock()
		c, err := prepare(ctx, call, args)
		if err == nil {
			err = c.Commit(ctx, here.DB, by)
		}
		agentadmin.Writing.Unlock()
		if err != nil {
			return tool.Result{}, err
		}
		if err := here.Reload(ctx); err != nil {
			c.result += " That is written, but not in force yet: " + text.Line(err.Error(), 400)
		}
		return tool.Result{Text: c.result}, nil
	})
}

func planCreate(ctx context.Context, _ tool.Call, args arguments) (tool.Plan, error) {
	_, err := draft(scene.In(ctx), args)
	return tool.Plan{Summary: "Create the draft agent " + text.Line(args.ID, 60)}, err
}

// draft refuses an id to which the operator has bound a secret, for an agent that is yet to come.
func draft(here scene.Scene, args arguments) (*agent.Agent, error) {
	a, err := agentadmin.Draft(here.Flow.Agents(), args.NewAgent)
	if err != nil {
		return nil, err
	}
	secrets, err := vault.List(here.DB)
	if slices.ContainsFunc(secrets, func(s vault.Secret) bool { return slices.Contains(s.Agents, a.ID) }) {
		return nil, fmt.Errorf("a secret is bound to the id %s, so only the operator can make that agent; choose another", a.ID)
	}
	return a, err
}

func create(ctx context.Context, _ tool.Call, args arguments) (change, error) {
	here := scene.In(ctx)
	a, err := draft(here, args)
	if err != nil {
		return change{}, err
	}
	if err := markDraft(ctx, a.ID); err != nil {
		return change{}, err
	}
	return change{agentadmin.Creating(a, args.Profile), a.ID + " is a draft. Give it a trial, and then ask for its activation."}, nil
}

// markDraft comes before a write, so that no crash leaves foreign text unmarked.
func markDraft(ctx context.Context, id string) error {
	here := scene.In(ctx)
	return here.DB.Write(ctx, func(tx *store.Tx) error {
		source, err := here.TaintNow(tx)
		return errors.Join(err, agentadmin.Carrier(id).Mark(tx, source))
	})
}

func planTrial(ctx context.Context, _ tool.Call, args arguments) (tool.Plan, error) {
	_, err := scene.In(ctx).Flow.Agents().Named(args.ID)
	return tool.Plan{Summary: "Give " + text.Line(args.ID, 60) + " a trial"}, err
}

var errChanged = errors.New("nothing changed: the agent's files were changed after the card was sent; look at them, and ask again")

func planEdit(ctx context.Context, call tool.Call, args arguments) (tool.Plan, error) {
	registry := scene.In(ctx).Flow.Agents()
	e, err := agentadmin.NewEdit(registry, args.ID, args.File, args.Content)
	if err != nil {
		return tool.Plan{}, err
	}
	plan := tool.Plan{
		Summary: "Change " + e.File + " of " + e.Before.ID, Notes: agentadmin.Widenings(registry, e.Before, e.After), Precondition: agentadmin.Pin(e.Before, editDigest(e)),
		Diff: diff.Masked(call.Scrubber.Scrub, e.File, e.File, e.Before.Files[e.File].Text, e.After.Files[e.File].Text),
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

func edit(ctx context.Context, call tool.Call, args arguments) (change, error) {
	e, err := agentadmin.NewEdit(scene.In(ctx).Flow.Agents(), args.ID, args.File, args.Content)
	if err == nil && !strings.HasPrefix(call.Precondition, editDigest(e)) {
		err = errChanged
	}
	if err != nil {
		return change{}, err
	}
	c, version, err := e.Change()
	return change{c, fmt.Sprintf("Changed. The earlier text is kept as version %d.", version)}, err
}

func planActivate(ctx context.Context, _ tool.Call, args arguments) (tool.Plan, error) {
	here := scene.In(ctx)
	_, plan, err := agentadmin.Activation(here.DB, here.Flow.Agents(), args.ID, here.DB.Secrets.Scrub)
	return plan, err
}

func activate(ctx context.Context, call tool.Call, args arguments) (change, error) {
	here := scene.In(ctx)
	a, _, err := agentadmin.Activation(here.DB, here.Flow.Agents(), args.ID, here.DB.Secrets.Scrub)
	if err == nil && !strings.HasPrefix(call.Precondition, a.Files.Digest()) {
		err = errChanged
	}
	if err == nil {
		// A person has been shown all of its files, and has made them their own.
		err = here.DB.Write(ctx, agentadmin.Carrier(a.ID).Drop)
	}
	if err != nil {
		return change{}, err
	}
	return change{agentadmin.Activating(a), a.ID + " is active."}, nil
}
