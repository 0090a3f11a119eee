package engine_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/control"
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
			inStaffWorld(t, func(t *testing.T, w *webWorld) {
				w.putSkill("deploy=deny")
				w.putFile("ops/.versions/1-Soul.md", "Be brief.")
				killed := errors.New("killed")
				require.ErrorIs(t, w.actVia("cli", alice, func(tx *store.Tx, by control.Actor) error {
					assert.NoError(t, change(w.host, tx, by))
					return killed
				}), killed)
				w.crash(0)
				w.crash(0)
				require.Len(t, w.audited(action), 1)
				assert.Equal(t, "person:alice", w.audited(action)[0].Name)
			})
		})
	}
}
