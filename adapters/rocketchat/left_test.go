package rocketchat

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCursorOfARoomThatWasLeftGoesAfterAWeek(t *testing.T) {
	r := newRig(t)
	other := r.AddRoom("other", r.UserID, r.Account())
	r.in.cursors["room:left-long-ago"] = fmt.Sprintf(`{"through":1,"left":%d}`, time.Now().Add(-8*24*time.Hour).UnixMilli())
	cursors := func() map[string]string {
		r.news()
		all, err := r.in.Cursors(t.Context())
		require.NoError(t, err)
		return all
	}
	r.start()
	assert.NotContains(t, cursors(), "room:left-long-ago")

	r.stop()
	r.Leave(r.UserID, other)
	r.start()
	assert.Contains(t, cursors()["room:"+other.Chat], `"left":`)

	r.stop()
	r.Join(r.UserID, other)
	r.start()
	assert.NotContains(t, cursors()["room:"+other.Chat], `"left":`)
}
