package agent

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"countersign/engine/internal/toolbox"
	"countersign/engine/settings"
	"countersign/store/refusal"
	"countersign/store/text"
)

var validID = text.NewName(`[a-z0-9][a-z0-9_-]*`, 32)

// Context is what agent files are checked against, and take their defaults from.
type Context struct {
	Toolsets []toolbox.Set
	People   []string
	Limits   Limits
}

// LoadAll reads every agent in dir. With an error, it still returns those that are right.
func LoadAll(dir string, c Context) ([]*Agent, error) {
	entries, err := Entries(dir)
	var agents []*Agent
	errs := []error{err}
	for _, entry := range entries {
		a, err := entry.load(c)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		agents = append(agents, a)
	}
	slices.SortFunc(agents, func(a, b *Agent) int { return strings.Compare(a.ID, b.ID) })
	return agents, errors.Join(errs...)
}

// CheckID refuses what cannot be an agent's id, with a [refusal.Error].
func CheckID(id string) error {
	if !validID.MatchString(id) {
		return refusal.Errorf("%q cannot be an agent's id; use up to 32 letters, digits, - and _", text.Line(id, 60))
	}
	return nil
}

// Load reads the agent in dir. Beside an error in its settings, it may return as much as it has read.
func Load(dir string, c Context) (*Agent, error) {
	entry, err := readEntry(dir)
	if err != nil {
		return nil, err
	}
	return entry.load(c)
}

func (e Entry) load(c Context) (*Agent, error) {
	files, err := ReadFiles(e.Dir)
	if err != nil {
		return nil, err
	}
	a, err := Parse(e.Dir, files, c)
	if a != nil {
		a.Folder = &e.Folder
	}
	return a, err
}

// Parse is [Load] for a folder that has the given files.
func Parse(dir string, files Files, c Context) (*Agent, error) {
	a := &Agent{
		ID: strings.ToLower(filepath.Base(dir)), Dir: dir, Files: files, Draft: exists(dir, DraftFile), activated: exists(dir, ActivatedFile),
		Identity: strings.TrimSpace(files[IdentityFile].Text), Soul: strings.TrimSpace(files[SoulFile].Text),
		Settings: defaultSettings(c),
	}
	file, err := settings.Parse(files[SettingsFile].Path, []byte(files[SettingsFile].Text))
	if err != nil {
		return nil, err
	}
	if err := misplacedPolicy(file, c.Toolsets); err != nil {
		return nil, err
	}
	if err := file.Decode(&a.Settings); err != nil {
		return nil, err
	}
	return a, errors.Join(a.check(file, c), a.settleRoles(file, c.Toolsets))
}
