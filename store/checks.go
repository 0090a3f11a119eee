package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"countersign/store/health"
)

// Free bytes below which the disk is reported.
const (
	diskLow  = 500 << 20
	diskFull = 20 << 20
)

const damagedRemedy = "Stop the service, keep the damaged file, and bring back a backup with `countersign restore`."

// Checks verifies the database's format and reads the whole file. It reports the database as usable if it
// is sound and needs no migration.
func (db *DB) Checks(ctx context.Context, schemas ...Schema) (results []health.Result, usable bool) {
	version, outdated, err := FormatOf(db, schemas...)
	format := health.Good("database:format", "It has format %d, which is this release's.", version)
	switch newer, isNewer := errors.AsType[*NewerError](err); {
	case isNewer:
		return []health.Result{health.Failure("database:format",
			"It was written by a newer release ("+newer.evidence+").", "Install the newer release again.")}, false
	case err != nil:
		return []health.Result{health.Failure("database", "It cannot be read: "+err.Error()+".",
			"Check its owner and mode. If it is damaged, stop the service and use `countersign restore`.")}, false
	case outdated:
		format = health.Warning("database:format", fmt.Sprintf("It has the older format %d, and this release migrates it.", version),
			"Start the service, which keeps a copy first.")
	}
	integrity := db.Integrity(ctx)
	return []health.Result{format, integrity}, format.Status == health.OK && integrity.Status == health.OK
}

// Integrity reads every page and index of a database of any format.
func (db *DB) Integrity(ctx context.Context) health.Result {
	const check = "database:integrity"
	var verdict string
	err := db.readers.QueryRowContext(ctx, `PRAGMA integrity_check(1)`).Scan(&verdict)
	switch {
	case ctx.Err() != nil:
		return health.Warning(check, "The check was interrupted.", "Run it again.")
	case err != nil:
		_ = db.failed(err) // this records the fault; the result below reports it
		return health.Failure(check, "It is damaged: "+err.Error()+".", damagedRemedy)
	case verdict != "ok":
		db.rememberFault(&Fault{Damaged: true, cause: errors.New("the integrity check failed"), advice: damagedAdvice})
		return health.Failure(check, "It is damaged: "+strings.Join(strings.Fields(verdict), " ")+".", damagedRemedy)
	}
	return health.Good(check, "Every page and index is sound.")
}

// DiskChecks reports on the free space where dir is, or would be made.
func DiskChecks(dir string) []health.Result {
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		return DiskChecks(parent)
	}
	if err != nil {
		return []health.Result{health.Warning("disk", "The free space is unknown: "+err.Error()+".", "Check that this user can reach "+dir+".")}
	}
	return []health.Result{checkFreeSpace(dir, disk.Bavail*uint64(disk.Bsize))}
}

func checkFreeSpace(dir string, free uint64) health.Result {
	detail, remedy := fmt.Sprintf("%d MiB are free.", free>>20), "Free some space on the disk that holds "+dir+"; no work goes on once it is full."
	switch {
	case free < diskFull:
		return health.Failure("disk", "Only "+detail, remedy)
	case free < diskLow:
		return health.Warning("disk", "Only "+detail, remedy)
	}
	return health.Good("disk", "%s", detail)
}
