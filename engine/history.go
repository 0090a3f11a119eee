package engine

import (
	"encoding/json"
	"slices"

	"countersign/approvals"
	"countersign/engine/internal/journal"
	"countersign/engine/model"
	"countersign/store"
)

// A history is a conversation from its FirstRun on.
type history struct {
	journal.Past
	entries []journal.Entry
	run     int64
	// context is the agent's max_context_tokens, which limits the images that are shown.
	context int
}

func loadHistory(q store.Querier, c journal.Conversation, run journal.Run) (history, error) {
	past, err := journal.PastOf(q, c.ID)
	if err != nil {
		return history{}, err
	}
	entries, err := journal.History(q, c.ID, past.FirstRun, run.Number)
	return history{Past: past, entries: entries, run: run.Number}, err
}

func (h *history) add(m model.Message) {
	for i := range m.Images {
		m.Images[i].Data = nil // the journal has it now
	}
	h.entries = append(h.entries, journal.Entry{Run: h.run, Message: m})
}

func (h *history) hasCall(id string) bool {
	return slices.ContainsFunc(h.entries, func(e journal.Entry) bool { return e.CallID == id })
}

// current returns the messages of the run itself.
func (h *history) current() []journal.Entry {
	start := len(h.entries)
	for start > 0 && h.entries[start-1].Run == h.run {
		start--
	}
	return h.entries[start:]
}

// A pendingCall is a call that the model has made and that has no result yet.
type pendingCall struct {
	model.Call
	position int
	// repeats counts the run's earlier calls of the tool with the same arguments.
	repeats int
}

func (h *history) answered() int {
	n := 0
	for _, e := range h.current() {
		if e.Role == model.RoleTool {
			n++
		}
	}
	return n
}

// nextCall relies on results being stored in the order of the calls.
func (h *history) nextCall() (pendingCall, bool) {
	var calls []model.Call
	for _, e := range h.current() {
		calls = append(calls, e.Calls...)
	}
	position := h.answered()
	if position >= len(calls) {
		return pendingCall{}, false
	}
	next := pendingCall{Call: calls[position], position: position}
	args := sameForm(next.Arguments)
	for _, earlier := range calls[:position] {
		if earlier.Name == next.Name && sameForm(earlier.Arguments) == args {
			next.repeats++
		}
	}
	return next, true
}

func sameForm(args string) string {
	canonical, _ := approvals.Canonical([]byte(args)) // the model client passes on only valid JSON
	return string(canonical)
}

// scrubMessage masks secrets in what a model wrote. Reasoning is signed, so it can only
// be dropped whole.
func scrubMessage(m model.Message, scrub func(string) string) model.Message {
	m.Content = scrub(m.Content)
	for i, call := range m.Calls {
		call.Malformed = scrub(call.Malformed)
		if call.Arguments = scrub(call.Arguments); !json.Valid([]byte(call.Arguments)) {
			call.Arguments, call.Malformed = "{}", call.Arguments
		}
		m.Calls[i] = call
	}
	if scrub(string(m.Reasoning)) != string(m.Reasoning) {
		m.Reasoning = nil
	}
	return m
}
