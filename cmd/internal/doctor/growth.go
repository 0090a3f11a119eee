package doctor

import (
	"errors"
	"fmt"
	"os"

	"countersign/engine/retention"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/text"
)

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
