// Package identity recognises agents under any name, and moves what is stored of them.
//
// Other tables name an agent by its id, which is its folder's name. This package knows which
// folder each id stood for. When the folders say otherwise, one transaction rewrites the id
// wherever it is stored. An agent whose folder is gone gets an id that no folder can have, so
// a namesake finds nothing under its own.
package identity

import (
	"embed"
	"errors"
	"fmt"
	"strings"

	"countersign/engine/agent"
	"countersign/store"
)

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS

// ErrFolders is wrapped by the error for folders that cannot be read as agents. The settings are invalid then too.
var ErrFolders = errors.New("the agents' folders cannot be told apart")

// goneInfix is between the last id of an agent whose folder is gone and a number.
const goneInfix = ".old"

// An Identity is an agent that there is or has been.
type Identity struct {
	number int64
	ID     string
	// Former is the last id that it had before, if any.
	Former string
	agent.Folder
}

// IsGone reports whether id is that of an agent whose folder is gone.
func IsGone(id string) bool { return strings.Contains(id, goneInfix) }

// All returns every identity, oldest first.
func All(q store.Querier) ([]Identity, error) {
	return store.All(q, func(i *Identity) []any { return []any{&i.number, &i.ID, &i.Former, &i.Key, &i.CopyOf, &i.Inode} },
		`SELECT number, agent, former, key, copy_of, inode FROM identities ORDER BY number`)
}

func (i Identity) save(tx *store.Tx) error {
	return tx.Exec(`INSERT OR REPLACE INTO identities VALUES (nullif(?, 0), ?, ?, ?, ?, ?)`, i.number, i.ID, i.Former, i.Key, i.CopyOf, i.Inode)
}

// Fates says, for each id that no agent has now, what has become of the one that had it.
func Fates(all []Identity) map[string]string {
	fates := map[string]string{}
	for _, i := range all {
		if IsGone(i.ID) {
			fates[i.Former] = fmt.Sprintf("there is no agent %q: its folder is gone; choose another", i.Former)
			fates[i.ID] = fmt.Sprintf("the earlier agent %s no longer exists; choose an agent again", i.Former)
		} else if i.Former != "" {
			fates[i.Former] = fmt.Sprintf("there is no agent %q: it is now called %s; write that instead", i.Former, i.ID)
		}
	}
	for _, i := range all {
		if !IsGone(i.ID) {
			delete(fates, i.ID)
		}
	}
	return fates
}

// HandTo gives the identity to the folder dir. The next comparison finds it there.
func (i Identity) HandTo(tx *store.Tx, dir string) error {
	present, err := agent.ReadFolder(dir)
	if err != nil {
		return err
	}
	// A new key, as it may have had none, and its old folder is no longer to count.
	i.Folder = agent.Folder{Key: newKey()}
	if err := i.save(tx); err != nil {
		return err
	}
	// The files that are there keep their marks, as those of a copy do.
	return agent.Folder{Key: i.Key, CopyOf: present.Key}.Write(dir)
}
