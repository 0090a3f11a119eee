package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"countersign/store/text"
)

// maxSearched is how many entries of a folder are searched for the spelling of a name.
const maxSearched = 200_000

// asStored returns name with its last part spelled as its folder stores it. On a file system
// that ignores letter case, another spelling would otherwise pass by the file's mark.
func asStored(in fs.FS, name string) (string, error) {
	folder, base := path.Dir(name), path.Base(name)
	if !hasTwin(in, folder, base) {
		return name, nil
	}
	dir, err := in.Open(folder)
	if err != nil {
		return "", explain(folder, err)
	}
	defer dir.Close()
	entries, err := dir.(fs.ReadDirFile).ReadDir(maxSearched + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", explain(folder, err)
	}
	stored, folded := base, text.Fold(base)
	for _, entry := range entries {
		if entry.Name() == base {
			return name, nil
		}
		if text.Fold(entry.Name()) == folded {
			stored = entry.Name()
		}
	}
	if len(entries) > maxSearched && stored == base {
		return "", fmt.Errorf("%s has over %d entries, too many to search for a name; ask the operator to split it", Show(folder), maxSearched)
	}
	return path.Join(folder, stored), nil
}

// hasTwin reports whether base exists, and another spelling of it does too.
func hasTwin(in fs.FS, folder, base string) bool {
	exists := func(base string) bool {
		_, err := fs.Lstat(in, path.Join(folder, base))
		return err == nil
	}
	otherCase := strings.Map(func(r rune) rune {
		if unicode.IsUpper(r) {
			return unicode.ToLower(r)
		}
		return unicode.ToUpper(r)
	}, base)
	for _, twin := range []string{otherCase, norm.NFC.String(base), norm.NFD.String(base)} {
		if twin != base && exists(twin) {
			return exists(base)
		}
	}
	return false
}
