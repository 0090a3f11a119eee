package undo

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"countersign/engine/agent"
	"countersign/store/health"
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
		return 0, versionsError(err)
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
		return versionsError(err)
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
		return versionsError(err)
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

// Checks warns before an agent's kept versions reach their limit.
func Checks(a *agent.Agent) []health.Result {
	used := usedIn(versionsIn(a.Trash()))
	if used < limits.store/5*4 {
		return nil
	}
	return []health.Result{health.Warning("trash:"+a.ID,
		fmt.Sprintf("The kept versions of its files take %d of %d MiB. At the limit, its file tools change no file, and its commands cannot be undone.",
			used>>20, limits.store>>20),
		"Shorten retention.trash, or delete "+versionsIn(a.Trash())+" if no run needs to be undone.")}
}
