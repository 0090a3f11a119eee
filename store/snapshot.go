package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Snapshot copies the database at from as it is at one instant, while others write to it.
// The copy replaces the file at to in one step, privately. Calls for one target must not overlap.
func Snapshot(ctx context.Context, from, to string) error {
	from, err := filepath.EvalSymlinks(from)
	if err != nil {
		return err
	}
	source, err := sql.Open("sqlite", tracelessDSN(from))
	if err != nil {
		return err
	}
	defer source.Close()
	partial := to + ".partial"
	discard := func() error { return errors.Join(os.RemoveAll(partial), os.RemoveAll(partial+"-journal")) }
	defer func() { _ = discard() }() // the next call tries again
	if err := discard(); err != nil {
		return err
	}
	if err := createPrivate(partial); err != nil {
		return err
	}
	if _, err := source.ExecContext(ctx, `VACUUM INTO ?`, partial); err != nil {
		return fmt.Errorf("copy the database to %s: %w", to, explain(err))
	}
	if err := syncPath(partial); err != nil {
		return err
	}
	return Rename(partial, to)
}
