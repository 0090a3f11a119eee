package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"countersign/store/checkup"
)

// Free bytes below which the disk is reported.
const (
	diskLow  = 500 << 20
	diskFull = 20 << 20
)

const damagedRemedy = "Stop the service, keep the damaged file, and bring back a backup with `countersign restore`."

// Checks reads the whole file. Usable means that it is sound, and has the schemas' format.
func (db *DB) Checks(ctx context.Context, schemas ...Schema) (findings []checkup.Finding, usable bool) {
	version, outdated, err := FormatOf(db, schemas...)
	format := checkup.Good("database:format", "It has format %d, which is this release's.", version)
	switch newer, isNewer := errors.AsType[*NewerError](err); {
	case isNewer:
		return []checkup.Finding{checkup.Failure("database:format",
			"It was written by a newer release ("+newer.evidence+").", "Install the newer release again.")}, false
	case err != nil:
		return []checkup.Finding{checkup.Failure("database", "It cannot be read: "+err.Error()+".",
			"Check its owner and mode. If it is damaged, stop the service and use `countersign restore`.")}, false
	case outdated:
		format = checkup.Warning("database:format", fmt.Sprintf("It has the older format %d, and this release migrates it.", version),
			"Start the service, which keeps a copy first.")
	}
	integrity := db.Integrity(ctx)
	return []checkup.Finding{format, integrity}, format.Status == checkup.OK && integrity.Status == checkup.OK
}

// Integrity reads every page and index of a database of any format.
func (db *DB) Integrity(ctx context.Context) checkup.Finding {
	const check = "database:integrity"
	var verdict string
	err := db.readers.QueryRowContext(ctx, `PRAGMA integrity_check(1)`).Scan(&verdict)
	switch {
	case ctx.Err() != nil:
		return checkup.Warning(check, "The check was interrupted.", "Run it again.")
	case err != nil:
		_ = db.failed(err) // the finding has it
		return checkup.Failure(check, "It is damaged: "+err.Error()+".", damagedRemedy)
	case verdict != "ok":
		db.note(&Fault{Damaged: true, cause: errors.New("the integrity check failed"), way: damagedWay})
		return checkup.Failure(check, "It is damaged: "+strings.Join(strings.Fields(verdict), " ")+".", damagedRemedy)
	}
	return checkup.Good(check, "Every page and index is sound.")
}

// DiskChecks reports on the free space where dir is, or would be made.
func DiskChecks(dir string) []checkup.Finding {
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	switch parent := filepath.Dir(dir); {
	case errors.Is(err, fs.ErrNotExist) && parent != dir:
		return DiskChecks(parent)
	case err != nil:
		return []checkup.Finding{checkup.Warning("disk", "The free space is unknown: "+err.Error()+".", "Check that this user can reach "+dir+".")}
	}
	return []checkup.Finding{judgeDisk(dir, disk.Bavail*uint64(disk.Bsize))}
}

func judgeDisk(dir string, free uint64) checkup.Finding {
	detail, remedy := fmt.Sprintf("%d MiB are free.", free>>20), "Free some space on the disk that holds "+dir+"; no work goes on once it is full."
	switch {
	case free < diskFull:
		return checkup.Failure("disk", "Only "+detail, remedy)
	case free < diskLow:
		return checkup.Warning("disk", "Only "+detail, remedy)
	}
	return checkup.Good("disk", "%s", detail)
}
