package store

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// Fingerprint returns a text that changes when the file at path does, or for a folder,
// when any entry directly in it does, other than the folders named in skip.
func Fingerprint(path string, skip ...string) string {
	paths := []string{path}
	if entries, err := os.ReadDir(path); err == nil {
		paths = nil
		for _, entry := range entries {
			paths = append(paths, filepath.Join(path, entry.Name()))
		}
	}
	sum := sha256.New()
	for _, each := range paths {
		switch info, err := os.Stat(each); {
		case err != nil:
			fmt.Fprintln(sum, err)
		case info.IsDir() && slices.Contains(skip, info.Name()):
		case info.IsDir():
			fmt.Fprintln(sum, each, info.Mode())
		default:
			// A copy can keep the size and the time of what it replaces, but nothing can set the time of change.
			fmt.Fprintln(sum, each, info.Mode(), info.Size(), info.ModTime().UnixNano(), info.Sys().(*syscall.Stat_t).Ctim)
		}
	}
	return string(sum.Sum(nil))
}
