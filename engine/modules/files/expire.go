package files

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	agents "countersign/engine/agent"
	"countersign/engine/internal/undo"
	"countersign/engine/internal/workspace"
	"countersign/store"
)

// expireTrash drops what was deleted or overwritten before a time, and counts the files.
func expireTrash(workspaceDir, trashDir string, before time.Time) (dropped int, err error) {
	dropped, err = undo.Expire(trashDir, before)
	n, trashErr := expireDeleted(workspaceDir, trashDir, before)
	return dropped + n, errors.Join(err, trashErr)
}

func expireDeleted(guardDir, trashDir string, before time.Time) (dropped int, err error) {
	// Looking first keeps this from creating the folders of an agent that has deleted nothing.
	if bin, err := loadTrash(trashDir); err != nil || len(bin.items) == 0 {
		return 0, err
	}
	own, err := workspace.Open(guardDir)
	if err != nil {
		return 0, err
	}
	defer own.Close()
	defer own.Lock()()
	bin, err := loadTrash(trashDir)
	if err != nil {
		return 0, err
	}
	folder, err := workspace.Open(trashDir)
	if err != nil {
		return 0, inTrash(err)
	}
	defer folder.Close()
	for _, it := range bin.items {
		if it.Deleted.Before(before) {
			drop(folder, it)
			dropped++
		}
	}
	return dropped, nil
}

// expirePrivate is [expireTrash] for the private folders of an agent's folder. It also drops
// the whole folder of a person whom it first found unlisted before that time.
func expirePrivate(a *agents.Agent, listed func(person string) bool, before time.Time) (dropped int, err error) {
	people, err := os.ReadDir(filepath.Dir(a.Private("anyone")))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	for _, person := range people {
		if !person.IsDir() {
			continue
		}
		own, trash := a.Private(person.Name()), privateTrash(a.Trash(), person.Name())
		n, trashErr := expireDeleted(own, trash, before)
		gone, folderErr := expireFolder(own, trash, listed(person.Name()), before)
		dropped, err = dropped+n+gone, errors.Join(err, trashErr, folderErr)
	}
	return dropped, err
}

// expireFolder notes, in a file beside the folder, since when its owner has not been listed.
func expireFolder(own, trash string, listed bool, before time.Time) (dropped int, err error) {
	note := filepath.Join(filepath.Dir(own), "."+filepath.Base(own)+".unlisted")
	if listed {
		return 0, os.RemoveAll(note)
	}
	text, _ := os.ReadFile(note) // without it, the time starts now
	since, err := time.Parse(time.RFC3339, strings.TrimSpace(string(text)))
	if err != nil {
		return 0, store.WriteFile(note, []byte(time.Now().UTC().Format(time.RFC3339)+"\n"))
	}
	if !since.Before(before) {
		return 0, nil
	}
	files, _ := os.ReadDir(own) // only for the count
	for _, path := range []string{trash, own, note} {
		if err := os.RemoveAll(path); err != nil {
			return 0, err
		}
	}
	return len(files), nil
}
