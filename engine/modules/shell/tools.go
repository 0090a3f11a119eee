package shell

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store/health"
	"countersign/store/text"
)

const (
	toolsetName    = "shell"
	commandTool    = "shell"
	longestCommand = 16 << 10
	// longestScope keeps a grant readable on a card and in lists.
	longestScope = 120
)

// Toolsets implements [module.ToolProvider].
func (Module) Toolsets(h *module.Host, _ instance.Tables) []module.Toolset {
	set := tool.Set{Name: toolsetName, Description: "Run shell commands and approved scripts in a sandbox that holds your workspace.", Tools: []tool.Tool{
		{
			Name: commandTool, Description: "Run a command with sh in a sandbox, in your workspace. Only files there last, and nothing goes on running afterwards.",
			Schema: json.RawMessage(`{"type":"object","properties":{"command":{"type":"string"}` + networkProperty + `},"required":["command"]}`),
			Effect: tool.Write, Plan: module.WithHost(h, planCommand), Run: module.WithHost(h, runCommand),
		},
		{
			Name: "script_propose", Description: "Ask a person to approve a script, or a new version, so that script_run can run it. Without a #! line, sh runs it.",
			Schema: json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"},"content":{"type":"string"}` +
				networkProperty + secretsProperty + `},"required":["name","content"]}`),
			Effect: tool.Write, Consent: tool.AlwaysApprove, Plan: module.WithHost(h, planProposal), Run: module.WithHost(h, saveProposal),
		},
		{
			Name: "script_run", Description: "Run the approved version of a script in the sandbox.",
			Schema: json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"},` +
				`"args":{"type":"array","maxItems":64,"items":{"type":"string","maxLength":4096}}` + inputProperty + `},"required":["name"]}`),
			Effect: tool.Write, Consent: tool.Auto, Plan: module.WithHost(h, planScript), Run: module.WithHost(h, runScript),
		},
		{
			Name: "script_read", Description: "Read an approved script; without name, list them.",
			Schema: json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"}}}`),
			Effect: tool.Read, Consent: tool.Auto, Run: module.WithHost(h, readScripts),
		},
	}}
	schemaFor := func(id string, schema json.RawMessage) json.RawMessage {
		if a := h.Agents().Get(id); a != nil {
			return offerSecrets(offeredSchema(schema, a.Network.Sandbox), h.DB, id)
		}
		return schema
	}
	return []module.Toolset{{Set: set, RunsCode: true, CommandTool: commandTool, SchemaFor: schemaFor, Try: func(ctx context.Context, id string) []health.Result {
		settings := h.Settings()
		if a := settings.Get(id); a != nil {
			return []health.Result{checkSandbox(ctx, settings, a)}
		}
		return nil
	}}}
}

type arguments struct {
	Command, Name, Content, Input string
	Args, Secrets                 []string
	Network                       bool
}

// uniqueScope returns a scope that no other text has.
func uniqueScope(content string) string {
	if len(content) <= longestScope {
		return content
	}
	return fmt.Sprintf("%s (SHA-256 %x)", text.Shorten(content, longestScope), sha256.Sum256([]byte(content)))
}

func planCommand(ctx context.Context, call module.Call, args arguments) (tool.Plan, error) {
	switch {
	case strings.TrimSpace(args.Command) == "" || strings.ContainsRune(args.Command, 0):
		return tool.Plan{}, errors.New("the command is empty or has a NUL character; send one for sh")
	case len(args.Command) > longestCommand:
		return tool.Plan{}, fmt.Errorf("the command has %d bytes, and the limit is %d; shorten it, or write files with the file tools", len(args.Command), longestCommand)
	}
	j, err := jobFor(call)
	if err != nil {
		return tool.Plan{}, err
	}
	if err := j.askForNetwork(args.Network); err != nil {
		return tool.Plan{}, err
	}
	j.command = args.Command
	plan, err := j.plan(ctx, text.Line(args.Command, 200), uniqueScope(strconv.Quote(args.Command)))
	plan.Title, plan.Runs, plan.Shown = "Run a command in the sandbox, "+networkPhrase(j.reach), args.Command, []string{"command", "network"}
	return plan, err
}

func runCommand(ctx context.Context, call module.Call, args arguments) (tool.Result, error) {
	j, err := jobFor(call)
	if err != nil {
		return tool.Result{}, err
	}
	j.command, j.spec.Command = args.Command, []string{"/bin/sh", "-c", "--", args.Command}
	return j.run(ctx)
}
