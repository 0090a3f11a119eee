package shell

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/instance"
	"countersign/engine/internal/sandbox"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/undo"
	"countersign/engine/internal/workspace"
	"countersign/engine/module"
	"countersign/engine/modules/shell/script"
	"countersign/engine/modules/shell/shellscan"
	"countersign/engine/tool"
	"countersign/store"
)

// sandboxOf returns the sandbox in which an agent's code runs.
func sandboxOf(settings *instance.Settings, a *agent.Agent) sandbox.Spec {
	home := filepath.Dir(filepath.Dir(a.Dir))
	spec := sandbox.Spec{Workspace: a.Workspace(), Network: a.Network.Sandbox, Limits: a.Limits.Sandbox, Home: home, Hidden: slices.Clone(settings.Private)}
	sharing := taint.WorkspaceOf(&settings.Registry, a)
	// Each by itself, as any may be a symlink out of the home.
	for _, other := range settings.Agents {
		if spec.Hidden = append(spec.Hidden, other.Dir); !slices.Contains(sharing.Agents, other.ID) {
			spec.Hidden = append(spec.Hidden, other.Workspace())
		}
	}
	return spec
}

// A job is a call that runs code: a command, or else a script.
type job struct {
	module.Call
	command string
	script  script.Script

	spec  sandbox.Spec
	marks taint.Workspace
	// hasPrivate means that the person for whom it runs has uploads of their own, and that it asks for them.
	hasPrivate bool
	// anyCommand means that the operator lets the agent run whatever command it likes.
	anyCommand bool
}

func jobFor(call module.Call) (*job, error) {
	j, settings := &job{Call: call}, call.Settings()
	a := settings.Get(call.Agent)
	if a == nil {
		return nil, fmt.Errorf("the agent %s no longer exists", call.Agent)
	}
	// No grant has the empty scope, so this asks the policy alone.
	ruling, err := settings.Evaluate(j.DB, a, approvals.Query{Tool: commandTool, Default: approvals.Approve})
	if err != nil {
		return nil, err
	}
	folder, err := workspace.Open(a.Workspace()) // which makes it
	if err != nil {
		return nil, err
	}
	j.spec, j.marks, j.anyCommand = sandboxOf(settings, a), taint.WorkspaceOf(&settings.Registry, a), ruling.Rule == approvals.Auto
	return j, folder.Close()
}

// owner returns the person whose own uploads the job sees, or "".
func (j *job) owner() string {
	if !j.hasPrivate {
		return ""
	}
	return filepath.Base(j.Private)
}

// scan finds the workspace files that the job would run now.
func (j *job) scan(ctx context.Context) (shellscan.Report, error) {
	view := shellscan.View{Workspace: j.spec.Workspace, Mounts: j.privateMount()}
	if j.script.Name != "" {
		return shellscan.Script(ctx, view, scriptPath(j.script), j.script.Content)
	}
	return shellscan.Command(ctx, view, j.command)
}

// foreignInReach returns the source of any foreign text that the code could read.
func (j *job) foreignInReach(q store.Querier) (string, error) {
	source, err := j.marks.InReach(q)
	if j.hasPrivate {
		source = cmp.Or(source, taint.Upload)
	}
	return source, err
}

// plan tries the sandbox first, so that nobody is asked about what could not run.
func (j *job) plan(ctx context.Context, what, scope string) (tool.Plan, error) {
	if err := sandbox.Probe(ctx, j.spec); err != nil {
		return tool.Plan{}, err
	}
	var err error
	if j.hasPrivate, err = j.asksForPrivate(ctx); err != nil {
		return tool.Plan{}, err
	}
	report, err := j.scan(ctx)
	if err != nil {
		return tool.Plan{}, err
	}
	notKept, err := undo.Notes(ctx, j.Call.Call)
	if err != nil {
		return tool.Plan{}, err
	}
	network := j.spec.Network
	plan := tool.Plan{
		Summary: "Run in the sandbox, " + reach(network) + ": " + what, Scope: scope + " " + reach(network) + filesScope(report),
		Precondition: binding{j.script.Hash, report.Digest, network, j.owner()}.String(), Outward: network,
	}
	plan.Diff, plan.Notes = describe(report, j.Scrubber.Scrub)
	plan.Notes = append(plan.Notes, notKept...)
	if j.hasPrivate {
		plan.Notes = append(plan.Notes, "It can read the private uploads of "+j.owner()+". What it writes to the workspace is shared.")
	}
	switch {
	case j.anyCommand:
	case j.script.Void:
		plan.AlwaysApprove = "whoever approved the script has been removed; proposing it again would ask another approver"
	case report.Incomplete:
		plan.AlwaysApprove = whyIncomplete
	case j.script.Name != "" && j.script.FilesDigest != report.Digest:
		plan.AlwaysApprove = "the script was not approved with " + boundTo(report) + " as it is now; proposing it again would do that"
	}
	// Asked after the files were read, as a writer marks a file before it writes.
	plan.Foreign, err = j.foreignInReach(j.DB)
	return plan, err
}
