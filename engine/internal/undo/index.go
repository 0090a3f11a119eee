package undo

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/engine/internal/workspace"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/text"
)

// maxNamed is how many files a sentence names before it counts the rest.
const maxNamed = 5

func readSnapshot(path string) (s snapshot, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return s, versionsError(err)
	}
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&s); err != nil {
		return snapshot{}, versionsError(err)
	}
	return s, nil
}

func writeSnapshot(path string, s snapshot) error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(s); err != nil {
		return err
	}
	return versionsError(store.WriteFile(path, data.Bytes()))
}

// updateIndex keeps every file that is new or has changed since the last command. In the
// snapshot that it returns, a file has a hash only if its content is kept.
func (v *versions) updateIndex(ctx context.Context, root *os.Root) (snapshot, error) {
	earlier, unreadable := readSnapshot(v.path("index")) // without it, every file is read again
	now, err := scan(ctx, root, earlier)
	if err != nil {
		return now, err
	}
	within, _ := now.split()
	within = slices.DeleteFunc(within, func(name string) bool { return now.Entries[name].State.Hash != "" })
	var needed int64
	for _, name := range within {
		needed += now.Entries[name].State.Size
	}
	if err := v.makeRoom(needed); err != nil {
		return now, err
	}
	for _, name := range within {
		if err := ctx.Err(); err != nil {
			_ = v.commit() // so that the next command has less to copy
			return now, err
		}
		e := now.Entries[name]
		// A file that cannot be kept stays without a hash, which End reports if it changes.
		if kept, err := v.keep(root, name, e.State); err == nil {
			now.Entries[name] = entry{kept, e.Settled}
		}
	}
	if err := v.commit(); err != nil {
		return now, err
	}
	if unreadable == nil && maps.Equal(now.Entries, earlier.Entries) && maps.Equal(now.Unlisted, earlier.Unlisted) {
		return now, nil
	}
	return now, writeSnapshot(v.path("index"), now)
}

// Notes returns sentences for a command's card about what could not be brought back if the
// command changed it. It changes nothing, and costs one stat of each file.
func Notes(ctx context.Context, call tool.Call) ([]string, error) {
	ws, err := workspace.Open(call.Workspace)
	if err != nil {
		return nil, err
	}
	defer ws.Close()
	dir := versionsIn(call.Trash)
	earlier, _ := readSnapshot(filepath.Join(dir, "index")) // without it, nothing counts as kept
	now, err := scan(ctx, ws.Root(), earlier)
	if err != nil {
		return nil, err
	}
	within, beyond := now.split()
	var notes, crowded []string
	left := room(dir, usedIn(dir))
	for _, name := range within {
		if file := now.Entries[name].State; file.Hash == "" {
			if left -= file.Size; left < 0 {
				crowded = append(crowded, name)
			}
		}
	}
	beyond = slices.DeleteFunc(beyond, func(name string) bool { return now.Entries[name].State.Hash != "" })
	if len(beyond) > 0 {
		notes = append(notes, fmt.Sprintf("Undo cannot bring back %s: it keeps files of up to %d MiB, and %d MiB in all.",
			joinSome(beyond), limits.file>>20, limits.snapshot>>20))
	}
	if len(crowded) > 0 {
		notes = append(notes, "Undo cannot bring back "+joinSome(crowded)+": the trash or its disk is full.")
	}
	if len(now.Unlisted) > 0 {
		notes = append(notes, "Undo "+coverageGap(now)+".")
	}
	return notes, nil
}

// coverageGap says which folders the snapshots lack, as the rest of a sentence whose subject is the undo.
func coverageGap(snapshots ...snapshot) string {
	folders := map[string]bool{}
	for _, s := range snapshots {
		maps.Copy(folders, s.Unlisted)
	}
	where := joinSome(slices.Sorted(maps.Keys(folders)))
	if folders["."] {
		where = "the workspace"
	}
	return fmt.Sprintf("does not cover everything in %s: it looks at %d files and folders at most, and only at readable ones", where, limits.entries)
}

// joinSome names the first few paths, and counts the rest.
func joinSome(paths []string) string {
	var shown []string
	for _, name := range paths[:min(len(paths), maxNamed)] {
		shown = append(shown, text.Shorten(workspace.Show(name), 120))
	}
	if len(paths) > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), len(paths)-maxNamed)
	}
	return strings.Join(shown, ", ")
}
