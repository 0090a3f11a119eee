package runbook

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"countersign/engine/internal/writable"
	"countersign/engine/settings"
)

// CheckPrograms refuses runbooks that would run code from the workspace of an agent or of one
// of the servers, which are given by name. It follows [Config.Check]. Each call is checked
// again, as a link can change later.
func (s Config) CheckPrograms(file settings.Table, home string, servers map[string]string) error {
	if len(s) == 0 {
		return nil
	}
	folders := writable.Folders{Home: home, Servers: servers}
	now := folders.Now()
	var errs []error
	for _, name := range s.Names() {
		r := s[name]
		r.workspaces = folders
		s[name] = r
		for _, argv := range r.knownCommands() {
			if problem := r.inspect(now, argv).Problem; problem != nil {
				errs = append(errs, file.Errorf("runbooks."+name+"."+problem.Key, "%s", problem.Text))
				break
			}
		}
	}
	return errors.Join(errs...)
}

// knownCommands returns the command as it is written, and with each value that the settings name.
func (r Runbook) knownCommands() [][]string {
	commands := [][]string{r.Command}
	for _, name := range r.paramNames() {
		for _, value := range slices.Concat(r.Params[name].OneOf, []string{r.Params[name].Default}) {
			if !strings.Contains(value, "/") { // no other can lead far from where the command as written does
				continue
			}
			argv := slices.Clone(r.Command)
			for i, arg := range argv {
				argv[i] = strings.ReplaceAll(arg, "{"+name+"}", value)
			}
			commands = append(commands, argv)
		}
	}
	return commands
}

func (r Runbook) inspect(now writable.Snapshot, argv []string) writable.Report {
	dir := cmp.Or(r.Dir, "/")
	// Most programs can be steered by some file in their working folder.
	if owner := now.Owner(dir); owner != "" {
		return writable.Report{Problem: &writable.Problem{Key: "dir", Text: fmt.Sprintf("is %s in the workspace of %s, where a planted "+
			"Makefile, module or hook would run; use another folder, and name input files by their full path", filepath.Clean(dir), owner)}}
	}
	return now.Inspect(writable.Command{Args: argv, Dir: dir, Env: r.environment()})
}
