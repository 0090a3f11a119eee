// Package audited changes the files of agents and skills together with the audit row that says so.
//
// A file cannot take part in a transaction. So a note goes to disk first, and is removed once
// the row has committed. [Settle] writes the row of a note that a kill has left behind, if the
// files show that its change was made.
package audited

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

const (
	// notePrefix hides a note from whatever lists the agents.
	notePrefix   = ".change-"
	maxFileBytes = 1 << 20
	// rowsSearched is ample, as notes are settled before each further change.
	rowsSearched = 100
)

// A Change is a write that has not been made yet.
type Change struct {
	// AgentsDir is the folder of all agents, which holds the notes.
	AgentsDir string
	// Paths are files that Write gives another text, and folders that it makes or takes away.
	Paths []string
	Write func() error

	Action, Subject string
	// Detail goes to the note as it is, so it must hold no free text.
	Detail audit.Detail
}

type note struct {
	By              audit.Actor
	Action, Subject string
	Detail          audit.Detail
	// Before is the state of each path. The paths are relative to the note's folder, as a home can move.
	Before map[string]string

	dir, id string
}

func (n note) path() string { return filepath.Join(n.dir, notePrefix+n.id) }

// remove ignores a failure, as the next [Settle] finds that the note needs no row and removes it.
func (n note) remove() { _ = os.Remove(n.path()) }

func (n note) made() bool {
	for path, before := range n.Before {
		if stateOf(filepath.Join(n.dir, path)) != before {
			return true
		}
	}
	return false
}

func stateOf(path string) string {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return "absent"
	}
	content, err := text.ReadFile(path, maxFileBytes)
	if err != nil {
		return "present"
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
}

// Make writes the files and appends the row, whose detail gains "change", an id. If the
// transaction does not commit, the files stay changed and [Settle] writes the row.
func (c Change) Make(tx *store.Tx, by audit.Actor) error {
	_, err := c.make(tx, by)
	return err
}

func (c Change) make(tx *store.Tx, by audit.Actor) (written bool, err error) {
	// Old notes are settled first, as this write could make it look as if their changes had been made.
	if err := Settle(tx, c.AgentsDir); err != nil {
		return false, err
	}
	n, err := c.announce(by)
	if err != nil {
		return false, err
	}
	if err := c.Write(); err != nil {
		if written = n.made(); !written {
			n.remove()
		}
		return written, err
	}
	tx.AfterCommit(n.remove)
	return true, audit.Append(tx, n.By, n.Action, n.Subject, n.Detail)
}

func (c Change) announce(by audit.Actor) (note, error) {
	n := note{By: by, Action: c.Action, Subject: c.Subject, Before: map[string]string{}, dir: c.AgentsDir, id: strings.ToLower(rand.Text())}
	n.Detail = audit.Detail{"change": n.id}
	maps.Copy(n.Detail, c.Detail)
	for _, path := range c.Paths {
		relative, err := filepath.Rel(n.dir, path)
		if err != nil {
			return n, err
		}
		n.Before[relative] = stateOf(path)
	}
	encoded, err := json.Marshal(n)
	if err == nil {
		err = os.MkdirAll(n.dir, 0o700)
	}
	if err != nil {
		return n, err
	}
	return n, store.WriteFile(n.path(), encoded)
}

// Commit is [Change.Make] in a transaction of its own. After an error nothing has changed,
// unless it wraps [tool.ErrUnknown].
func (c Change) Commit(ctx context.Context, db *store.DB, by audit.Actor) error {
	var written bool
	err := db.Write(context.WithoutCancel(ctx), func(tx *store.Tx) (err error) {
		written, err = c.make(tx, by)
		return err
	})
	if err == nil || !written {
		return err
	}
	err = errors.Join(err, db.WriteRetry(ctx, func(tx *store.Tx) error { return Settle(tx, c.AgentsDir) }))
	return fmt.Errorf("it was written, but then: %w: %w", err, tool.ErrUnknown)
}

// Settle appends the rows that changes were made without, with "recovered" in their detail.
// No change is under way meanwhile, as each is made within a transaction.
func Settle(tx *store.Tx, agentsDir string) error {
	for _, n := range notesIn(agentsDir) {
		rows, _, err := audit.Search(tx, audit.Filter{Action: n.Action, Subject: n.Subject}, rowsSearched)
		recorded := slices.ContainsFunc(rows, func(e audit.Entry) bool { return strings.Contains(string(e.Detail), n.id) })
		if err == nil && !recorded && n.made() {
			n.Detail["recovered"] = true
			err = audit.Append(tx, n.By, n.Action, n.Subject, n.Detail)
		}
		if err != nil {
			return err
		}
		tx.AfterCommit(n.remove)
	}
	return nil
}

// notesIn passes over a note that cannot be read, which must not keep the service from starting.
func notesIn(dir string) (notes []note) {
	entries, _ := os.ReadDir(dir) // loading the agents reports a folder that cannot be read
	for _, entry := range entries {
		id, isNote := strings.CutPrefix(entry.Name(), notePrefix)
		if !isNote {
			continue
		}
		n := note{dir: dir, id: id}
		content, err := text.ReadFile(n.path(), maxFileBytes)
		switch {
		case errors.Is(err, fs.ErrNotExist): // its row has just committed
		case err != nil || json.Unmarshal([]byte(content), &n) != nil || n.Detail == nil:
			slog.Warn("the note of a change to an agent or a skill cannot be read, so the audit may lack that change; look at it, and delete it", "file", n.path(), "error", err)
		default:
			notes = append(notes, n)
		}
	}
	return notes
}
