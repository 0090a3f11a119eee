package skill

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"countersign/store/text"
)

const (
	// mostFiles bounds the walk through a folder, and mostListed what the model is told of it.
	mostFiles  = 2000
	mostListed = 50
	// maxFileBytes is for the further files, which the model reads in parts.
	maxFileBytes = 1 << 20
)

// Files returns the paths of the folder's other files, without links and hidden ones.
func (s Skill) Files() []string {
	var paths []string
	_ = fs.WalkDir(os.DirFS(s.Dir), ".", func(path string, entry fs.DirEntry, err error) error { // what cannot be listed cannot be read either
		switch {
		case err != nil || len(paths) == mostFiles:
			return fs.SkipAll
		case entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case entry.Type().IsRegular() && path != fileName && !strings.HasPrefix(entry.Name(), "."):
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

// FileList names [Skill.Files] for the model. Markdown comes first, as fonts or schemas
// would otherwise crowd out the references.
func (s Skill) FileList() string {
	var markdown, others []string
	for _, path := range s.Files() {
		if strings.HasSuffix(strings.ToLower(path), ".md") {
			markdown = append(markdown, path)
		} else {
			others = append(others, path)
		}
	}
	paths := slices.Concat(markdown, others)
	if more := len(paths) - mostListed; more > 0 {
		paths = append(paths[:mostListed], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(paths, ", ")
}

// File returns the text of one of [Skill.Files].
func (s Skill) File(path string) (string, error) {
	path = strings.TrimPrefix(path, "./")
	if files := s.Files(); !slices.Contains(files, path) {
		return "", fmt.Errorf("the skill %s has no file %q; %s", s.Name, text.Line(path, 200), text.Suggest(path, files))
	}
	file, err := os.OpenInRoot(s.Dir, path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err == nil && len(data) > maxFileBytes {
		err = fmt.Errorf("%s is over %d MiB, which is the limit; the operator can split it", path, maxFileBytes>>20)
	}
	if err != nil {
		return "", err
	}
	return text.FromFile(data)
}
