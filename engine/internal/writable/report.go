package writable

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"slices"
	"syscall"
)

// A Report says what a command has to do with workspaces.
type Report struct {
	// Problem is nil unless it would run code from one.
	Problem *Problem
	// Inputs are the other paths in workspaces that it names.
	Inputs []string
}

// A Problem is code that someone other than the operator could change.
type Problem struct {
	// Key is the setting at fault: "command", "dir" or "env.NAME".
	Key string
	// Text gives the cause and the way out. It continues a sentence that starts with the setting.
	Text string
}

func (p *Problem) Error() string { return "its " + p.Key + " " + p.Text }

// InputState returns a digest that changes whenever any of the inputs does, or "" if there is none.
func (r Report) InputState() (string, error) {
	if len(r.Inputs) == 0 {
		return "", nil
	}
	state := sha256.New()
	for _, input := range slices.Compact(slices.Sorted(slices.Values(r.Inputs))) {
		whole := walk(Real(input), func(path string, info fs.FileInfo) {
			// Code can set a file's mtime, but not its ctime.
			if stat := info.Sys().(*syscall.Stat_t); !info.IsDir() {
				fmt.Fprintf(state, "%q %d %d %v\n", path, stat.Ino, stat.Size, stat.Ctim)
			}
		})
		if !whole {
			return "", fmt.Errorf("%s has over %d files, too many to watch for changes; name a narrower path", input, mostEntries)
		}
	}
	return fmt.Sprintf("%x", state.Sum(nil)), nil
}
