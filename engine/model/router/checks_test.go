package router

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/agent"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

func TestChecksTellWhyAChangedModelIsNotInForce(t *testing.T) {
	db := storetest.Open(t, audit.Schema, Schema)
	old := Wanted{Model: model.Config{BaseURL: "http://127.0.0.1:1", Name: "old"}, Agents: []*agent.Agent{{ID: "ops"}}}
	changed := old
	changed.Model.Name = "new"
	assert.Empty(t, changed.Checks(db), "a first model needs no probe")

	require.NoError(t, New(db, nil).Apply(t.Context(), old))
	assert.Contains(t, changed.Checks(db)[0].Detail, "has passed its probe")

	storetest.Write(t, db, func(tx *store.Tx) error {
		return tx.Exec(`UPDATE agent_models SET refused = ?, cause = 'No tool call.'`, identity(changed.Model))
	})
	assert.Contains(t, changed.Checks(db)[0].Detail, "failed its probe: No tool call.")
	assert.Empty(t, old.Checks(db), "setting it back ends the warning")
}
