package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	. "countersign/engine/internal/enginetest"
	"countersign/store"
	"countersign/store/storetest"
)

func TestAnUnreadableRowIsSetAsideAndTheOthersGoOn(t *testing.T) {
	for name, damage := range map[string]string{
		"a conversation":       `UPDATE conversations SET direct = 'yes' WHERE id = 1`,
		"a waiting input":      `UPDATE inputs SET files = '{' WHERE conversation = 1`,
		"a task":               `UPDATE tasks SET spec = '{"priority": "high"}' WHERE id = 't1'`,
		"an action's task":     `UPDATE tasks SET late = 'very' WHERE kind = 'action'`,
		"an approved proposal": `UPDATE proposals SET facts = '[' WHERE id = 'p1'`,
		"a pending proposal":   `UPDATE proposals SET notes = '{', expires_at = 1 WHERE id = 'p2'`,
	} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				w.Say(Carol, DM(Carol), deployProd)
				w.Say(Carol, DM(Carol), OrderFor("deploy", "target", "test"))
				w.Say(Alice, Room, "/pause")
				w.Say(Carol, DM(Carol), "this waits")
				w.Say(Carol, Room, "/delegate ops the first task")
				w.Say(Carol, Room, "/delegate research the second task")
				w.Press(Alice, w.WithButton(DM(Alice), "Approve")[0], "Approve")
				w.Say(Bob, DM(Bob), "so does this")
				storetest.Write(t, w.DB, func(tx *store.Tx) error { return tx.Exec(damage) })
				w.Say(Alice, Room, "/resume")
				w.DB.WakeAll()
				w.Wait(0)

				assert.Contains(t, w.Transcript(DM(Bob)), "so does this")
				assert.Contains(t, w.Transcript(Room), "told: ")
				assert.Equal(t, "done", string(w.Task("t2").Status))
				assert.Regexp(t, `(?s)⚠️.*(cannot|could not) be read`, w.Transcript(DM(Alice))+w.Transcript(DM(Carol)))
				assert.Contains(t, w.Say(Carol, DM(Carol), "and now?"), "and now?")
				assert.Contains(t, w.Say(Alice, Room, "/tasks"), "t1")
			})
		})
	}
}
