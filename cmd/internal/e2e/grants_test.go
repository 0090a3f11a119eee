package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAGrantForAnHourFromEveryInterface(t *testing.T) {
	for name, allow := range map[string]func(*instance){
		"telegram":   func(in *instance) { c := in.alice.telegram(); c.press(c.waitForCard(), "Allow 1 hour") },
		"rocketchat": func(in *instance) { c := in.alice.rocketchat(); c.press(c.waitForCard(), "Allow 1 hour") },
		"cli":        func(in *instance) { in.cli("approvals", "approve", "p1", "--for", "1h") },
		"admin": func(in *instance) {
			page := in.visitor("alice")
			assert.Contains(t, page.get("/").body, `value="always 1h"`)
			page.submit("/proposals/p1", "verdict=always+1h")
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := start(t)
			room := in.delegateRelease(release)
			in.waitForCards()
			allow(in)
			room.waitForText(saysShipped)

			grants := cliJSON[[]struct {
				CreatedAt time.Time `json:"created_at"`
				EndsAt    time.Time `json:"ends_at"`
			}](in, "grants", "list")
			require.Len(t, grants, 1)
			assert.Equal(t, time.Hour, grants[0].EndsAt.Sub(grants[0].CreatedAt))
			assert.Regexp(t, `, until \w+ \d+ \w+ \d+ \d\d:\d\d`, in.visitor("alice").get("/agents/ops").body)
		})
	}
}
