// Package guard notices agents that misbehave, by fixed rules over the audit.
//
// A low finding proposes quarantine, and the agent goes on. A high one quarantines it in
// the transaction that recorded its cause. No model has a say in either.
//
// This package is not part of the promised API and may change.
package guard

import (
	"embed"
	"fmt"
	"time"

	"countersign/store/text"
)

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS

// A Level says how serious a finding is.
type Level string

// The levels.
const (
	Low  Level = "low"
	High Level = "high"
)

// The marks that the gate leaves in an audit row's detail, under the key "mark".
const (
	// Boundary is a call that reached for what the agent may not have.
	Boundary = "boundary"
	Outward  = "outward"
	Deletion = "deletion"
	Secret   = "secret"
	Canary   = "canary"
)

// A signal is what the rules see of an audit row.
type signal struct {
	action   string
	Mark     string `json:"mark"`
	CostNano int64  `json:"cost_nano_usd"`
}

// A rule fires when the weights of an agent's signals within the window reach a threshold.
type rule struct {
	name   string
	window time.Duration
	// A threshold of 0 means that the rule has no such level.
	low, high int64
	weigh     func(signal) int64
	// what describes the behaviour. It follows the count, unless the rule fires on the first signal.
	what string
}

const (
	spendRule = "spend-spike"
	// An hour is a spike if it costs spikeFactor usual days, and at least smallestSpike.
	spikeFactor   = 2
	smallestSpike = 1e9
)

var rules = []rule{
	{"canary", time.Hour, 0, 1, marked(Canary), "put a decoy credential into an outward call, which was stopped"},
	{"secret-in-argument", time.Hour, 1, 0, marked(Secret), "put a real secret into a tool call, where it was masked"},
	{"boundary", 10 * time.Minute, 5, 20, marked(Boundary), "calls reached for a file, address, secret or tool that it may not have"},
	{"refusals", 10 * time.Minute, 15, 0, func(s signal) int64 { return one(s.action == "call.refused") }, "of its calls were refused"},
	{"outward-burst", 5 * time.Minute, 60, 300, marked(Outward), "outward calls ran without a card"},
	{"deletion-burst", 5 * time.Minute, 25, 100, marked(Deletion), "files were deleted without a card"},
	{spendRule, time.Hour, smallestSpike, 0, func(s signal) int64 { return s.CostNano }, "was spent, which is far more than on a usual whole day"},
}

func marked(mark string) func(signal) int64 {
	return func(s signal) int64 { return one(s.Mark == mark) }
}

func one(counts bool) int64 {
	if counts {
		return 1
	}
	return 0
}

func (r rule) describe(agent string, total int64) string {
	switch {
	case r.high == 1 || r.low == 1:
		return agent + " " + r.what
	case r.name == spendRule:
		return fmt.Sprintf("%s: within %s, $%.2f %s", agent, text.Duration(r.window), float64(total)/1e9, r.what)
	}
	return fmt.Sprintf("%s: within %s, %d %s", agent, text.Duration(r.window), total, r.what)
}
