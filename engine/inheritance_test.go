package engine_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/store"
	"countersign/store/storetest"
)

func TestAnAgentCannotHireUnderAnIDThatASecretWaitsFor(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		storetest.Write(t, w.db, func(tx *store.Tx) error {
			return tx.Exec(`INSERT INTO secrets (name, sealed, agents, hosts, updated_at) VALUES ('deploy', x'', '["scribe"]', '[]', ?)`, tx.Now)
		})
		w.ask(hiring)
		assert.Contains(t, w.lastRequest(), "a secret is bound to the id scribe")
		assert.NoDirExists(t, filepath.Join(w.dir, "scribe"))

		w.askElsewhere(orderFor("agent_create", "id", "clerk", "identity", "You take notes."))
		assert.DirExists(t, filepath.Join(w.dir, "clerk"))
	})
}
