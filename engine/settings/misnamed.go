package settings

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// textEndings are those that an editor adds, or that a person takes for the right one.
var textEndings = []string{".txt", ".toml.txt", ".md.txt", ".toml", ".tml", ".yaml", ".yml", ".json", ".conf", ".ini"}

// Misnamed is for a file that is absent from dir, which has the entries. It refuses a file
// that was probably meant to be that one, as its content would otherwise go unread.
func Misnamed(dir string, entries []fs.DirEntry, name string) error {
	wanted, _, _ := strings.Cut(strings.ToLower(name), ".")
	for _, entry := range entries {
		found := strings.ToLower(entry.Name())
		stem, _, _ := strings.Cut(found, ".")
		ending := found[len(stem):]
		near := levenshtein.ComputeDistance(stem, wanted) <= 2 && ending == filepath.Ext(name)
		sameStem := stem == wanted && slices.Contains(textEndings, ending)
		usualName := ending == ".toml" && filepath.Ext(name) == ".toml" && (stem == "config" || stem == "settings" || strings.EqualFold(stem, filepath.Base(dir)))
		if !entry.IsDir() && stem != "" && (near || sameStem || usualName) {
			return fmt.Errorf("%s: a file of this name is not read; rename it to %s, or move it away", filepath.Join(dir, entry.Name()), name)
		}
	}
	return nil
}
