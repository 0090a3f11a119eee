package workspace

import (
	"errors"
	"io/fs"
)

// HasUploads reports whether the workspace dir holds anything under [Uploads], or may do so.
func HasUploads(dir string) bool {
	f, err := Open(dir)
	if err != nil {
		return true
	}
	defer f.Close()
	folder, err := f.Resolve(Uploads)
	if err != nil {
		return true
	}
	_, some, err := f.List(folder, 0)
	return some || err != nil && !errors.Is(err, fs.ErrNotExist)
}
