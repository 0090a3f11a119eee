package results_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	. "countersign/engine/internal/enginetest"
)

func TestAPersonIsAskedIfASplitMayHaveChangedThePrice(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World, market *prices) {
		for _, c := range [][2]string{{"SPLIT", "2000-01-03"}, {"EARLIER", "1999-12-30"}} {
			inRoom(w, claiming("symbol", c[0], "above", 100))
			market.set(c[0], "2000-01-03", "51")
			price := market.closes[c[0]]
			price.JumpedOn = c[1]
			market.closes[c[0]] = price
		}
		w.Crash(3 * Day)
		assert.Empty(t, outcome(w, 1))
		assert.Contains(t, w.OnlyCard(Room, "1. Yes").Text, "SPLIT closed at 51 USD on 2000-01-03, says the test's market. Its price jumped on 2000-01-03, which may be a split.")
		assert.Equal(t, "false", outcome(w, 2))
	})
}
