package store

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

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
