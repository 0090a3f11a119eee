package engine

import (
	"encoding/json"
	"slices"

	"countersign/approvals"
	"countersign/engine/internal/journal"
	"countersign/engine/model"
	"countersign/store"
)

// bytesPerToken errs towards too many tokens for prose, and is about right for code.
const bytesPerToken = 3

// A history is what the model is shown of a conversation. It is only ever cut between
// runs, so no call is parted from its result.
type history struct {
	entries []journal.Entry
	run     int64
	trimmed bool
}

func loadHistory(q store.Querier, c journal.Conversation, run journal.Run) (history, error) {
	entries, err := journal.History(q, c.ID, c.FirstRun, run.Number)
	return history{entries: entries, run: run.Number}, err
}

func (h *history) add(m model.Message) {
	h.entries = append(h.entries, journal.Entry{Run: h.run, Message: m})
}

func (h *history) firstRun() int64 {
	if len(h.entries) == 0 {
		return h.run
	}
	return h.entries[0].Run
}

// lacks reports whether the run with that number has been trimmed from the conversation.
func (h *history) lacks(run int64, c journal.Conversation) bool {
	return (h.trimmed || c.FirstRun > 0) && run < h.firstRun()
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

func tokens(entries []journal.Entry) int {
	size := 0
	for _, e := range entries {
		size += len(e.Content) + len(e.Reasoning)
		for _, call := range e.Calls {
			size += len(call.Name) + len(call.Arguments)
		}
	}
	return size / bytesPerToken
}

// fit drops the oldest runs once the history is over the limit, and reports whether it
// is within it. It drops down to half, so that the provider's cache lasts many turns.
func (h *history) fit(limit int) bool {
	size := tokens(h.entries)
	if size <= limit {
		return true
	}
	for size > limit/2 && h.firstRun() != h.run {
		oldest := h.firstRun()
		end := slices.IndexFunc(h.entries, func(e journal.Entry) bool { return e.Run != oldest })
		if end < 0 {
			end = len(h.entries)
		}
		size -= tokens(h.entries[:end])
		h.entries, h.trimmed = h.entries[end:], true
	}
	return tokens(h.entries) <= limit
}

// forgetEarlierRuns keeps only the run itself, and reports whether that changed anything.
func (h *history) forgetEarlierRuns() bool {
	if h.firstRun() == h.run {
		return false
	}
	h.entries, h.trimmed = h.current(), true
	return true
}

// messages joins user messages that follow each other, which some chat templates demand.
func (h *history) messages(system, reminder string) []model.Message {
	messages := []model.Message{{Role: model.RoleSystem, Content: system}}
	for _, e := range h.entries {
		if e.Run == h.run && reminder != "" {
			e.Content, reminder = reminder+"\n\n"+e.Content, ""
		}
		if last := &messages[len(messages)-1]; e.Role == model.RoleUser && last.Role == model.RoleUser {
			last.Content += "\n\n" + e.Content
		} else {
			messages = append(messages, e.Message)
		}
	}
	return messages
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
