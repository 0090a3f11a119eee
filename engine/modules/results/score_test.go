package results

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestTheScoreAgreesWithItsDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tallies []tally
		var squares float64
		var resolved, cameTrue int
		for range rapid.IntRange(0, 80).Draw(t, "claims") {
			each := tally{rapid.Float64Range(0, 1).Draw(t, "confidence"), rapid.SampledFrom([]Outcome{"", True, False, True, False, Void}).Draw(t, "outcome"), 1}
			tallies = append(tallies, each)
			if happened, scored := map[Outcome]float64{True: 1, False: 0}[each.outcome]; scored {
				squares, resolved, cameTrue = squares+(each.confidence-happened)*(each.confidence-happened), resolved+1, cameTrue+int(happened)
			}
		}
		s := score(tallies)
		require.Equal(t, len(tallies), s.Open+s.Void+s.Hits+s.Misses)
		if resolved < 30 {
			require.Equal(t, Scorecard{Open: s.Open, Void: s.Void, Resolved: resolved, Hits: s.Hits, Misses: s.Misses}, s)
			return
		}
		require.InDelta(t, squares/float64(resolved), *s.Brier, 1e-12)
		for _, bin := range s.Calibration {
			resolved, cameTrue = resolved-bin.Claims, cameTrue-bin.True
		}
		require.Equal(t, [2]int{}, [2]int{resolved, cameTrue}, "the bins hold each claim once")
	})
}

func TestAnAnswerIsReadOnlyIfItIsClear(t *testing.T) {
	for answer, want := range map[string]Outcome{
		"Yes": True, " TRUE.": True, "no, it slipped": False, "No - sadly": False, "Cannot tell": Void,
		"No idea": "", "yes and no": "", "Yes?": "", "no-one knows": "", "1.5 percent short": "", "": "",
	} {
		assert.Equal(t, want, outcomeOf(answer), answer)
	}
}
