package audit_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

func TestEveryFieldIsMasked(t *testing.T) {
	const key = "hunter2-hunter2-hunter2"
	db := storetest.Open(t, audit.Schema)
	db.Secrets.Add(key)
	storetest.Write(t, db, func(tx *store.Tx) error {
		return audit.Append(tx, audit.Person(key, key, "task:"+key), "task.created", key, audit.Detail{key: map[string]string{key: key}})
	})
	row, err := audit.Verify(db)
	require.NoError(t, err)
	encoded, err := json.Marshal(row)
	require.NoError(t, err)
	assert.NotContains(t, string(encoded), "hunter2")
}

func TestWeakSecretLeavesWhatTheDetectorsRead(t *testing.T) {
	db := storetest.Open(t, audit.Schema)
	db.Secrets.Add("grafana", "123456", "summary")
	storetest.Write(t, db, func(tx *store.Tx) error {
		return audit.Append(tx, audit.Agent("grafana", "", "r1"), "call.done", "r123456", audit.Detail{"summary": "x"})
	})
	row, err := audit.Head(db)
	require.NoError(t, err)
	assert.Equal(t, []string{"agent:grafana", "r123456", `{"summary":"x"}`}, []string{row.Name, row.Subject, string(row.Detail)})
}
