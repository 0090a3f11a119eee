// Package staff changes the folders that define agents, and says what a change would mean.
//
// Nothing is written that the settings would refuse, as one wrong agent holds up every
// later change of them. What is replaced is kept as a version.
package staff

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"countersign/engine/agent"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/words"
)

const (
	// MaxBytes is the longest text that is written to one file. Each is sent with every request.
	MaxBytes     = 32 << 10
	mostDrafts   = 20
	mostVersions = 100
	versionsDir  = ".versions"
)

// Writing is held from a check of the folders to the write that depends on it.
var Writing sync.Mutex

// Carrier names a draft's files for marks of foreign text.
func Carrier(id string) taint.Carrier { return taint.Carrier{Kind: "draft", Name: id} }

// Read returns an agent as its folder has it now, which may be ahead of the roster.
func Read(roster *agent.Roster, id string) (*agent.Agent, error) {
	a, err := roster.Named(id)
	if err = cmp.Or(err, checkContext(roster)); err != nil {
		return nil, err
	}
	if a, err = agent.Load(a.Dir, roster.Context); err != nil {
		return nil, words.Refuse("the operator must mend its files first: %v", err)
	}
	return a, nil
}

// checkContext refuses a roster that was pieced together while the settings are invalid.
func checkContext(roster *agent.Roster) error {
	if roster.Context.Toolsets == nil {
		return words.Refuse("the settings are invalid, so nothing can be checked against them; `countersign doctor` says what to mend")
	}
	return nil
}

// A Hire is an agent that is to be made.
type Hire struct {
	ID, Profile string
	// Description and Identity replace the profile's unless they are empty.
	Description, Identity string
}

// Draft returns the agent that the hire would be.
func (h Hire) Draft(roster *agent.Roster) (*agent.Agent, error) {
	id := strings.ToLower(h.ID)
	if err := cmp.Or(agent.CheckID(id), checkContext(roster)); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(roster.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	drafts := 0
	for _, entry := range entries {
		if strings.EqualFold(entry.Name(), id) {
			return nil, words.Refuse("there is an agent %s already; choose another id", id)
		}
		if _, err := os.Lstat(filepath.Join(roster.Dir, entry.Name(), agent.DraftFile)); err == nil {
			drafts++
		}
	}
	if drafts >= mostDrafts {
		return nil, words.Refuse("there are %d drafts, which is the limit; have one activated, or the operator can remove its folder", drafts)
	}
	texts, err := h.texts()
	if err != nil {
		return nil, err
	}
	dir, files := filepath.Join(roster.Dir, id), agent.Files{}
	for name, text := range texts {
		files[name] = agent.File{Path: filepath.Join(dir, name), Text: text}
	}
	return parse(roster, dir, files)
}

func parse(roster *agent.Roster, dir string, files agent.Files) (*agent.Agent, error) {
	a, err := agent.Parse(dir, files, roster.Context)
	if err != nil {
		return nil, words.Refuse("that would not be valid: %s", strings.ReplaceAll(err.Error(), dir+"/", ""))
	}
	return a, nil
}

// asStored returns a text as it will be read back, or refuses it.
func asStored(text string) (string, error) {
	if len(text) > MaxBytes {
		return "", words.Refuse("the text is over %d KiB; shorten it", MaxBytes>>10)
	}
	text, err := words.FromFile([]byte(text))
	if err != nil {
		return "", words.Refuse("the text cannot be used: %v", err)
	}
	return text, nil
}

// Create makes a draft's folder in one step.
func Create(a *agent.Agent) error {
	parent := filepath.Dir(a.Dir)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	hidden, err := os.MkdirTemp(parent, ".new-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(hidden)
	errs := []error{
		os.Mkdir(filepath.Join(hidden, "workspace"), 0o700),
		store.WriteFile(filepath.Join(hidden, agent.DraftFile), []byte("While this file is here, the agent does no work. See `countersign agent --help`.\n")),
	}
	for name, file := range a.Files {
		errs = append(errs, store.WriteFile(filepath.Join(hidden, name), []byte(file.Text)))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return store.Rename(hidden, a.Dir)
}

// Activate ends an agent's being a draft.
func Activate(a *agent.Agent) error {
	return store.Rename(filepath.Join(a.Dir, agent.DraftFile), filepath.Join(a.Dir, agent.ActivatedFile))
}

// An Edit replaces one of an agent's files.
type Edit struct {
	Before, After *agent.Agent
	// File is its usual name.
	File string
}

// NewEdit checks the replacement of a file, which is named in any letter case.
func NewEdit(roster *agent.Roster, id, file, text string) (Edit, error) {
	text, err := asStored(text)
	if err != nil {
		return Edit{}, err
	}
	return replacement(roster, id, file, text)
}

// Restoring checks the return to a version, which may be longer than an agent could write.
func Restoring(roster *agent.Roster, id string, v Version) (Edit, error) {
	return replacement(roster, id, v.File, v.Text)
}

func replacement(roster *agent.Roster, id, file, text string) (e Edit, err error) {
	if e.Before, err = Read(roster, id); err != nil {
		return e, err
	}
	i := slices.IndexFunc(agent.FileNames(), func(name string) bool { return strings.EqualFold(name, file) })
	if i < 0 {
		return e, words.Refuse("an agent has no file %q; %s", words.Line(file, 60), words.Suggest(file, agent.FileNames()))
	}
	e.File = agent.FileNames()[i]
	files, old := maps.Clone(e.Before.Files), e.Before.Files[e.File]
	if text == old.Text {
		return e, words.Refuse("%s of %s says just that already", e.File, e.Before.ID)
	}
	files[e.File] = agent.File{Path: old.Path, Text: text}
	if e.After, err = parse(roster, e.Before.Dir, files); err == nil && e.After.IsSecurity() && roster.Default == e.After.ID {
		err = words.Refuse("%s answers in chat by default, so it cannot be the security agent; add another for that", e.After.ID)
	}
	return e, err
}

// Apply keeps the old text as a version, and then writes the new one. It returns that version's number.
func (e Edit) Apply() (int, error) {
	versions, err := Versions(e.Before)
	dir, number := filepath.Join(e.Before.Dir, versionsDir), 1
	if len(versions) > 0 {
		number = versions[0].Number + 1
	}
	if err := errors.Join(err, os.MkdirAll(dir, 0o700)); err != nil {
		return 0, err
	}
	if err := store.WriteFile(filepath.Join(dir, fmt.Sprintf("%d-%s", number, e.File)), []byte(e.Before.Files[e.File].Text)); err != nil {
		return 0, err
	}
	for _, old := range versions[min(len(versions), mostVersions-1):] {
		_ = os.Remove(old.path) // one too many does no harm
	}
	return number, store.WriteFile(e.After.Files[e.File].Path, []byte(e.After.Files[e.File].Text))
}

// A Version is a text that one of an agent's files had until it was replaced.
type Version struct {
	Number     int       `json:"number"`
	File       string    `json:"file"`
	ReplacedAt time.Time `json:"replaced_at"`
	Text       string    `json:"text"`
	path       string
}

// Versions returns an agent's earlier versions, the newest first.
func Versions(a *agent.Agent) ([]Version, error) {
	dir := filepath.Join(a.Dir, versionsDir)
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var versions []Version
	for _, entry := range entries {
		digits, file, _ := strings.Cut(entry.Name(), "-")
		number, err := strconv.Atoi(digits)
		if err != nil || !slices.Contains(agent.FileNames(), file) {
			continue
		}
		v := Version{Number: number, File: file, path: filepath.Join(dir, entry.Name())}
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		if v.Text, err = words.ReadFile(v.path, 1<<20); err != nil {
			return nil, err
		}
		v.ReplacedAt = info.ModTime()
		versions = append(versions, v)
	}
	slices.SortFunc(versions, func(a, b Version) int { return b.Number - a.Number })
	return versions, nil
}
