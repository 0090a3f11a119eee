package workspace

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"unicode"

	"countersign/engine/tool"
	"countersign/store/words"
)

// Uploads is the folder, in a workspace, of the files that people sent.
const Uploads = "uploads"

// PrivateUploads is where tools show [tool.Call.Private]. It is no folder of the workspace.
const PrivateUploads = Uploads + "/private"

const (
	maxStemBytes = 100
	maxExtBytes  = 16
	// maxNumbered is how many files of one name get a number; later ones get a random suffix.
	maxNumbered = 100
)

// SaveUpload stores a file that a person sent under [Uploads] in the workspace dir, and
// returns its path there. It derives a safe name from name, never overwrites, and leaves
// no file behind on failure. Past limit bytes, the error wraps [ErrTooLarge].
func SaveUpload(dir, name string, r io.Reader, limit int64) (path string, err error) {
	f, err := Open(dir)
	if err != nil {
		return "", err
	}
	defer f.Close()
	folder, err := f.Resolve(Uploads)
	if err != nil {
		return "", fmt.Errorf("%s: %w", Uploads, err)
	}
	stem, ext := safeName(name)
	var saved string
	err = f.write(filepath.Join(folder, stem+ext), Limit(r, limit), PrivateMode, func(temp, _ string) error {
		for n := 1; ; n++ {
			saved = filepath.Join(folder, stem+suffix(n)+ext)
			if err := f.renameNew(temp, saved); !errors.Is(err, fs.ErrExist) || n > maxNumbered {
				return err
			}
		}
	})
	if err != nil {
		if saved != "" && errors.Is(err, tool.ErrUnknown) {
			_ = f.root.Remove(saved) // the first error is the one to report
		}
		return "", err
	}
	return filepath.Join(Uploads, filepath.Base(saved)), nil
}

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

func suffix(attempt int) string {
	switch {
	case attempt == 1:
		return ""
	case attempt <= maxNumbered:
		return fmt.Sprint("-", attempt)
	default:
		return "-" + rand.Text()
	}
}

// safeName reduces name to letters, digits, marks and "._-", so that it means nothing to
// a shell or a chat. It splits the result before the extension.
func safeName(name string) (stem, ext string) {
	name = name[strings.LastIndexAny(name, `/\`)+1:]
	name = strings.Map(func(r rune) rune {
		switch {
		case unicode.In(r, unicode.C, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point):
			return -1
		case unicode.In(r, unicode.L, unicode.N, unicode.M), r == '.', r == '-':
			return r
		default:
			return '_'
		}
	}, name)
	name = strings.Trim(name, ".-")
	if ext = filepath.Ext(name); len(ext) > maxExtBytes {
		ext = ""
	}
	stem = strings.TrimSuffix(name, ext)
	if len(stem) > maxStemBytes {
		stem = words.Clip(stem, maxStemBytes)
	}
	if stem == "" {
		stem = "file"
	}
	return stem, ext
}
