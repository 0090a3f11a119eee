// Package agentadmin changes the folders that define agents, and says what a change would mean.
//
// Nothing is written that the settings would refuse, as one wrong agent holds up every
// later change of them. What is replaced is kept as a version.
//
// This package is not part of the promised API and may change.
package agentadmin

import (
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
	"countersign/engine/internal/audited"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// maxBytes is the longest text that is written to one file. Each is sent with every request.
const maxBytes = 32 << 10

// Writing is held from a check of the folders to the write that depends on it.
var Writing sync.Mutex

func parse(registry *agent.Registry, dir string, files agent.Files) (*agent.Agent, error) {
	a, err := agent.Parse(dir, files, registry.Context)
	if err != nil {
		return nil, refusal.Errorf("that would not be valid: %s", strings.ReplaceAll(err.Error(), dir+"/", ""))
	}
	return a, nil
}

// asStored returns a text as it will be read back, or refuses it.
func asStored(content string) (string, error) {
	if len(content) > maxBytes {
		return "", refusal.Errorf("the text is over %d KiB; shorten it", maxBytes>>10)
	}
	content, err := text.FromFile([]byte(content))
	if err != nil {
		return "", refusal.Errorf("the text cannot be used: %v", err)
	}
	return content, nil
}

func changeOf(a *agent.Agent, path, action string, detail audit.Detail, write func() error) audited.Change {
	return audited.Change{AgentsDir: filepath.Dir(a.Dir), Paths: []string{path}, Write: write, Action: action, Subject: a.ID, Detail: detail}
}

const pinSeparator = " key="

// Pin returns the precondition of a call that is about an agent. It ties the call to that agent,
// whatever has its id by the time that the call is approved.
func Pin(a *agent.Agent, state string) string { return state + pinSeparator + a.Key() }

// Pinned returns the present id of the agent that a call named as id when it was planned.
func Pinned(registry *agent.Registry, precondition, id string) (string, error) {
	_, key, pinned := strings.Cut(precondition, pinSeparator)
	if a := registry.Get(strings.ToLower(id)); !pinned || a != nil && (a.Key() == key || a.ID == key) {
		return id, nil
	}
	for _, a := range registry.Agents {
		if a.Key() == key {
			return a.ID, nil
		}
	}
	return "", refusal.Errorf("nothing changed: the agent %s that the card was about no longer exists", text.Line(id, 60))
}

const (
	mostVersions = 100
	versionsDir  = ".versions"
)

// An Edit replaces one of an agent's files.
type Edit struct {
	Before, After *agent.Agent
	// File is its usual name.
	File string
	// restores is the number of the version that it brings back, if any.
	restores int
}

// NewEdit checks the replacement of a file, which is named in any letter case.
func NewEdit(registry *agent.Registry, id, file, text string) (Edit, error) {
	text, err := asStored(text)
	if err != nil {
		return Edit{}, err
	}
	return replacement(registry, id, file, text)
}

// Restoring checks the return to a version, which may be longer than an agent could write.
func Restoring(registry *agent.Registry, id string, v Version) (Edit, error) {
	e, err := replacement(registry, id, v.File, v.Text)
	e.restores = v.Number
	return e, err
}

func replacement(registry *agent.Registry, id, file, content string) (e Edit, err error) {
	if e.Before, err = registry.Reread(id); err != nil {
		return e, err
	}
	i := slices.IndexFunc(agent.FileNames(), func(name string) bool { return strings.EqualFold(name, file) })
	if i < 0 {
		return e, refusal.Errorf("an agent has no file %q; %s", text.Line(file, 60), text.Suggest(file, agent.FileNames()))
	}
	e.File = agent.FileNames()[i]
	files, old := maps.Clone(e.Before.Files), e.Before.Files[e.File]
	if content == old.Text {
		return e, refusal.Errorf("%s of %s says just that already", e.File, e.Before.ID)
	}
	files[e.File] = agent.File{Path: old.Path, Text: content}
	if e.After, err = parse(registry, e.Before.Dir, files); err == nil && e.After.IsSecurity() && registry.Default == e.After.ID {
		err = refusal.Errorf("%s answers in chat by default, so it cannot be the security agent; add another for that", e.After.ID)
	}
	return e, err
}

// Change returns the change that keeps the old text as the version with that number, and
// then writes the new one.
func (e Edit) Change() (_ audited.Change, number int, _ error) {
	versions, err := Versions(e.Before)
	if number = 1; len(versions) > 0 {
		number = versions[0].Number + 1
	}
	action, detail := "agent.edited", audit.Detail{"file": e.File, "version": number}
	if e.restores != 0 {
		action, detail["from"] = "agent.restored", e.restores
	}
	return changeOf(e.Before, e.After.Files[e.File].Path, action, detail, func() error { return e.write(number, versions) }), number, err
}

func (e Edit) write(number int, earlier []Version) error {
	dir := filepath.Join(e.Before.Dir, versionsDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := store.WriteFile(filepath.Join(dir, fmt.Sprintf("%d-%s", number, e.File)), []byte(e.Before.Files[e.File].Text)); err != nil {
		return err
	}
	for _, old := range earlier[min(len(earlier), mostVersions-1):] {
		_ = os.Remove(old.path) // one too many does no harm
	}
	return store.WriteFile(e.After.Files[e.File].Path, []byte(e.After.Files[e.File].Text))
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
		if v.Text, err = text.ReadFile(v.path, 1<<20); err != nil {
			return nil, err
		}
		v.ReplacedAt = info.ModTime()
		versions = append(versions, v)
	}
	slices.SortFunc(versions, func(a, b Version) int { return b.Number - a.Number })
	return versions, nil
}
