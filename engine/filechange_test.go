package engine_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/control"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/module"
	"countersign/engine/modules/agents"
	"countersign/engine/modules/agents/agentadmin"
	"countersign/engine/modules/skills"
	"countersign/store"
)

func TestAChangeToFilesThatNeverCommittedIsAuditedAtTheNextStart(t *testing.T) {
	for action, change := range map[string]func(*module.Host, *store.Tx, control.Actor) error{
		"agent.created": func(c *module.Host, tx *store.Tx, by control.Actor) error {
			_, err := agents.Add(c, tx, by, agentadmin.NewAgent{ID: "scribe"})
			return err
		},
		"agent.restored": func(c *module.Host, tx *store.Tx, by control.Actor) error {
			_, err := agents.RestoreVersion(c, tx, by, "ops", 1)
			return err
		},
		"skill.removed": func(c *module.Host, tx *store.Tx, by control.Actor) error {
			return skills.Remove(c, tx, by, "ops/ship")
		},
	} {
		t.Run(action, func(t *testing.T) {
			InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
				putSkill(w.World, "deploy=deny")
				w.PutFile("ops/.versions/1-Soul.md", "Be brief.")
				killed := errors.New("killed")
				require.ErrorIs(t, w.ActVia("cli", Alice, func(tx *store.Tx, by control.Actor) error {
					assert.NoError(t, change(w.Host, tx, by))
					return killed
				}), killed)
				w.Crash(0)
				w.Crash(0)
				require.Len(t, w.Audited(action), 1)
				assert.Equal(t, "person:alice", w.Audited(action)[0].Name)
			})
		})
	}
}
