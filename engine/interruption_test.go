package engine_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/storetest"
)

// jumpClock moves the stored times the other way, as fake time cannot jump.
func (w *world) jumpClock(d time.Duration) {
	names := []string{"chat"}
	outbox := relay.NewOutbox(func() relay.Config { return relay.Config{Channels: names, Fallback: names} })
	book := approvals.NewService(outbox, func() approvals.Config { return approvals.Config{Channels: names, Zone: time.UTC} })
	e := engine.New(&module.Host{DB: w.db, Outbox: outbox, Approvals: book}, nil)
	storetest.Write(w.t, w.db, func(tx *store.Tx) (err error) {
		for _, move := range []string{
			`UPDATE proposals SET expires_at = expires_at - ?1`,
			`UPDATE tasks SET due_at = due_at - ?1, scheduled_for = scheduled_for - ?1 WHERE due_at > 0`,
			`UPDATE tasks SET lease_until = lease_until - ?1, quiet_since = quiet_since - ?1 WHERE claim != ''`,
			`UPDATE troubles SET hold_until = hold_until - ?1`,
		} {
			err = errors.Join(err, tx.Exec(move, d.Milliseconds()))
		}
		return errors.Join(err, e.ClockJumped(tx, d))
	})
	w.db.WakeAll()
	w.wait(time.Second)
}

func TestAClockSetBackProlongsNoCardScheduleOrHold(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.loadFiles("hourly", taskFile("check", "schedule: @hourly"))
		w.say(carol, dm(carol), deployProd)
		w.jumpClock(-2 * time.Hour)
		w.crash(2 * time.Hour)
		assert.Empty(t, w.below("hourly"), "after a small step, it waits for the time that it had reached")

		storetest.Write(t, w.db, func(tx *store.Tx) error {
			return tx.Exec(`INSERT INTO troubles VALUES ('chat', 'send', '', 0, 0, 'rate', '', '', ?, 1, ?, 1, 0)`, tx.Now, tx.Now.Add(30*time.Second))
		})
		w.jumpClock(-365 * 24 * time.Hour)
		w.wait(time.Hour)
		assert.Contains(t, w.say(alice, room, "/pending"), "p1")
		assert.Len(t, w.below("hourly"), 1)
		w.crash(23 * time.Hour)
		assert.Equal(t, approvals.Expired, w.proposal("p1").State)
	})
}

func TestASuspendCostsNoRunItsTask(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setScript(answersAfter(time.Minute, "finished"))
		w.say(carol, room, "/delegate ops work")
		w.jumpClock(8 * time.Hour)
		w.wait(2 * time.Minute)
		assert.Contains(t, w.text(room), "finished")
		assert.Len(t, w.asked(), 1)
		assert.Empty(t, w.audited("task.nudged"))
	})
}
