package rocketchat

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachEditIsReportedOnceAtAnyAge(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		moderator := r.AddUser("moderator")
		r.start()
		id := r.SayAs(r.Account(), r.alice, "on Tuesday")
		first := r.only()
		ids := map[string]bool{first.ID: true}
		for i, age := range []time.Duration{0, 0, 0, 0, time.Hour, time.Hour, 40 * 24 * time.Hour, 0} {
			live, editor, text := i%2 == 0, r.Account(), fmt.Sprint("version ", i)
			if i%3 == 2 {
				editor = moderator
			}
			if !live {
				r.stop()
			}
			r.Advance(age)
			r.EditAs(editor, id, text)
			if !live {
				r.start()
			}
			e := r.only()
			assert.Equal(t, text, e.Text)
			assert.Equal(t, first.Ref, e.Ref)
			assert.True(t, e.Edited && e.Addressed)
			assert.Equal(t, editor == r.Account(), e.EditedBySender)
			assert.GreaterOrEqual(t, e.SentAt.Sub(first.SentAt), age)
			require.False(t, ids[e.ID], "an edit has an id of its own")
			ids[e.ID] = true

			r.React(r.Account(), id, ":eyes:")
			r.AddPreview(id)
			r.stop()
			r.start()
			assert.Empty(t, r.news())
		}
	})
}

func TestAnEditOfAMessageFromBeforeTheFirstStartCounts(t *testing.T) {
	r := newRig(t)
	id := r.SayAs(r.Account(), r.alice, "old")
	r.Advance(time.Hour)
	r.start()
	r.EditAs(r.Account(), id, "!approve K7Q2") // as a press does while the person is editing
	e := r.only()
	assert.Equal(t, "!approve K7Q2", e.Text)
	assert.True(t, e.Edited)
}

func TestAnEarlierVersionThatComesLateIsNoNews(t *testing.T) {
	const sent = timestamp(1e12)
	var p position
	assert.True(t, p.markSeen(message{ID: "M", Sent: sent, Edited: sent + 2}))
	assert.False(t, p.markSeen(message{ID: "M", Sent: sent, Edited: sent + 1}))
	assert.False(t, p.markSeen(message{ID: "M", Sent: sent}))
	assert.True(t, p.markSeen(message{ID: "fast clock", Sent: sent + 9000}))
	assert.True(t, p.markSeen(message{ID: "fast clock", Sent: sent + 9000, Edited: sent + 1}))
}
