package workflow

import (
	"errors"
	"fmt"
	"io/fs"

	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/taskboard"
)

// sealPast moves what is private to a person who is no longer listed to a name that nobody
// can have, so that whoever is next listed under theirs inherits nothing.
func (f *Workflow) sealPast(tx *store.Tx, name string) error {
	former := name + "~" + tx.Now.UTC().Format("20060102-150405")
	renames := []func(*store.Tx, string, string) error{journal.RenamePerson, taskboard.RenameRequester}
	for _, hook := range f.Hooks.Renamers {
		renames = append(renames, hook.RenamePerson)
	}
	for _, rename := range renames {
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
