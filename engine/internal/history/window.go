package history

import (
	"fmt"
	"slices"
	"sort"
	"strings"

	"countersign/engine/internal/journal"
	"countersign/engine/model"
	"countersign/store/text"
)

const (
	// BytesPerToken errs towards too many tokens for prose, and is about right for code.
	BytesPerToken = 3
	// ShortestExcerpt is the least of a message that a transcript keeps, in bytes.
	ShortestExcerpt = 100
)

// Tokens estimates what the entries take of a request.
func (h *History) Tokens(entries []journal.Entry) int {
	size := 0
	for _, e := range entries {
		size += len(e.Content) + len(e.Reasoning)
		for _, call := range e.Calls {
			size += len(call.Name) + len(call.Arguments)
		}
	}
	_, ofImages := NewestImages(ImagesIn(entries), h.Context)
	return size/BytesPerToken + ofImages
}

// ToolTokens estimates what the tools take of a request.
func ToolTokens(tools []model.ToolSpec) int {
	size := 0
	for _, t := range tools {
		size += len(t.Name) + len(t.Description) + len(t.Schema)
	}
	return size / BytesPerToken
}

// Clip shortens text to that many bytes, which is what tokens are estimated by.
func Clip(content string, bytes int) string {
	const ellipsis = "…"
	if len(content) <= bytes {
		return content
	}
	return text.Clip(content, bytes-len(ellipsis)) + ellipsis
}

// From returns the entries from an index on. The run's own inputs are never left out.
func (h *History) From(index int) []journal.Entry {
	if index == 0 || h.Entries[index-1].Run != h.run {
		return h.Entries[index:]
	}
	inputs := slices.DeleteFunc(slices.Clone(h.Entries[h.startOf(h.run):index]), func(e journal.Entry) bool { return e.Role != model.RoleUser })
	return append(inputs, h.Entries[index:]...)
}

// Size returns the tokens of what the model is shown.
func (h *History) Size() int { return len(h.Summary)/BytesPerToken + h.Tokens(h.From(h.Hidden)) }

// Cut returns the index of the first entry to keep, so that as much as fits the target
// stays. It separates no call from its result and no input from its answer, and keeps at
// least the last step. It reports false if there is nothing to cut off.
func (h *History) Cut(target int) (index int, found bool) {
	var cuts []int
	for i := h.Hidden + 1; i < len(h.Entries); i++ {
		if h.Entries[i].Role != model.RoleTool && h.Entries[i-1].Role != model.RoleUser {
			cuts = append(cuts, i)
		}
	}
	if len(cuts) == 0 {
		return 0, false
	}
	return cuts[sort.Search(len(cuts)-1, func(i int) bool { return h.Tokens(h.From(cuts[i])) <= target })], true
}

// PastAt returns the Past in which the summary replaces the entries before an index.
func (h *History) PastAt(index int, summary string) journal.Past {
	run := h.Entries[index].Run
	return journal.Past{FirstRun: run, Hidden: index - h.startOf(run), Summary: summary}
}

func (h *History) startOf(run int64) int {
	return slices.IndexFunc(h.Entries, func(e journal.Entry) bool { return e.Run == run })
}

// ReplacePast drops the entries that a new summary covers. Call it once the result of [History.PastAt] is stored.
func (h *History) ReplacePast(past journal.Past) {
	h.Entries, h.Past = h.Entries[h.startOf(past.FirstRun):], past
}

// Lacks reports whether the inputs of the run with that number are no longer shown.
func (h *History) Lacks(run int64) bool {
	return run < h.FirstRun || run == h.FirstRun && run != h.run && h.Hidden > 0
}

// Transcript returns the summary and the shown entries before an index as one text of
// about that many tokens at most. It shortens long messages first, and then drops the oldest.
func (h *History) Transcript(index, room int) string {
	var lines []string
	for _, e := range h.Entries[h.Hidden:index] {
		if e.Content != "" {
			lines = append(lines, fmt.Sprintf("%s: %s", e.Role, e.Content))
		}
		for _, image := range e.Images {
			lines = append(lines, fmt.Sprintf("%s shows an image from %s", e.Role, image.Name))
		}
		for _, call := range e.Calls {
			lines = append(lines, fmt.Sprintf("%s calls %s: %s", e.Role, call.Name, call.Arguments))
		}
	}
	text, most := strings.Join(lines, "\n"), max(room*BytesPerToken-len(h.Summary), ShortestExcerpt)
	for longest := most; len(text) > most && longest >= ShortestExcerpt; longest = longest * 3 / 4 {
		for i, line := range lines {
			lines[i] = Clip(line, longest)
		}
		text = strings.Join(lines, "\n")
	}
	return strings.TrimSpace(h.Summary + "\n\n" + strings.ToValidUTF8(text[max(0, len(text)-most):], ""))
}

// Messages returns the messages of a request. The summary goes in a user message, as a request has only one
// system prompt. User messages that follow each other are joined, which some chat templates demand.
func (h *History) Messages(system, reminder string) []model.Message {
	messages := []model.Message{{Role: model.RoleSystem, Content: system}}
	if h.Summary != "" {
		messages = append(messages, model.Message{Role: model.RoleUser, Content: h.Summary})
	}
	for _, e := range h.From(h.Hidden) {
		if e.Run == h.run && reminder != "" {
			e.Content, reminder = reminder+"\n\n"+e.Content, ""
		}
		if last := &messages[len(messages)-1]; e.Role == model.RoleUser && last.Role == model.RoleUser {
			last.Content, last.Images = last.Content+"\n\n"+e.Content, slices.Concat(last.Images, e.Images)
		} else {
			messages = append(messages, e.Message)
		}
	}
	return messages
}
