package files

import (
	"time"

	"countersign/engine/internal/workspace"
)

// ExpireTrash drops what was deleted from a workspace before a time, and counts the files.
func ExpireTrash(workspaceDir, trashDir string, before time.Time) (dropped int, err error) {
	// Looking first keeps this from creating the folders of an agent that has deleted nothing.
	if bin, err := loadTrash(trashDir); err != nil || len(bin.items) == 0 {
		return 0, err
	}
	own, err := workspace.Open(workspaceDir)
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
