// Package gate is the one way from a call to a tool.
//
// A model's call passes [Gate.Prepare] and [Gate.Decide], and an approved one passes [Gate.Recheck].
// Either then runs through [Begin], [Gate.Invoke] and [Gate.Trace]. The gate decides and runs; its
// callers store the call, and put it to people. A module cannot add a check.
package gate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/instance"
	"countersign/engine/internal/history"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/toolbox"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/store/vault"
)

// A Gate guards the tools of one home. The functions return the current value each time.
type Gate struct {
	DB       *store.DB
	Vault    *vault.Vault
	Settings func() *instance.Settings
	Tools    func() *toolbox.Box
}

// A Call is a tool call on its way through the gate.
type Call struct {
	Agent *agent.Agent
	// Run and Conversation are zero for a person's own call.
	Run          journal.Run
	Conversation journal.Conversation

	// The gate fills in the rest. Tool stays nil if the agent has no such tool.
	Tool  *toolbox.Tool
	Input tool.Call
	Plan  tool.Plan
	Files tool.Files
	Facts approvals.Facts
	// Taint is the source of the foreign text that the run has read, if any.
	Taint string
	// repeats is the grant for the identical call that lets it start, if any.
	repeats string
}

// Outward reports whether the call reaches beyond Countersign.
func (c *Call) Outward() bool { return c.Tool.Effect == tool.Outward || c.Plan.Outward }

// OnlyReads reports whether the call changes nothing, by its nature or by the operator's word.
// The latter is known once the call has passed [Gate.Decide] or [Gate.Recheck].
func (c *Call) OnlyReads() bool { return c.Tool.Effect == tool.Read || c.Facts.ReadOnly }

// Action returns the call in the form in which a proposal freezes it.
func (c *Call) Action() approvals.Action {
	return approvals.Action{Agent: c.Agent.ID, Tool: c.Tool.Name, Args: c.Input.Args, Precondition: c.Plan.Precondition}
}

// ErrCanary is the refusal of a call that carries a decoy credential.
var ErrCanary = errors.New("this call carries a credential that is not yours to use, so it was stopped")

// Denial returns the error that tells a model why its call is denied.
func Denial(r approvals.Result) error {
	return tool.Boundary("denied, because %s; do not try to get around that", r.Why)
}

// Prepare finds the tool that a model has asked for, checks the arguments, and has the tool
// describe the call. An error refuses the call, and is shown to the model.
func (g *Gate) Prepare(ctx context.Context, c *Call, asked model.Call) (err error) {
	if c.Tool, err = g.find(ctx, c.Agent, asked.Name); err != nil {
		return err
	}
	if err := g.checkCanary(c, asked); err != nil {
		return err
	}
	if asked.Malformed != "" {
		return errors.New("the arguments are not one valid JSON object; send the call again")
	}
	args, err := c.Tool.Check(asked.Arguments)
	if err != nil {
		return err
	}
	c.Input = g.Input(c, audit.Agent(c.Agent.ID, c.Conversation.With.Channel, c.Run.ID), args)
	if c.Files, err = filesOf(c); err != nil {
		return err
	}
	c.Facts = approvals.Facts{Path: c.Files.Path, Owner: c.Conversation.Owner()}
	// A denied call is not even planned, because the plan's errors would reveal what is in the workspace.
	if r, err := g.policy(g.DB, c); err != nil || r.Rule == approvals.Deny && c.Tool.Effect != tool.Outward {
		c.Files.Reads = ""
		return cmp.Or(err, Denial(r))
	}
	if err := c.plan(ctx); err != nil || !c.Plan.Outward && c.Plan.Sends == nil {
		return err
	}
	return g.checkCanary(c, asked)
}

// find returns one of the agent's tools. If a server supplies it, that is asked first.
func (g *Gate) find(ctx context.Context, a *agent.Agent, name string) (*toolbox.Tool, error) {
	if set, served := g.Tools().Serving(a.Tools, name); served {
		if err := set.Connect(ctx); err != nil {
			return nil, err
		}
		if err := set.Held(name); err != nil {
			return nil, err
		}
	}
	return g.Tools().Find(a.Tools, name)
}

// checkCanary stops an outward call that carries a decoy, before anything else looks at it.
func (g *Gate) checkCanary(c *Call, asked model.Call) error {
	if !c.Outward() {
		return nil
	}
	found, err := guard.HasCanary(g.DB, history.SameForm(asked.Arguments)+asked.Malformed+string(c.sends()))
	if found {
		return ErrCanary
	}
	return err
}

// sends returns [tool.Plan.Sends] in the form of arguments, or nil.
func (c *Call) sends() json.RawMessage {
	if c.Plan.Sends == nil {
		return nil
	}
	encoded, _ := json.Marshal(c.Plan.Sends) // strings always encode
	return encoded
}

// Input returns what the tool is given. The actor is whom the audit names if the tool uses a secret.
func (g *Gate) Input(c *Call, by audit.Actor, args []byte) tool.Call {
	a := c.Agent
	return tool.Call{
		Agent: a.ID, Run: c.Run.ID, Args: args,
		Workspace: a.Workspace(), Trash: a.Trash(), Private: a.Private(c.Conversation.Owner()), AllowHosts: a.AllowHosts,
		Scrubber: g.DB.Secrets, Secrets: agentSecrets{db: g.DB, vault: g.Vault, agent: a.ID, by: by},
	}
}

// filesOf returns what a call does in the workspace, and refuses a workspace that must not be used.
func filesOf(c *Call) (files tool.Files, err error) {
	if c.Tool.Files != nil && c.Tool.Effect == tool.Outward {
		// Most calls of such a tool, such as a fetch that saves nothing, do not come near the workspace.
		if err := store.CatchPanic(func() error { files = c.Tool.Files(c.Input); return nil }); err != nil || files == (tool.Files{}) {
			return files, err
		}
	}
	if c.Tool.Files != nil || c.Tool.Set.RunsCode {
		if err := c.Agent.CheckWorkspace(); err != nil {
			return files, err
		}
	}
	if c.Tool.Files == nil {
		return files, nil
	}
	err = store.CatchPanic(func() error {
		files = c.Tool.Files(c.Input)
		// Even a call that reads no file may quote the target of a link that foreign code has left.
		files.Reads = cmp.Or(files.Reads, taint.Symlinks)
		return nil
	})
	return files, err
}

func (c *Call) plan(ctx context.Context) (err error) {
	if c.Tool.Plan != nil {
		err = store.CatchPanic(func() (err error) {
			c.Plan, err = c.Tool.Plan(ctx, c.Input)
			return err
		})
	}
	if err == nil && len(c.Plan.Picture) > 0 {
		_, err = relay.CheckPicture(c.Plan.Picture)
	}
	c.Plan.Summary = cmp.Or(c.Plan.Summary, "Call "+c.Tool.Name+" with "+text.Line(string(c.Input.Args), 200))
	c.Input.Precondition, c.Facts.Network = c.Plan.Precondition, c.Tool.Set.RunsCode && c.Plan.Outward
	c.Facts.Method, c.Facts.Host, c.Facts.WebRead = c.Plan.Method, c.Plan.Host, c.Plan.Searches || c.Plan.Fetches != ""
	c.Facts.Private = c.Plan.Private
	return err
}
