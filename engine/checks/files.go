package checks

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"countersign/engine/agent"
	"countersign/engine/internal/skill"
	"countersign/engine/internal/undo"
	"countersign/store/health"
	"countersign/taskboard"
	"countersign/taskboard/taskfile"
)

// Agents reports drafts, workspaces that cannot be used, a trash that is nearly full, and security agents that never run.
func Agents(registry *agent.Registry) (findings []health.Result) {
	first, unsafe := registry.SecurityAgent(), agent.WorkspaceChecker()
	for _, a := range registry.Agents {
		if f := workspaceFinding("workspace:"+a.ID, a, unsafe(a)); f.Status != health.OK {
			findings = append(findings, f)
		}
		findings = append(findings, undo.Checks(a)...)
		switch {
		case a.Draft:
			findings = append(findings, health.Warning("draft:"+a.ID, "It is a draft, and does no work.",
				"Try it with `countersign agent trial "+a.ID+"`, and then `countersign agent activate "+a.ID+"`."))
		case a.IsSecurity() && a != first:
			findings = append(findings, health.Warning("security:"+a.ID, "It never runs, as "+first.ID+" is the security agent.", "Remove one of the two."))
		}
	}
	return findings
}

// Workspace reports, under that name, whether the agent's workspace can be used.
func Workspace(check string, a *agent.Agent) health.Result {
	return workspaceFinding(check, a, a.CheckWorkspace())
}

func workspaceFinding(check string, a *agent.Agent, unsafe error) health.Result {
	dir := a.Workspace()
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		dir = a.Dir // where it will be made
	}
	if err := errors.Join(unix.Access(dir+"/.", unix.R_OK|unix.W_OK|unix.X_OK), unsafe); err != nil {
		return health.Failure(check, "Its workspace cannot be used: "+err.Error()+".", "Make it a folder of its own that the service can write to.")
	}
	return health.Good(check, "It can be used.")
}

// Skills reads every skill.
func Skills(registry *agent.Registry) []health.Result {
	var findings []health.Result
	for _, s := range skill.All(registry, registry.Context.Toolsets) {
		f := health.Good("skill:"+cmp.Or(s.Agent, "shared")+"/"+s.Name, "It is valid.")
		if s.Problem != "" {
			f = health.Failure(f.Check, s.Dir+": "+s.Problem, "Correct or remove it. Until then no agent is offered it.")
		}
		findings = append(findings, f)
	}
	return findings
}

// TaskFiles reads every task file. seen is what a running service has made of them,
// which adds the mistakes that only show on the board, such as an unknown blocker.
func TaskFiles(dir string, c taskfile.Context, seen []taskboard.FileState) []health.Result {
	files, err := taskfile.ReadDir(dir, c)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return []health.Result{health.Failure("tasks", err.Error(), "Make "+dir+" a folder that this user can read.")}
	}
	var findings []health.Result
	for _, file := range files {
		check, remedy := "task:"+file.ID, "Correct "+file.Path+"; `countersign task next FILE` tests it."
		i := slices.IndexFunc(seen, func(s taskboard.FileState) bool { return s.ID == file.ID && s.Problem != "" })
		switch {
		case file.Err != nil:
			findings = append(findings, health.Failure(check, file.Err.Error(), remedy))
		case i >= 0:
			findings = append(findings, health.Failure(check, "The service refused it: "+seen[i].Problem, remedy))
		default:
			findings = append(findings, health.Good(check, "%s is valid.", file.Path))
		}
	}
	return findings
}
