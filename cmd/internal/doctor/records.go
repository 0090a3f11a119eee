package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/cmd/internal/app"
	"countersign/cmd/internal/backup"
	"countersign/engine/control"
	"countersign/engine/retention"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/text"
	"countersign/taskboard"
	"countersign/taskboard/taskfile"
)

// records checks what the database holds.
func (e *exam) records() []health.Result {
	if e.db == nil {
		if !e.absent {
			e.skipped = append(e.skipped, "the vault, audit, claims, calls, deliveries and approvers, for want of a usable database")
		}
		return nil
	}
	running := e.running()
	findings := slices.Concat(audit.Checks(e.db), taskboard.Checks(e.db, e.running), control.CallChecks(e.db, running),
		approvals.Checks(e.db, running), relay.DeliveryChecks(e.db), control.HoldChecks(e.db))
	if e.Valid {
		return slices.Concat(findings, outbox(e.Config).HealthChecks(e.db, running), e.routerSettings().Checks(e.db))
	}
	if last := app.New(e.db, e.vault, e.Plugins.Modules); last.UseLastGood(e.Home) == nil {
		findings = append(findings, outbox(last.Config()).HealthChecks(e.db, running)...)
	}
	return findings
}

func (e *exam) backups() []health.Result {
	if e.db == nil {
		return nil
	}
	return backup.Source{Home: string(e.Home), DB: e.db, Dir: e.Home.Path(e.Config.Backup.Dir)}.Checks(e.Config.Backup)
}

func (e *exam) restoring() []health.Result {
	switch home := string(e.Home); {
	case backup.CheckWhole(home) != nil:
		return []health.Result{health.Failure("restore", "A restore has not finished, so the home is not whole.", "Run `countersign restore FILE` again.")}
	case backup.Staged(home):
		return []health.Result{health.Warning("restore", "A restore has not finished, and the home is as it was.", backup.StageAdvice(home))}
	}
	return nil
}

// longLog is in bytes: twice the size at which the service folds the log, if it can.
const longLog = 64 << 20

// growth reports on the database's size. It opens no file, as closing one would drop this process's locks.
func (e *exam) growth() []health.Result {
	if e.db == nil {
		return nil // other checks tell why
	}
	swept := "Nothing has been old enough to delete yet."
	size, sizeErr := e.db.Size()
	rows, _, err := audit.Search(e.db, audit.Filter{Action: retention.Action}, 1)
	if err := errors.Join(sizeErr, err); err != nil {
		return []health.Result{health.Unreadable("database:size", err)}
	}
	if len(rows) > 0 {
		swept = "Old records were last deleted " + text.Time(rows[0].At, e.Config.Approvals.Zone) + "."
	}
	findings := []health.Result{health.Good("database:size", "It takes %.1f MiB. %s", float64(size)/(1<<20), swept)}
	if log, err := os.Stat(e.Home.Database() + "-wal"); err == nil && log.Size() > longLog {
		findings = append(findings, health.Warning("database:log", fmt.Sprintf("Its log has grown to %d MiB, and work stops at 1 GiB.", log.Size()>>20),
			"Unless a backup is being taken, close the program that keeps a read of the database open."))
	}
	return findings
}

// taskFiles checks every task file. A running service adds the mistakes that only show on the
// board, such as an unknown blocker.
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
	dir := e.Home.Tasks()
	files, err := taskfile.ReadDir(dir, against)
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
