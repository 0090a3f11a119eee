package audit_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/storetest"
)

func TestChecksFindACutEnd(t *testing.T) {
	db := storetest.Open(t, audit.Schema)
	storetest.Write(t, db, func(tx *store.Tx) error { return audit.Append(tx, audit.System("test"), "a", "", nil) })
	assert.Equal(t, health.OK, audit.Checks(db)[0].Status)

	storetest.Write(t, db, func(tx *store.Tx) error { return tx.Exec(`UPDATE sqlite_sequence SET seq = 2`) })
	f := audit.Checks(db)[0]
	assert.Equal(t, health.Fail, f.Status)
	assert.Contains(t, f.Detail, "row 2 is missing")
}
