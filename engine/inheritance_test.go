package engine_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/engine/control"
	"countersign/engine/script"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

// Scripts and grants outlive an agent's runs, which retention deletes.
func TestANewAgentInheritsNoScriptOrGrant(t *testing.T) {
	for name, leave := range map[string]func(*store.Tx) error{
		"script": func(tx *store.Tx) error {
			return script.Save(tx, audit.System("test"), script.New("scribe", "tidy", "true"))
		},
		"grant": func(tx *store.Tx) error {
			return tx.Exec(`INSERT INTO grants (agent, tool, scope, granted_by, created_at) VALUES ('scribe', 'deploy', 'prod', 'alice', ?)`, tx.Now)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inStaffWorld(t, func(t *testing.T, w *webWorld) {
				storetest.Write(t, w.db, leave)
				w.ask(hiring)
				assert.Contains(t, w.lastRequest(), "the id scribe has been in use")
				err := w.actVia("cli", alice, func(tx *store.Tx, by control.Actor) error {
					_, err := w.control.AddAgent(tx, by, control.Hire{ID: "Scribe"})
					return err
				})
				assert.ErrorContains(t, err, "the id scribe has been in use")
				assert.NoDirExists(t, filepath.Join(w.dir, "scribe"))

				w.askElsewhere(orderFor("agent_create", "id", "clerk", "identity", "You take notes."))
				assert.DirExists(t, filepath.Join(w.dir, "clerk"))
			})
		})
	}
}
