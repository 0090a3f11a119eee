package engine_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel/people"
	"countersign/engine"
	"countersign/engine/budget"
	"countersign/engine/control"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/storetest"
	"countersign/taskboard"
)

func TestCallChecksFollowACallThatNeverEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := storetest.Open(t, audit.Schema, people.Schema, approvals.Schema, engine.Schema, taskboard.Schema, budget.Schema, guard.Schema)
		storetest.Write(t, db, func(tx *store.Tx) error {
			return errors.Join(
				tx.Exec(`INSERT INTO conversations (agent, person, channel, chat, direct, thread, scope, session) VALUES ('ops', '', '', '', 0, '', '', '')`),
				tx.Exec(`INSERT INTO runs (conversation, agent, task, occasion, parent, root, state, started_at) VALUES (1, 'ops', '', '', '', '', 'running', ?)`, tx.Now),
				tx.Exec(`INSERT INTO messages VALUES (1, 1, 1, 'assistant', '{}', ?)`, tx.Now),
				tx.Exec(`INSERT INTO calls VALUES (1, 0, 'file_write', '', 'running', '', 1, '', 0, 1)`))
		})
		assert.Equal(t, health.OK, control.CallChecks(db, true)[0].Status)
		assert.Contains(t, control.CallChecks(db, false)[0].Detail, "when the service ended")
		time.Sleep(time.Hour)
		assert.Contains(t, control.CallChecks(db, true)[0].Detail, "longer than any call should")

		storetest.Write(t, db, func(tx *store.Tx) error { return tx.Exec(`UPDATE calls SET state = 'unknown'`) })
		assert.Contains(t, control.CallChecks(db, true)[0].Detail, "file_write took effect is unknown")
		time.Sleep(30 * 24 * time.Hour)
		assert.Equal(t, health.Warn, control.CallChecks(db, true)[0].Status, "only a person ends the warning")
		storetest.Write(t, db, func(tx *store.Tx) error { return tx.Exec(`UPDATE calls SET dismissed = 'checked'`) })
		assert.Equal(t, health.OK, control.CallChecks(db, true)[0].Status)
	})
}
