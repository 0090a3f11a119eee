package store

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A Schema is one package's tables: files named migrations/N_what.sql, where N is the
// format version that the file belongs to. All packages' files of one version are
// applied in one transaction, and the version is kept in PRAGMA user_version.
type Schema = fs.FS

// Join makes one schema of several, for a package whose tables are in its internal ones.
func Join(schemas ...Schema) Schema { return joined(schemas) }

type joined []Schema

func (joined) Open(string) (fs.File, error) { return nil, fs.ErrNotExist }

// readMigrations returns the scripts of each version, version 1 first.
func readMigrations(schemas []Schema) ([][]string, error) {
	var steps [][]string
	for i := 0; i < len(schemas); i++ {
		schema := schemas[i]
		if parts, isJoined := schema.(joined); isJoined {
			schemas = slices.Concat(schemas, parts)
			continue
		}
		names, err := fs.Glob(schema, "migrations/*.sql")
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			number, _, _ := strings.Cut(path.Base(name), "_")
			version, err := strconv.Atoi(number)
			if err != nil || version < 1 {
				return nil, fmt.Errorf("migration %s does not start with a format version", name)
			}
			script, err := fs.ReadFile(schema, name)
			if err != nil {
				return nil, err
			}
			for len(steps) < version {
				steps = append(steps, nil)
			}
			steps[version-1] = append(steps[version-1], string(script))
		}
	}
	return steps, nil
}

func checkVersion(q Querier, newest int) (int, error) {
	version, err := Value[int](q, `PRAGMA user_version`)
	if err == nil && version > newest {
		err = fmt.Errorf("it was written by a newer release (format %d; this release knows up to %d) "+
			"and was left untouched; install the newer release again", version, newest)
	}
	return version, err
}

// Formats returns the database's format, which is 0 while it is empty, and the one that
// the schemas would migrate it to.
func Formats(q Querier, schemas ...Schema) (has, newest int, err error) {
	steps, err := readMigrations(schemas)
	if err == nil {
		has, err = checkVersion(q, len(steps))
	}
	return has, len(steps), err
}

// keepCopy writes backups/format-N.db beside the database. The name is fixed, so that a
// migration which fails at every start does not fill the disk.
func keepCopy(ctx context.Context, tx *Tx, version int) error {
	file, err := Value[string](tx, `SELECT file FROM pragma_database_list WHERE name = 'main'`)
	if err == nil {
		err = Snapshot(ctx, file, filepath.Join(filepath.Dir(file), "backups", fmt.Sprintf("format-%d.db", version)))
	}
	if err != nil {
		return fmt.Errorf("nothing was changed, as no copy could be kept first: %w", err)
	}
	return nil
}

// migrate copies a database that has any format before it changes it. It does so under
// the write lock, so that the copy lacks no commit.
func (db *DB) migrate(ctx context.Context, steps [][]string) error {
	begun := false
	for i, scripts := range steps {
		err := db.Write(ctx, func(tx *Tx) error {
			// Read under the write lock: another process may be migrating too.
			version, err := checkVersion(tx, len(steps))
			if err != nil || version > i {
				return err
			}
			if !begun && version > 0 {
				if err := keepCopy(ctx, tx, version); err != nil {
					return err
				}
			}
			begun = true
			for _, script := range append(scripts, fmt.Sprintf("PRAGMA user_version = %d", i+1)) {
				if _, err := db.writer.ExecContext(context.WithoutCancel(ctx), script); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("migrate to format %d: %w", i+1, err)
		}
	}
	return nil
}
