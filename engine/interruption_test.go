package engine_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/storetest"
)

// jumpClock moves the stored times the other way, as fake time cannot jump.
func jumpClock(w *World, d time.Duration) {
	names := []string{"chat"}
	outbox := relay.NewOutbox(func() relay.Config { return relay.Config{Channels: names, Fallback: names} })
	service := approvals.NewService(outbox, func() approvals.Config { return approvals.Config{Channels: names, Zone: time.UTC} })
	e := engine.New(&module.Host{DB: w.DB, Outbox: outbox, Approvals: service}, nil)
	storetest.Write(w.T, w.DB, func(tx *store.Tx) (err error) {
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
	w.DB.WakeAll()
	w.Wait(time.Second)
}

func TestAClockSetBackProlongsNoCardScheduleOrHold(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.LoadTaskFiles("hourly", TaskFile("check", "schedule: @hourly"))
		w.Say(Carol, DM(Carol), deployProd)
		jumpClock(w, -2*time.Hour)
		w.Crash(2 * time.Hour)
		assert.Empty(t, w.Subtasks("hourly"), "after a small step, it waits for the time that it had reached")

		storetest.Write(t, w.DB, func(tx *store.Tx) error {
			return tx.Exec(`INSERT INTO troubles VALUES ('chat', 'send', '', 0, 0, 'rate', '', '', ?, 1, ?, 1, 0)`, tx.Now, tx.Now.Add(30*time.Second))
		})
		jumpClock(w, -365*24*time.Hour)
		w.Wait(time.Hour)
		assert.Contains(t, w.Say(Alice, Room, "/pending"), "p1")
		assert.Len(t, w.Subtasks("hourly"), 1)
		w.Crash(23 * time.Hour)
		assert.Equal(t, approvals.Expired, w.Proposal("p1").State)
	})
}

func TestASuspendCostsNoRunItsTask(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetScript(AnswersAfter(time.Minute, "finished"))
		w.Say(Carol, Room, "/delegate ops work")
		jumpClock(w, 8*time.Hour)
		w.Wait(2 * time.Minute)
		assert.Contains(t, w.Transcript(Room), "finished")
		assert.Len(t, w.Requests(), 1)
		assert.Empty(t, w.Audited("task.nudged"))
	})
}
