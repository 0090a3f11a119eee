package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// A Pin is the content that code finds at a path in the workspace, whatever the file there holds.
type Pin struct {
	Content string
	Mode    fs.FileMode
}

// A pinWatch notices a pin that has come off. The kernel drops a mount when a program outside
// the sandbox renames another file over the one below it.
type pinWatch struct {
	workspace string
	mounted   map[string]fs.FileInfo
}

// watchPins looks at the pins as the sandbox's process 1 sees them.
func watchPins(first int, pins map[string]Pin) (pinWatch, error) {
	w := pinWatch{fmt.Sprintf("/proc/%d/root%s", first, insideWorkspace), map[string]fs.FileInfo{}}
	for name := range pins {
		info, err := os.Lstat(filepath.Join(w.workspace, name))
		if err != nil {
			return w, err
		}
		w.mounted[name] = info
	}
	return w, nil
}

func (w pinWatch) check() error {
	for name, mounted := range w.mounted {
		// A file that is missing cannot run.
		if now, err := os.Lstat(filepath.Join(w.workspace, name)); err == nil && !os.SameFile(mounted, now) {
			return &Exceeded{Limit: "a file that it runs was replaced"}
		}
	}
	return nil
}
