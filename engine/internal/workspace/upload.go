package workspace

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"countersign/engine/tool"
	"countersign/store/text"
)

// Uploads is the folder, in a workspace, of the files that people sent.
const Uploads = "uploads"

// PrivateUploads is where tools show [tool.Call.Private]. It is not a real folder in the workspace.
const PrivateUploads = Uploads + "/private"

// MaxUploadBytes is what Telegram lets a bot fetch.
const MaxUploadBytes = 20 << 20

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
	return saveIn(dir, Uploads, Uploads, name, r, limit)
}

// SavePrivateUpload is [SaveUpload] for a person's private folder. The path that it returns
// is under [PrivateUploads].
func SavePrivateUpload(dir, name string, r io.Reader, limit int64) (path string, err error) {
	return saveIn(dir, ".", PrivateUploads, name, r, limit)
}

func saveIn(dir, under, shownAs, name string, r io.Reader, limit int64) (path string, err error) {
	f, err := Open(dir)
	if err != nil {
		return "", err
	}
	defer f.Close()
	folder, err := f.Resolve(under)
	if err != nil {
		return "", fmt.Errorf("%s: %w", shownAs, err)
	}
	stem, ext := SafeName(name)
	if strings.EqualFold(filepath.Join(shownAs, stem+ext), PrivateUploads) {
		stem += "-file"
	}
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
	return filepath.Join(shownAs, filepath.Base(saved)), nil
}

// HasUploads reports whether the workspace dir holds anything under [Uploads], or may do so.
// An empty folder on which a sandbox has mounted [PrivateUploads] does not count.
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
	entries, more, err := f.List(folder, 1)
	if err != nil || len(entries) == 0 {
		return err != nil && !errors.Is(err, fs.ErrNotExist)
	}
	if more || !entries[0].IsDir() || entries[0].Name() != filepath.Base(PrivateUploads) {
		return true
	}
	_, some, err := f.List(filepath.Join(folder, entries[0].Name()), 0)
	return some || err != nil
}

// HasFiles reports whether a private folder holds anything, or may do so. It does not create dir, which may be "".
func HasFiles(dir string) bool {
	folder, err := os.Open(dir)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer folder.Close()
	_, err = folder.Readdirnames(1)
	return !errors.Is(err, io.EOF)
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

// SafeName reduces name to letters, digits, marks and "._-", so that it means nothing to
// a shell or a chat. It splits the result before the extension.
func SafeName(name string) (stem, ext string) {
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
	return cmp.Or(text.Clip(strings.TrimSuffix(name, ext), maxStemBytes), "file"), ext
}
