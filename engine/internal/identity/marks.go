package identity

import (
	"os"
	"path/filepath"

	"countersign/engine/agent"
	"countersign/engine/internal/taint"
	"countersign/store"
)

// inheritMarks marks the files that a new agent's folder came with. A copy gets all marks on the
// original's files. Of any other agent, a mark is taken over if this folder has a file at its path,
// as files can be copied or kept without the key.
func inheritMarks(tx *store.Tx, e agent.Entry, original string) error {
	a := &agent.Agent{ID: e.ID, Dir: e.Dir}
	files, _ := os.ReadDir(a.Workspace()) // a new agent usually has no workspace yet
	skills, _ := os.ReadDir(filepath.Join(a.Dir, "skills"))
	if original == "" && len(files) == 0 && len(skills) == 0 {
		return nil
	}
	marks, err := store.All(tx, func(m *taint.Mark) []any { return []any{&m.Kind, &m.Agent, &m.Name, &m.Source} },
		`SELECT kind, iif(kind = 'draft', name, agent), name, source FROM taint_marks WHERE kind IN ('file', 'skill', 'draft')`)
	if err != nil {
		return err
	}
	for _, m := range marks {
		carrier, applies := taint.Carrier{Kind: m.Kind, Agent: a.ID, Name: m.Name}, m.Agent == original
		switch {
		case m.Agent == "": // a skill that all agents share
			continue
		case m.Kind == "draft":
			carrier = taint.Carrier{Kind: m.Kind, Name: a.ID}
		case m.Kind == "skill":
			applies = applies || exists(filepath.Join(a.Dir, "skills", m.Name))
		case m.Name == taint.Everything:
			applies = applies || IsGone(m.Agent) && len(files) > 0
		default:
			applies = applies || exists(filepath.Join(a.Workspace(), m.Name))
		}
		if !applies {
			continue
		}
		if err := carrier.Mark(tx, m.Source); err != nil {
			return err
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
