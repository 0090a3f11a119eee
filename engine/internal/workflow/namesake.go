package workflow

import (
	"errors"
	"fmt"
	"io/fs"

	"countersign/engine/internal/journal"
	"countersign/engine/memory"
	"countersign/store"
	"countersign/taskboard"
)

// sealPast moves what is private to a person who is no longer listed to a name that nobody
// can have, so that whoever is next listed under theirs inherits nothing.
func (f *Workflow) sealPast(tx *store.Tx, name string) error {
	former := name + "~" + tx.Now.UTC().Format("20060102-150405")
	for _, rename := range []func(*store.Tx, string, string) error{memory.RenamePerson, journal.RenamePerson, taskboard.RenameRequester} {
		if err := rename(tx, name, former); err != nil {
			return err
		}
	}
	// Before the commit, so that a kill cannot leave the files to a namesake.
	for _, a := range f.Agents().Agents {
		if err := store.Rename(a.Private(name), a.Private(former)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("set the private files of %s aside: %w", name, err)
		}
	}
	return nil
}
