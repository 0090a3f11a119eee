package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/engine/settings"
	"countersign/engine/tool"
	"countersign/store/words"
)

var validID = words.NewName(`[a-z0-9][a-z0-9_-]*`, 32)

// Context is what agent files are checked against, and take their defaults from.
type Context struct {
	Toolsets []tool.Set
	People   []string
	Limits   Limits
}

// LoadAll reads every agent in dir. With an error, it still returns those that are right.
func LoadAll(dir string, c Context) ([]*Agent, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var agents []*Agent
	var errs []error
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			if strings.EqualFold(filepath.Ext(path), ".toml") {
				errs = append(errs, fmt.Errorf("%s: an agent is a folder; move this file to %s", path, filepath.Join(dir, "NAME", "agent.toml")))
			}
			continue
		}
		a, err := Load(path, c)
		if err == nil && slices.ContainsFunc(agents, func(other *Agent) bool { return other.ID == a.ID }) {
			err = fmt.Errorf("%s: another folder has the same name in different letter case; rename one", path)
		}
		if err != nil {
			errs = append(errs, err)
			continue
		}
		agents = append(agents, a)
	}
	slices.SortFunc(agents, func(a, b *Agent) int { return strings.Compare(a.ID, b.ID) })
	return agents, errors.Join(errs...)
}

// CheckID refuses what cannot be an agent's id, with a [words.Refusal].
func CheckID(id string) error {
	if !validID.MatchString(id) {
		return words.Refuse("%q cannot be an agent's id; use up to 32 letters, digits, - and _", words.Line(id, 60))
	}
	return nil
}

// Load reads the agent in dir. Beside an error in its settings, it may return as much as it has read.
func Load(dir string, c Context) (*Agent, error) {
	if !validID.MatchString(strings.ToLower(filepath.Base(dir))) {
		return nil, fmt.Errorf("%s: an agent's folder is named with up to 32 letters, digits, - and _; rename it", dir)
	}
	files, err := ReadFiles(dir)
	if err != nil {
		return nil, err
	}
	return Parse(dir, files, c)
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
	return a, errors.Join(a.check(file, c), a.settleRoles(file))
}
