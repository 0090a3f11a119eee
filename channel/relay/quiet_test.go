package relay_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store/text"
)

func TestQuietHoursSilenceCardsAndNoticesToThatPerson(t *testing.T) {
	scene(t, func(w *world) {
		// The clock starts at midnight UTC, which is 23:00 in this zone.
		w.configure(func(c *relay.Config) {
			c.Zone, c.QuietHours = time.FixedZone("west", -3600), map[string]text.Hours{"alice": {From: 22 * 60, Until: 23*60 + 30}}
		})
		var last atomic.Pointer[channel.Message]
		w.a.OnSend(func(m channel.Message) (bool, error) {
			last.Store(&m)
			return true, nil
		})
		w.start()
		silent := func(to relay.Address, kind relay.Kind) bool {
			w.post(to, kind, "text")
			w.pass(5 * time.Second)
			return last.Swap(nil).Silent
		}
		w.postCard(openCard("card"), aliceOnA)
		w.pass(5 * time.Second)
		assert.True(t, last.Swap(nil).Silent)
		assert.True(t, silent(aliceOnA, relay.Notice))
		assert.True(t, silent(relay.Address{Person: "alice"}, relay.Notice))
		assert.False(t, silent(aliceOnA, relay.Reply))
		assert.False(t, silent(bobOnA, relay.Notice))
		assert.False(t, silent(roomOnA, relay.Notice))
		w.pass(30 * time.Minute)
		assert.False(t, silent(aliceOnA, relay.Notice))
	})
}
