package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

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
			inWorld(t, func(t *testing.T, w *world) {
				w.say(carol, dm(carol), deployProd)
				w.say(carol, dm(carol), orderFor("deploy", "target", "test"))
				w.say(alice, room, "/pause")
				w.say(carol, dm(carol), "this waits")
				w.say(carol, room, "/delegate ops the first task")
				w.say(carol, room, "/delegate research the second task")
				w.press(alice, w.withButton(dm(alice), "Approve")[0], "Approve")
				w.say(bob, dm(bob), "so does this")
				storetest.Write(t, w.db, func(tx *store.Tx) error { return tx.Exec(damage) })
				w.say(alice, room, "/resume")
				w.db.WakeAll()
				w.wait(0)

				assert.Contains(t, w.text(dm(bob)), "so does this")
				assert.Contains(t, w.text(room), "told: ")
				assert.Equal(t, "done", string(w.task("t2").Status))
				assert.Regexp(t, `(?s)⚠️.*(cannot|could not) be read`, w.text(dm(alice))+w.text(dm(carol)))
				assert.Contains(t, w.say(carol, dm(carol), "and now?"), "and now?")
				assert.Contains(t, w.say(alice, room, "/tasks"), "t1")
			})
		})
	}
}
