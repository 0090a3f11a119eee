package shell

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"countersign/approvals"
	"countersign/engine/instance"
	"countersign/engine/internal/diff"
	"countersign/engine/internal/sandbox"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/refusal"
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
			Schema: json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"},"content":{"type":"string"}` + networkProperty + `},"required":["name","content"]}`),
			Effect: tool.Write, Consent: tool.AlwaysApprove, Plan: module.WithHost(h, planProposal), Run: module.WithHost(h, saveProposal),
		},
		{
			Name: "script_run", Description: "Run the approved version of a script in the sandbox.",
			Schema: json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"},` +
				`"args":{"type":"array","maxItems":64,"items":{"type":"string","maxLength":4096}}},"required":["name"]}`),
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
			return offeredSchema(schema, a.Network.Sandbox)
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
	Command, Name, Content string
	Args                   []string
	Network                bool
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

// approvedVersion is like [getScript], but returns the zero Script if there is none.
func approvedVersion(q store.Querier, agent, name string) (Script, error) {
	s, err := getScript(q, agent, name)
	if refusal.Is(err) {
		return s, nil
	}
	return s, err
}

// scriptPath is where a script lies in the sandbox.
func scriptPath(s Script) string { return "/script/" + s.Name }

func planProposal(ctx context.Context, call module.Call, args arguments) (tool.Plan, error) {
	j, err := jobFor(call)
	if err != nil {
		return tool.Plan{}, err
	}
	if err := j.askForNetwork(args.Network); err != nil {
		return tool.Plan{}, err
	}
	s := newScript(call.Agent, args.Name, args.Content)
	before, err := approvedVersion(j.DB, call.Agent, s.Name)
	if err = cmp.Or(err, s.check(j.DB), sandbox.Probe(ctx, j.networked())); err != nil {
		return tool.Plan{}, err
	}
	j.script = s
	report, err := j.scan(ctx)
	if err != nil {
		return tool.Plan{}, err
	}
	if !before.Void && before.Hash == s.Hash && storedNetwork(before.reach()) == storedNetwork(j.reach) && before.FilesDigest == report.Digest {
		return tool.Plan{}, errors.New("this very version is approved already; run it with script_run")
	}
	from := "/dev/null"
	if before.Name != "" {
		from = s.Name + " " + before.Version()
	}
	listing, notes := describe(report, call.Scrubber.Scrub)
	change, err := diff.Whole(call.Scrubber.Scrub, from, s.Name+" "+s.Version(), before.Content, s.Content)
	if err != nil {
		return tool.Plan{}, err
	}
	shown := []string{"name", "network"}
	if change != "" {
		shown = append(shown, "content")
	}
	return tool.Plan{
		Summary:      fmt.Sprintf("Let the script %s run %s, in the version with SHA-256 %s", s.Name, networkPhrase(j.reach), s.Hash),
		Diff:         change + listing,
		Title:        fmt.Sprintf("Let the script %s run %s, in version %s", s.Name, networkPhrase(j.reach), s.Version()),
		Shown:        shown,
		Notes:        slices.Concat(networkNotes(j.reach), notes, []string{"Its SHA-256 is " + s.Hash + "."}),
		Precondition: binding{script: before.Hash, files: report.Digest, network: j.reach}.String(),
	}, nil
}

func saveProposal(ctx context.Context, call module.Call, args arguments) (tool.Result, error) {
	s := newScript(call.Agent, args.Name, args.Content)
	text := fmt.Sprintf("Version %s of %s is approved. Run it with script_run.", s.Version(), s.Name)
	return tool.Result{Text: text}, call.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		before, err := approvedVersion(tx, s.Agent, s.Name)
		if err != nil {
			return err
		}
		shown := parseBinding(call.Precondition)
		if shown.script != before.Hash {
			return errors.New("nothing changed: the card showed a change to a version that is no longer the approved one; read the script, and propose again")
		}
		s.Network, s.Hosts = shown.network.Any(), strings.Join(shown.network.Hosts, ",")
		s.FilesDigest, s.Source = shown.files, call.Taint
		s.Proposal, _, err = approvals.OpenFor(tx, approvals.Action{Agent: s.Agent, Tool: "script_propose", Args: call.Args, Precondition: call.Precondition})
		if err != nil {
			return err
		}
		if !call.Approved {
			return errors.New("nothing changed: only a person can approve a script")
		}
		return saveScript(tx, audit.Agent(s.Agent, "", call.Run), s)
	})
}

func scriptJob(call module.Call, args arguments) (*job, error) {
	j, err := jobFor(call)
	if err != nil {
		return nil, err
	}
	s, err := getScript(j.DB, call.Agent, args.Name)
	if err == nil && newScript(s.Agent, s.Name, s.Content).Hash != s.Hash {
		err = errors.New("the stored script no longer has the hash that was approved; tell the operator, who can remove it")
	}
	j.script, j.reach = s, j.reach.Intersect(s.reach())
	return j, err
}

func planScript(ctx context.Context, call module.Call, args arguments) (tool.Plan, error) {
	j, err := scriptJob(call, args)
	if err != nil {
		return tool.Plan{}, err
	}
	if strings.ContainsRune(strings.Join(args.Args, ""), 0) {
		return tool.Plan{}, errors.New("an argument has a NUL character; leave it out")
	}
	s := j.script
	line := text.Command(slices.Concat([]string{s.Name}, args.Args))
	plan, err := j.plan(ctx, fmt.Sprintf("version %s of the script %s", s.Version(), text.Line(line, 200)), uniqueScope(line)+" in version "+s.Hash)
	plan.Title = fmt.Sprintf("Run version %s of a script in the sandbox, %s", s.Version(), networkPhrase(j.reach))
	plan.Runs, plan.Shown = line, []string{"name", "args"}
	return plan, err
}

func runScript(ctx context.Context, call module.Call, args arguments) (tool.Result, error) {
	j, err := scriptJob(call, args)
	if err != nil {
		return tool.Result{}, fmt.Errorf("it did not run: %w", err)
	}
	path := scriptPath(j.script)
	j.spec.Files = map[string]string{path: j.script.Content}
	j.spec.Command = slices.Concat([]string{"/bin/sh", "-c", `exec "$0" "$@"`, path}, args.Args)
	return j.run(ctx)
}

func readScripts(_ context.Context, call module.Call, args arguments) (result tool.Result, err error) {
	db := call.DB
	if args.Name != "" {
		s, err := getScript(db, call.Agent, args.Name)
		return tool.Result{Text: s.Content, Source: relayedSource(s.Source)}, err
	}
	all, err := newestScripts(db, call.Agent, 0, -1)
	var lines []string
	for _, s := range all {
		lines = append(lines, fmt.Sprintf("%s (version %s, %s)", s.Name, s.Version(), networkPhrase(s.reach())))
	}
	return tool.Result{Text: cmp.Or(strings.Join(lines, "\n"), "You have no approved scripts.")}, err
}
