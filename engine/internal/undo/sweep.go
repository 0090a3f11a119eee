package undo

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Expire drops the versions of the runs whose last change was before a time, and counts the changes.
func Expire(trash string, before time.Time) (dropped int, err error) {
	if _, err := os.Stat(versionsIn(trash)); errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	v, err := open(trash)
	if err != nil {
		return 0, err
	}
	defer v.close()
	return v.sweep(before)
}

// sweep drops old logs, and then every object that no log, watch or index names.
func (v *versions) sweep(before time.Time) (dropped int, err error) {
	logs, err := os.ReadDir(v.path("logs"))
	if err != nil {
		return 0, inVersions(err)
	}
	wanted := map[string]bool{}
	for _, log := range logs {
		records, err := readRecords(v.path("logs", log.Name()))
		if err != nil {
			return dropped, err
		}
		if len(records) == 0 || records[len(records)-1].At.Before(before) {
			if err := removeIfThere(v.path("logs", log.Name())); err != nil {
				return dropped, err
			}
			dropped += len(records)
			continue
		}
		for _, r := range records {
			wanted[r.Before.Hash] = true
		}
	}
	// The index would keep a file's copy for ever once its agent runs no more commands.
	if index, err := os.Stat(v.path("index")); err == nil && index.ModTime().Before(before) {
		if err := removeIfThere(v.path("index")); err != nil {
			return dropped, err
		}
	}
	if err := v.wantedByCommands(wanted); err != nil {
		return dropped, err
	}
	return dropped, v.dropObjects(wanted)
}

func (v *versions) wantedByCommands(wanted map[string]bool) error {
	watches, err := os.ReadDir(v.path("watches"))
	if err != nil {
		return inVersions(err)
	}
	paths := []string{v.path("index")}
	for _, watch := range watches {
		paths = append(paths, v.path("watches", watch.Name()))
	}
	for _, path := range paths {
		if !strings.HasSuffix(path, "index") {
			records, err := readRecords(path)
			if err != nil {
				return err
			}
			for _, r := range records {
				wanted[r.After.Hash] = true
			}
			continue
		}
		if watch, isWatch := strings.CutSuffix(path, ".index"); isWatch && !exists(watch) { // left by a crash
			if err := removeIfThere(path); err != nil {
				return err
			}
		}
		s, _ := readSnapshot(path) // nothing can use one that is missing or damaged
		for _, e := range s.Entries {
			wanted[e.State.Hash] = true
		}
	}
	return nil
}

func (v *versions) dropObjects(wanted map[string]bool) error {
	objects, err := os.ReadDir(v.path("objects"))
	if err != nil {
		return inVersions(err)
	}
	if err := removeIfThere(v.path("used")); err != nil {
		return err
	}
	for _, object := range objects {
		if !wanted[object.Name()] {
			if err := removeIfThere(filepath.Join(v.dir, "objects", object.Name())); err != nil {
				return err
			}
		}
	}
	v.used = usedIn(v.dir)
	v.saveUsed()
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
