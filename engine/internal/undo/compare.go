package undo

import (
	"cmp"
	"context"
	"io"
	"maps"
	"os"
	"slices"
)

// changesSince returns how the workspace differs from a snapshot, apart from the changes that
// others have announced in the watch's log.
func changesSince(root *os.Root, before snapshot, meanwhile []record) (changes []record, now snapshot, err error) {
	if before.Entries == nil {
		before.Entries = map[string]entry{}
	}
	sources := map[string]string{}
	for _, r := range meanwhile {
		if r.Path != "" && !r.Marked {
			before.Entries[string(r.Path)] = entry{State: r.After}
		}
		sources[string(r.Path)] = cmp.Or(sources[string(r.Path)], r.Source)
	}
	if now, err = scan(context.Background(), root, before); err != nil {
		return nil, now, err
	}
	for name := range before.Entries {
		if _, seen := now.Entries[name]; !seen && !now.covers(name) {
			s, err := lookAt(root, name)
			if err != nil { // it is behind a folder that cannot be read, and may well be unchanged
				s = before.Entries[name].State
			}
			now.Entries[name] = entry{State: s}
		}
	}
	within, _ := now.split()
	for _, name := range within {
		s, old := now.Entries[name].State, before.Entries[name].State
		if s.Hash == "" && (old.Hash != "" || old.Stamp != s.Stamp) {
			if hash, size, err := copyOut(io.Discard, root, name); err == nil { // or else its stamp identifies it
				s.Hash, s.Size = hash, size
				now.Entries[name] = entry{State: s}
			}
		}
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(before.Entries)), maps.Keys(now.Entries))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		old, known := before.Entries[name]
		if after := now.Entries[name].State; !old.State.same(after) && (known || before.covers(name)) {
			changes = append(changes, record{Path: rawName(name), Before: old.State, After: after, Source: cmp.Or(sources[name], sources[""])})
		}
	}
	return changes, now, nil
}
