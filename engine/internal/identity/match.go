package identity

import (
	"slices"

	"countersign/engine/agent"
)

// A pair is a folder and the identity that it has, which is nil for a new agent.
type pair struct {
	agent.Entry
	known *Identity
}

type clue struct{ key, inode, id string }

// clues say by what a folder is recognised, the surest first. The zero clue matches nothing.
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
