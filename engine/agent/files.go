package agent

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"countersign/engine/internal/sandbox"
	"countersign/engine/settings"
	"countersign/store/text"
)

// The names of the files that define an agent.
const (
	IdentityFile = "Identity.md"
	SoulFile     = "Soul.md"
	SettingsFile = "agent.toml"
)

// The files whose presence says how an agent came about.
const (
	// DraftFile keeps an agent from working. It is a file, so that it appears in one step
	// with the folder, and travels with it.
	DraftFile = "DRAFT"
	// ActivatedFile is what activation renames it to.
	ActivatedFile = ".activated"
)

// maxFileBytes keeps a misplaced file from being sent to the model with every request.
const maxFileBytes = 256 << 10

// FileNames returns the names of the files that define an agent.
func FileNames() []string { return []string{SettingsFile, IdentityFile, SoulFile} }

// A File is one of those that define an agent. An absent one is empty.
type File struct{ Path, Text string }

// Files are an agent's, by their usual names.
type Files map[string]File

// Digest changes when any of the texts does.
func (f Files) Digest() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", f[SettingsFile].Text, f[IdentityFile].Text, f[SoulFile].Text)))
}

// ReadFiles reads the files of the agent in dir, in any letter case.
func ReadFiles(dir string) (Files, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	files := Files{}
	var errs []error
	for _, name := range FileNames() {
		files[name], err = readFile(dir, entries, name)
		errs = append(errs, err)
	}
	return files, errors.Join(errs...)
}

func readFile(dir string, entries []os.DirEntry, name string) (f File, err error) {
	for _, entry := range entries {
		if strings.EqualFold(entry.Name(), name) {
			if f.Path != "" {
				return f, fmt.Errorf("%s: %s is there too, in different letter case; keep one", f.Path, entry.Name())
			}
			f.Path = filepath.Join(dir, entry.Name())
		}
	}
	if f.Path == "" {
		return File{Path: filepath.Join(dir, name)}, settings.Misnamed(dir, entries, name)
	}
	f.Text, err = text.ReadFile(f.Path, maxFileBytes)
	return f, err
}

// exists errs towards yes, under which a draft stays one.
func exists(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return !errors.Is(err, fs.ErrNotExist)
}

// CheckWorkspace refuses a workspace from which tools could reach what instructs agents: their
// files, skills or tasks. It looks afresh, as a symlink can change at any time.
func (a *Agent) CheckWorkspace() error { return WorkspaceChecker()(a) }

// WorkspaceChecker returns [Agent.CheckWorkspace] for many agents of one home, which it reads once.
func WorkspaceChecker() func(*Agent) error {
	var steering *sandbox.Steering
	return func(a *Agent) error {
		if a.Moved() {
			return errors.New("the agent's folder has just been moved; try again")
		}
		if steering == nil {
			steering = sandbox.ReadSteering(filepath.Join(a.Dir, "..", ".."))
		}
		if steering.Through(a.Workspace()) != "" {
			return errors.New("the workspace holds files that define an agent or its work, so no tool may use it; the operator must give it a folder of its own")
		}
		return nil
	}
}
