package taskboard_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/storetest"
	"countersign/taskboard"
)

func TestAClaimIsReleasedOnlyWhileNoServiceRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, running := storetest.Open(t, audit.Schema, taskboard.Schema), true
		check := func() health.Result { return taskboard.Checks(db, func() bool { return running })[0] }
		storetest.Write(t, db, func(tx *store.Tx) error {
			return tx.Exec(`INSERT INTO tasks (id, kind, assignee, status, spec, origin, parent, root, root_run, proposal, lane, budget, claim, lease_until, quiet_since, created_at, updated_at)
				VALUES ('t1', 'work', 'ops', 'in_progress', '{}', '{}', '', 't1', '', '', '', 0, 'r1', ?, 1, 1, 1)`, tx.Now.Add(time.Minute))
		})
		assert.Equal(t, health.OK, check().Status)

		time.Sleep(time.Hour)
		assert.Contains(t, check().Detail, "run out on 1 task (t1)")
		assert.Nil(t, check().Repair)

		running = false
		repair := check().Repair
		running = true
		_, err := repair(t.Context())
		require.ErrorContains(t, err, "started meanwhile")

		running = false
		_, err = repair(t.Context())
		require.NoError(t, err)
		assert.Equal(t, health.OK, check().Status)
	})
}
