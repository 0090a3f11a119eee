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

	// calls are all that the run has made, in order. answered counts those that have a result.
	calls    []Pending
	answered int
	// made counts those calls by tool and arguments.
	made map[callKey]int
}

type callKey struct{ tool, args string }

// Load reads what the run's conversation holds, up to that run.
func Load(q store.Querier, c journal.Conversation, run journal.Run) (History, error) {
	past, err := journal.PastOf(q, c.ID)
	if err != nil {
		return History{}, err
	}
	entries, err := journal.History(q, c.ID, past.FirstRun, run.Number)
	if err != nil {
		return History{}, err
	}
	h := History{Past: past, Entries: entries, run: run.Number, made: map[callKey]int{}}
	for _, e := range h.Current() {
		h.track(e.Message)
	}
	return h, nil
}

// track notes the calls or the result in one of the run's messages, so that no later step has to search for them.
func (h *History) track(m model.Message) {
	if m.Role == model.RoleTool {
		h.answered++
	}
	for _, call := range m.Calls {
		key := callKey{call.Name, SameForm(call.Arguments)}
		h.calls = append(h.calls, Pending{Call: call, Position: len(h.calls), Repeats: h.made[key]})
		h.made[key]++
	}
}

// Add appends a message that has been stored.
func (h *History) Add(e journal.Entry) {
	for i := range e.Images {
		e.Images[i].Data = nil // the journal has it now
	}
	e.Run = h.run
	h.Entries = append(h.Entries, e)
	h.track(e.Message)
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
func (h *History) Answered() int { return h.answered }

// NextCall returns the first call without a result. It relies on results being stored in the order of the calls.
func (h *History) NextCall() (Pending, bool) {
	if h.answered >= len(h.calls) {
		return Pending{}, false
	}
	return h.calls[h.answered], true
}

// SameForm returns arguments in canonical form, so that equal arguments compare equal as text.
func SameForm(args string) string {
	canonical, _ := approvals.Canonical([]byte(args)) // the model client passes on only valid JSON
	return string(canonical)
}

const (
	// MaxImages is for a request, a tool's result, and the messages that start a run.
	MaxImages = 8
	// maxImageBytes is for a request. As base64 it stays below the strictest provider's 20 MB.
	maxImageBytes = 12 << 20
)

// ImagesIn returns the entries' images, oldest first.
func ImagesIn(entries []journal.Entry) (images []model.Image) {
	for _, e := range entries {
		images = append(images, e.Images...)
	}
	return images
}

// NewestImages returns those that one request can show, and their tokens. They get half of
// the context at most, so that images alone never make a conversation too long.
func NewestImages(images []model.Image, context int) (shown []model.Image, tokens int) {
	size := 0
	for _, image := range slices.Backward(images) {
		if len(shown) < MaxImages && size+image.Size <= maxImageBytes && tokens+image.Tokens() <= context/2 {
			shown, size, tokens = append(shown, image), size+image.Size, tokens+image.Tokens()
		}
	}
	slices.Reverse(shown)
	return shown, tokens
}

// HasImage reports whether one of the images has that id.
func HasImage(images []model.Image, id string) bool {
	return slices.ContainsFunc(images, func(image model.Image) bool { return image.ID == id })
}
