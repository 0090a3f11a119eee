package store

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Format numbers what this release stores, and is kept in PRAGMA user_version. It goes up
// with each release that adds a migration, so that earlier releases refuse the database.
const Format = 2

// format1 lists the migrations of format 1, which kept no record of them.
var format1 = []migrationID{
	{"admin", "0001_admin.sql"}, {"api", "0001_api.sql"}, {"app", "0001_app.sql"}, {"approvals", "0001_approvals.sql"},
	{"audit", "0001_audit.sql"}, {"budget", "0001_budget.sql"}, {"guard", "0001_guard.sql"}, {"journal", "0001_journal.sql"},
	{"lineup", "0001_lineup.sql"}, {"loadout", "0001_loadout.sql"}, {"mcp", "0001_mcp.sql"}, {"memory", "0001_memory.sql"},
	{"people", "0001_people.sql"}, {"relay", "0001_relay.sql"}, {"relay", "0001_restore.sql"}, {"script", "0001_script.sql"},
	{"taint", "0001_taint.sql"}, {"taskboard", "0001_taskboard.sql"}, {"trial", "0001_trial.sql"}, {"vault", "0001_vault.sql"},
}

// A NewerError says that a newer release has written the database.
type NewerError struct{ evidence string }

func (e *NewerError) Error() string {
	return "it was written by a newer release (" + e.evidence + ") and was left untouched; install the newer release again"
}

// A migrationPlan lists the migrations that a database has, and those that it lacks.
type migrationPlan struct {
	// format is 0 while the database is empty.
	format  int
	applied []migrationID
	pending []migration
}

func (p migrationPlan) outdated() bool { return p.format < Format || len(p.pending) > 0 }

// planMigrations leaves alone the tables of a package that this build does not have.
func planMigrations(q Querier, known []migration) (p migrationPlan, err error) {
	if p.format, err = Value[int](q, `PRAGMA user_version`); err != nil {
		return p, err
	}
	switch {
	case p.format > Format:
		return p, &NewerError{fmt.Sprintf("format %d; this release knows up to %d", p.format, Format)}
	case p.format == 1:
		p.applied = format1
	case p.format > 1:
		p.applied, err = All(q, func(m *migrationID) []any { return []any{&m.sequence, &m.file} }, `SELECT sequence, file FROM migrations`)
		if err != nil {
			return p, err
		}
	}
	sequences, ids := map[string]bool{}, map[migrationID]bool{}
	for _, m := range known {
		sequences[m.sequence], ids[m.migrationID] = true, true
	}
	for _, id := range p.applied {
		if sequences[id.sequence] && !ids[id] {
			return p, &NewerError{"it has the migration " + id.String() + ", which this release lacks"}
		}
	}
	p.pending = slices.DeleteFunc(slices.Clone(known), func(m migration) bool { return slices.Contains(p.applied, m.migrationID) })
	return p, nil
}

// FormatOf returns the database's format, which is 0 while it is empty, and whether opening
// it with the schemas would migrate it.
func FormatOf(q Querier, schemas ...Schema) (format int, outdated bool, err error) {
	known, err := readMigrations(schemas)
	if err != nil {
		return 0, false, err
	}
	p, err := planMigrations(q, known)
	return p.format, err == nil && p.outdated(), err
}

// backUpBeforeMigration writes backups/format-N.db beside the database. The name is fixed, so that a
// migration which fails at every start does not fill the disk.
func backUpBeforeMigration(ctx context.Context, tx *Tx, format int) error {
	file, err := Value[string](tx, `SELECT file FROM pragma_database_list WHERE name = 'main'`)
	if err == nil {
		err = Snapshot(ctx, file, filepath.Join(filepath.Dir(file), "backups", fmt.Sprintf("format-%d.db", format)))
	}
	if err != nil {
		return fmt.Errorf("nothing was changed, as no copy could be kept first: %w", err)
	}
	return nil
}

// migrate applies all that is pending in one transaction, so a kill leaves the database as
// it was. The copy is made under the write lock, so that it lacks no commit.
func (db *DB) migrate(ctx context.Context, known []migration) error {
	err := db.Write(ctx, func(tx *Tx) error {
		// Another process may have migrated while this one waited for the lock.
		p, err := planMigrations(tx, known)
		if err != nil || !p.outdated() {
			return err
		}
		if p.format > 0 {
			if err := backUpBeforeMigration(ctx, tx, p.format); err != nil {
				return err
			}
		}
		return db.apply(context.WithoutCancel(ctx), tx, p)
	})
	if err != nil {
		return fmt.Errorf("migrate to format %d: %w", Format, err)
	}
	return nil
}

func (db *DB) apply(ctx context.Context, tx *Tx, p migrationPlan) error {
	_, err := db.writer.ExecContext(ctx, fmt.Sprintf(`PRAGMA user_version = %d;
		CREATE TABLE IF NOT EXISTS migrations (sequence TEXT NOT NULL, file TEXT NOT NULL, PRIMARY KEY (sequence, file)) WITHOUT ROWID`, Format))
	if err != nil {
		return err
	}
	done := slices.Clone(p.applied)
	for _, m := range p.pending {
		if _, err := db.writer.ExecContext(ctx, m.script); err != nil {
			return fmt.Errorf("%s: %w", m.migrationID, err)
		}
		done = append(done, m.migrationID)
	}
	for _, id := range done {
		if err := tx.Exec(`INSERT OR IGNORE INTO migrations VALUES (?, ?)`, id.sequence, id.file); err != nil {
			return err
		}
	}
	return nil
}

// A Schema is one package's tables, as a sequence of files migrations/N_what.sql that
// counts from 1. The first file names the sequence: 0001_journal.sql begins "journal".
// The table migrations records each file that has been applied, so a released file must
// keep its name and its text.
type Schema = fs.FS

// Join makes one schema of several, for a package whose tables are in its internal ones.
func Join(schemas ...Schema) Schema { return joined(schemas) }

type joined []Schema

func (joined) Open(string) (fs.File, error) { return nil, fs.ErrNotExist }

type migrationID struct{ sequence, file string }

func (id migrationID) String() string { return id.sequence + "/" + id.file }

type migration struct {
	migrationID
	number int
	script string
}

// readMigrations returns all first migrations, then all second ones, and so on.
func readMigrations(schemas []Schema) ([]migration, error) {
	var all []migration
	taken := map[string]bool{}
	for i := 0; i < len(schemas); i++ {
		if parts, isJoined := schemas[i].(joined); isJoined {
			schemas = slices.Concat(schemas, parts)
			continue
		}
		sequence, err := readSequence(schemas[i])
		if err != nil {
			return nil, err
		}
		first := sequence[0]
		if taken[first.sequence] {
			return nil, fmt.Errorf("two packages begin their migrations with %s; name the new one's first file after its package", first.file)
		}
		taken[first.sequence] = true
		all = append(all, sequence...)
	}
	slices.SortStableFunc(all, func(a, b migration) int { return cmp.Compare(a.number, b.number) })
	return all, nil
}

func readSequence(schema Schema) ([]migration, error) {
	paths, err := fs.Glob(schema, "migrations/*.sql")
	if err != nil {
		return nil, err
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("a schema has no file migrations/0001_NAME.sql: %w", fs.ErrNotExist)
	}
	_, name, _ := strings.Cut(strings.TrimSuffix(path.Base(paths[0]), ".sql"), "_")
	var sequence []migration
	last := 0
	for _, file := range paths {
		m := migration{migrationID: migrationID{name, path.Base(file)}}
		digits, _, _ := strings.Cut(m.file, "_")
		if m.number, err = strconv.Atoi(digits); err != nil || m.number < max(last, 1) || m.number > last+1 {
			return nil, fmt.Errorf("the migration %s must start with %04d_", m.file, last+1)
		}
		script, err := fs.ReadFile(schema, file)
		if err != nil {
			return nil, err
		}
		m.script, last = string(script), m.number
		sequence = append(sequence, m)
	}
	return sequence, nil
}
