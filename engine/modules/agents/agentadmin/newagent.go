package agentadmin

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"countersign/engine/agent"
	"countersign/engine/internal/audited"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
)

const mostDrafts = 20

// A NewAgent is an agent that is to be made.
type NewAgent struct {
	ID, Profile string
	// Description and Identity replace the profile's unless they are empty.
	Description, Identity string
}

// Draft returns the agent that the hire would be.
func Draft(registry *agent.Registry, h NewAgent) (*agent.Agent, error) {
	id := strings.ToLower(h.ID)
	if err := cmp.Or(agent.CheckID(id), registry.CheckContext()); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(registry.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// One whose folder has just gone keeps its id until what is stored of it has been set aside.
	if registry.Get(id) != nil {
		return nil, refusal.Errorf("there is an agent %s already; choose another id", id)
	}
	drafts := 0
	for _, entry := range entries {
		if strings.EqualFold(entry.Name(), id) {
			return nil, refusal.Errorf("there is an agent %s already; choose another id", id)
		}
		if _, err := os.Lstat(filepath.Join(registry.Dir, entry.Name(), agent.DraftFile)); err == nil {
			drafts++
		}
	}
	if drafts >= mostDrafts {
		return nil, refusal.Errorf("there are %d drafts, which is the limit; have one activated, or the operator can remove its folder", drafts)
	}
	texts, err := h.texts()
	if err != nil {
		return nil, err
	}
	dir, files := filepath.Join(registry.Dir, id), agent.Files{}
	for name, text := range texts {
		files[name] = agent.File{Path: filepath.Join(dir, name), Text: text}
	}
	return parse(registry, dir, files)
}

// Creating is the change that makes a draft's folder, in one step.
func Creating(a *agent.Agent, profile string) audited.Change {
	return changeOf(a, a.Dir, "agent.created", audit.Detail{"profile": profile}, func() error { return create(a) })
}

func create(a *agent.Agent) error {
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

// Activating is the change that ends an agent's being a draft.
func Activating(a *agent.Agent) audited.Change {
	draft := filepath.Join(a.Dir, agent.DraftFile)
	return changeOf(a, draft, "agent.activated", audit.Detail{"digest": a.Files.Digest()}, func() error {
		return store.Rename(draft, filepath.Join(a.Dir, agent.ActivatedFile))
	})
}
