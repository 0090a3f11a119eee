package results

import (
	"fmt"

	"countersign/store"
)

const (
	// leastScored is how many resolved claims a rate or a score needs. With fewer, it is mostly luck.
	leastScored = 30
	bins        = 10
)

// A Scorecard sums up an agent's claims.
type Scorecard struct {
	Agent string `json:"agent"`
	Open  int    `json:"open"`
	Void  int    `json:"void"`
	// Resolved counts the hits and the misses.
	Resolved int `json:"resolved"`
	Hits     int `json:"hits"`
	Misses   int `json:"misses"`

	// The rest are left out below 30 resolved claims.
	HitRate *float64 `json:"hit_rate,omitempty"`
	// Brier is the mean squared difference between confidence and outcome.
	Brier       *float64 `json:"brier_score,omitempty"`
	Calibration []Bin    `json:"calibration,omitempty"`
}

// A Bin is the resolved claims whose confidence lies in one tenth of the range.
type Bin struct {
	// Confidence is their mean, and TrueRate the share of them that came true.
	Confidence float64 `json:"confidence"`
	TrueRate   float64 `json:"true_rate"`
	Claims     int     `json:"claims"`
	True       int     `json:"true"`
}

func (b Bin) String() string {
	return fmt.Sprintf("Said %.0f%%, and %.0f%% came true (%d of %d)", 100*b.Confidence, 100*b.TrueRate, b.True, b.Claims)
}

// isHit reports whether the outcome is the one that the confidence leaned to. At one half, the statement is taken at its word.
func isHit(confidence float64, outcome Outcome) bool { return (confidence >= 0.5) == (outcome == True) }

// A tally counts the claims that are alike in what the score goes by.
type tally struct {
	confidence float64
	outcome    Outcome
	claims     int
}

func (v view) scorecard(q store.Querier) (Scorecard, error) {
	tallies, err := store.All(q, func(t *tally) []any { return []any{&t.confidence, &t.outcome, &t.claims} },
		`SELECT confidence, outcome, count(*) FROM claims WHERE `+visible+`GROUP BY confidence, outcome`, v.args()...)
	s := score(tallies)
	s.Agent = v.agent
	return s, err
}

func score(tallies []tally) (s Scorecard) {
	var squares float64
	var binned [bins]Bin
	for _, t := range tallies {
		switch {
		case t.outcome == "":
			s.Open += t.claims
			continue
		case t.outcome == Void:
			s.Void += t.claims
			continue
		case isHit(t.confidence, t.outcome):
			s.Hits += t.claims
		default:
			s.Misses += t.claims
		}
		bin, off := &binned[min(int(t.confidence*bins), bins-1)], t.confidence
		if t.outcome == True {
			bin.True, off = bin.True+t.claims, 1-t.confidence
		}
		bin.Claims += t.claims
		bin.Confidence += t.confidence * float64(t.claims)
		squares += off * off * float64(t.claims)
	}
	if s.Resolved = s.Hits + s.Misses; s.Resolved < leastScored {
		return s
	}
	s.HitRate, s.Brier = new(float64(s.Hits)/float64(s.Resolved)), new(squares/float64(s.Resolved))
	for _, bin := range binned {
		if n := float64(bin.Claims); n > 0 {
			bin.Confidence, bin.TrueRate = bin.Confidence/n, float64(bin.True)/n
			s.Calibration = append(s.Calibration, bin)
		}
	}
	return s
}

// Lines puts the scorecard in words, without its calibration. They are the same for people and for the agent.
func (s Scorecard) Lines() []string {
	counts := fmt.Sprintf("Claims: %d hit, %d missed, %d void, %d open.", s.Hits, s.Misses, s.Void, s.Open)
	if s.Brier == nil {
		return []string{counts, fmt.Sprintf("A score needs %d resolved claims, and there are %d.", leastScored, s.Resolved)}
	}
	return []string{counts, fmt.Sprintf("Hit rate: %.0f%%. Brier score: %.3f (0 is perfect, and always saying 50%% gets 0.25).", 100**s.HitRate, *s.Brier)}
}
