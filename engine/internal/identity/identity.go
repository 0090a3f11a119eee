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
	"slices"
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

// An agent whose folder is gone gets the id made of its last id, goneInfix and a number.
const goneInfix = ".old"

// An Identity is an agent that exists or once did.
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

// Fates returns an error message for each id that no agent has now. It says what became of
// the agent that had the id.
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
	// It gets a new key, because it may have had none, and its old folder must no longer match.
	i.Folder = agent.Folder{Key: newKey()}
	if err := i.save(tx); err != nil {
		return err
	}
	// The files that are there keep their marks, as those of a copy do.
	return agent.Folder{Key: i.Key, CopyOf: present.Key}.Write(dir)
}

// A pair is a folder and the identity that it has, which is nil for a new agent.
type pair struct {
	agent.Entry
	known *Identity
}

type clue struct{ key, inode, id string }

// clues are the ways to recognise a folder, the surest first. The zero clue matches nothing.
var clues = []func(f agent.Folder, id string, stored bool) clue{
	// Nothing has changed. Two links to one folder differ only in name.
	func(f agent.Folder, id string, _ bool) clue { return clue{f.Key, f.Inode, id} },
	// It was renamed. A copy of it has the same key, and comes second.
	func(f agent.Folder, _ string, _ bool) clue {
		return clueIf(f.Inode != "", clue{key: f.Key, inode: f.Inode})
	},
	// It was restored or deployed afresh. One that cannot hold a key is known by its name.
	func(f agent.Folder, id string, _ bool) clue { return clue{key: f.Key, id: id} },
	// It is a copy, and a deployment has put the original's key into it again. It must not pass for the original under a new name.
	func(f agent.Folder, id string, stored bool) clue {
		if stored {
			f.Key = f.CopyOf
		}
		return clueIf(f.Key != "", clue{key: f.Key, id: id})
	},
	// It was renamed, and restored or deployed afresh.
	func(f agent.Folder, _ string, _ bool) clue { return clue{key: f.Key} },
	// Its key file was deleted or overwritten.
	func(f agent.Folder, _ string, _ bool) clue { return clue{inode: f.Inode} },
}

func clueIf(holds bool, c clue) clue {
	if !holds {
		return clue{}
	}
	return c
}

// match gives each folder at most one identity and each identity at most one folder. Pairs
// come in the order of their certainty, new agents last. missing are those without a folder.
func match(known []Identity, entries []agent.Entry) (pairs []pair, missing []Identity) {
	missing = slices.Clone(known)
	for _, clueOf := range clues {
		// Of equal candidates, the newest wins.
		candidates := map[clue]Identity{}
		for _, i := range missing {
			candidates[clueOf(i.Folder, i.ID, true)] = i
		}
		delete(candidates, clue{})
		var unmatched []agent.Entry
		found := map[int64]bool{}
		for _, e := range entries {
			i, matches := candidates[clueOf(e.Folder, e.ID, false)]
			if !matches || found[i.number] {
				unmatched = append(unmatched, e)
				continue
			}
			pairs, found[i.number] = append(pairs, pair{e, &i}), true
		}
		entries, missing = unmatched, slices.DeleteFunc(missing, func(i Identity) bool { return found[i.number] })
	}
	for _, e := range entries {
		pairs = append(pairs, pair{Entry: e})
	}
	return pairs, missing
}
