package agent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"countersign/store/health"
)

// Inspect is [LoadAll] with a health result for each agent that is right, and for each mistake.
// anyPeople accepts whomever an agent names, for when the list of people is unknown.
func Inspect(dir string, c Context, anyPeople bool) ([]*Agent, []health.Result) {
	if anyPeople {
		c.People = namedPeople(dir, c)
	}
	agents, errs := loadAll(dir, c)
	if len(errs) == 0 {
		return agents, Checks(dir, agents)
	}
	findings := valid(agents)
	for _, err := range errs {
		check := "agents"
		if folder := (folderError{}); errors.As(err, &folder) {
			check = "agent:" + strings.ToLower(folder.name)
		}
		for mistake := range strings.SplitSeq(err.Error(), "\n") {
			findings = append(findings, health.Failure(check, mistake, "Correct that file; the service takes no settings while an agent is wrong."))
		}
	}
	slices.SortStableFunc(findings, func(a, b health.Result) int { return strings.Compare(a.Check, b.Check) })
	return agents, findings
}

// Checks reports on the agents that were loaded from dir.
func Checks(dir string, agents []*Agent) []health.Result {
	if len(agents) == 0 {
		return []health.Result{health.Warning("agents", "There is no agent.",
			"Make a folder such as "+filepath.Join(dir, "ops")+", and describe the agent in its Identity.md.")}
	}
	return valid(agents)
}

func valid(agents []*Agent) []health.Result {
	var findings []health.Result
	for _, a := range agents {
		findings = append(findings, health.Good("agent:"+a.ID, "Its files are valid."))
		if a.Folder != nil && a.Folder.Key == "" && unix.Access(a.Dir, unix.W_OK) != nil {
			findings = append(findings, health.Warning("identity:"+a.ID,
				"Its folder is read-only and has no "+KeyFile+", so a new folder of that name would pass for this agent.",
				"Put a file "+KeyFile+" with a random word into "+a.Dir+", or into what that is deployed from."))
		}
	}
	return findings
}

func namedPeople(dir string, c Context) []string {
	var names []string
	entries, _ := os.ReadDir(dir) // LoadAll reports every error
	for _, entry := range entries {
		if a, _ := Load(filepath.Join(dir, entry.Name()), c); a != nil {
			names = append(names, a.People...)
		}
	}
	return names
}

// WorkspaceHealth reports whether the agent's workspace can be used, given the result of [Agent.CheckWorkspace].
func WorkspaceHealth(check string, a *Agent, unsafe error) health.Result {
	dir := a.Workspace()
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		dir = a.Dir // where it will be made
	}
	if err := errors.Join(unix.Access(dir+"/.", unix.R_OK|unix.W_OK|unix.X_OK), unsafe); err != nil {
		return health.Failure(check, "Its workspace cannot be used: "+err.Error()+".", "Make it a folder of its own that the service can write to.")
	}
	return health.Good(check, "It can be used.")
}
