package doctor

import (
	"errors"
	"io/fs"
	"slices"

	"countersign/store/health"
	"countersign/taskboard"
	"countersign/taskboard/taskfile"
)

func (e *exam) taskFiles() []health.Result {
	against := taskfile.Context{AnyNames: true}
	if e.Whole {
		against = e.Config.TaskContext()
	}
	var seen []taskboard.FileState
	if e.db != nil && e.running() {
		var err error
		if seen, err = taskboard.Files(e.db); err != nil {
			e.skipped = append(e.skipped, "what the service made of the task files: "+err.Error())
		}
	}
	return taskFileChecks(e.Home.Tasks(), against, seen)
}

// taskFileChecks reads every task file. seen is what a running service has made of them,
// which adds the mistakes that only show on the board, such as an unknown blocker.
func taskFileChecks(dir string, c taskfile.Context, seen []taskboard.FileState) []health.Result {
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
