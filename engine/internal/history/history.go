// Package history is a conversation as one run sees it: which call comes next, what fits
// the model's context, and where it can be cut for a summary.
package history

import (
	"slices"

	"countersign/approvals"
	"countersign/engine/internal/journal"
	"countersign/engine/model"
	"countersign/store"
)

// A History is a conversation from its FirstRun on.
type History struct {
	journal.Past
	Entries []journal.Entry
	run     int64
	// Context is the agent's max_context_tokens, which limits the images that are shown.
	Context int
}

// Load reads what the run's conversation holds, up to that run.
func Load(q store.Querier, c journal.Conversation, run journal.Run) (History, error) {
	past, err := journal.PastOf(q, c.ID)
	if err != nil {
		return History{}, err
	}
	entries, err := journal.History(q, c.ID, past.FirstRun, run.Number)
	return History{Past: past, Entries: entries, run: run.Number}, err
}

// Add appends a message that has been stored.
func (h *History) Add(m model.Message) {
	for i := range m.Images {
		m.Images[i].Data = nil // the journal has it now
	}
	h.Entries = append(h.Entries, journal.Entry{Run: h.run, Message: m})
}

// HasCall reports whether a call with that id has its result.
func (h *History) HasCall(id string) bool {
	return slices.ContainsFunc(h.Entries, func(e journal.Entry) bool { return e.CallID == id })
}

// Current returns the messages of the run itself.
func (h *History) Current() []journal.Entry {
	start := len(h.Entries)
	for start > 0 && h.Entries[start-1].Run == h.run {
		start--
	}
	return h.Entries[start:]
}

// A Pending call is one that the model has made and that has no result yet.
type Pending struct {
	model.Call
	// Position counts the run's calls from 0.
	Position int
	// Repeats counts the run's earlier calls of the tool with the same arguments.
	Repeats int
}

// Answered counts the run's calls that have a result.
func (h *History) Answered() int {
	n := 0
	for _, e := range h.Current() {
		if e.Role == model.RoleTool {
			n++
		}
	}
	return n
}

// NextCall returns the first call without a result. It relies on results being stored in the order of the calls.
func (h *History) NextCall() (Pending, bool) {
	var calls []model.Call
	for _, e := range h.Current() {
		calls = append(calls, e.Calls...)
	}
	position := h.Answered()
	if position >= len(calls) {
		return Pending{}, false
	}
	next := Pending{Call: calls[position], Position: position}
	args := SameForm(next.Arguments)
	for _, earlier := range calls[:position] {
		if earlier.Name == next.Name && SameForm(earlier.Arguments) == args {
			next.Repeats++
		}
	}
	return next, true
}

// SameForm returns arguments in the form in which equal ones are the same text.
func SameForm(args string) string {
	canonical, _ := approvals.Canonical([]byte(args)) // the model client passes on only valid JSON
	return string(canonical)
}
