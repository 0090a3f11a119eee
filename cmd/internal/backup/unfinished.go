package backup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"countersign/store"
	"countersign/store/text"
)

const maxMarkerBytes = 16 << 10

// Whole refuses a home in which a restore was cut off or is just ending, and one that holds
// nothing but a restore that is being unpacked.
func Whole(home string) error {
	marker := filepath.Join(home, markerName)
	if !exists(marker) && (!Staged(home) || exists(filepath.Join(home, configName)) || exists(filepath.Join(home, databaseName))) {
		return nil
	}
	content, _ := text.ReadFile(marker, maxMarkerBytes) // it only adds details
	_, details, _ := strings.Cut(content, "\n")
	return errors.New(strings.TrimSpace(fmt.Sprintf(
		"a restore into %s has not finished, so the home is not whole; run `countersign restore FILE` again. %s", home, text.Line(details, 1000))))
}

// Staged reports whether a restore is unpacking a backup in the home, or was cut off while it did.
func Staged(home string) bool {
	// A restore's last step moves the marker into the stage.
	return exists(filepath.Join(home, stageName)) && !exists(filepath.Join(home, stageName, markerName))
}

// StageAdvice says what to do about a home that is [Staged], and whole.
func StageAdvice(home string) string {
	return "Unless it is still at work, run `countersign restore FILE` again, or delete " + filepath.Join(home, stageName) + "."
}

// DiscardStage removes what a killed restore has unpacked, unless a restore or a service holds the home.
func DiscardStage(home string) error {
	if !exists(filepath.Join(home, stageName)) {
		return nil
	}
	lock, err := store.Lock(filepath.Join(home, lockName))
	if errors.Is(err, store.ErrLocked) {
		return nil
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	return os.RemoveAll(filepath.Join(home, stageName))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
