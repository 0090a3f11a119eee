package gate

import (
	"regexp"
	"slices"
	"strings"

	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/workflow"
	"countersign/engine/internal/workspace"
	"countersign/engine/model"
	"countersign/store"
)

// readingBytes is how much of a conversation's stored messages one card looks through.
const readingBytes = 2 << 20

// These stand for sources that a card does not name.
const (
	summarySource = "the summary of older messages"
	privateSource = "a private upload"
)

// isPrivate reports whether text from a source, if it was read in a direct chat, is for that chat's person alone.
// Approvers see neither what the person uploaded, forwarded or wrote earlier, nor a memory or an output that may hold it.
func isPrivate(source string) bool {
	return slices.Contains([]string{summarySource, privateSource, taint.Upload, taint.Forwarded, taint.Quoted}, source) || taint.IsRelayed(source)
}

// withoutPrivateName returns a source without the name of any private upload.
func withoutPrivateName(source string) string {
	lead, _, found := strings.Cut(source, workspace.PrivateUploads+"/")
	if lead = strings.TrimSuffix(lead, `"`); found && (lead == "" || taint.IsRelayed(lead)) {
		return lead + privateSource
	}
	return source
}

// A reading is what a conversation has read, sorted by whose words it is. It is worked out from
// the stored messages, which outlast a summary and a restart.
type reading struct {
	passages []taint.Passage
	ownWords []string
	// sources are those of the passages and of the conversation's mark, each once, oldest first.
	sources []string
	// partial means that older messages were not looked at.
	partial bool
	// fresh means that the present request has brought in foreign text, an image or a file.
	fresh bool
	// calls are the arguments of the calls that the model has made.
	calls []string
}

// quotesACall matches an outcome that format 1 stored as if a person had written it.
var quotesACall = regexp.MustCompile(`^\[Countersign\] Your \S+ call \S+ \(`)

func readingOf(q store.Querier, run journal.Run, bytes int) (r reading, err error) {
	entries, partial, err := journal.Recent(q, run.Conversation, bytes)
	if err != nil {
		return r, err
	}
	r.partial = partial
	for _, e := range entries {
		r.add(e, e.Run >= journal.RootNumber(run))
	}
	mark, err := taint.Conversation(run.Conversation).Source(q)
	if err != nil {
		return r, err
	}
	seen := map[string]bool{"": true}
	for _, p := range slices.Insert(slices.Clone(r.passages), 0, taint.Passage{Source: withoutPrivateName(mark)}) {
		if !seen[p.Source] {
			seen[p.Source], r.sources = true, append(r.sources, p.Source)
		}
	}
	// The summary may be all that is left of older text, and does not say which source that had.
	past, err := journal.PastOf(q, run.Conversation)
	summaries, _ := taint.Unframe(past.Summary)
	for _, p := range summaries {
		r.passages = append(r.passages, taint.Passage{Source: summarySource, Text: p.Text})
	}
	return r, err
}

func (r *reading) add(e journal.Entry, ofThisRequest bool) {
	if e.Role == model.RoleAssistant {
		for _, call := range e.Calls {
			r.calls = append(r.calls, call.Arguments)
		}
		return
	}
	passages, rest := taint.Unframe(e.Content)
	for _, p := range passages {
		p.Source = withoutPrivateName(p.Source)
		r.passages = append(r.passages, p)
	}
	r.fresh = r.fresh || ofThisRequest && (len(passages)+len(e.Images) > 0 || strings.Contains(rest, workflow.SentAFile))
	if e.Speaker() == model.RoleUser && !quotesACall.MatchString(e.Content[min(e.TextStart, len(e.Content)):]) {
		r.ownWords = append(r.ownWords, rest)
	}
}

// otherOwnWords returns what the operator has written for the agent, and what people wrote in the
// conversations from which its work was handed down.
func otherOwnWords(q store.Querier, c *Call) ([]string, error) {
	a := c.Agent
	words := slices.Concat([]string{a.Identity, a.Soul}, a.AllowHosts, a.TrustedHosts)
	if c.Tool.Set.Connect == nil { // a server writes the schemas of its own tools
		words = append(words, c.Tool.Description, string(c.Tool.Schema))
	}
	lineage, err := workflow.Lineage(q, c.Run)
	if err != nil {
		return nil, err
	}
	for _, conversation := range lineage[1:] {
		entries, _, err := journal.Recent(q, conversation, readingBytes/len(lineage))
		if err != nil {
			return nil, err
		}
		var above reading
		for _, e := range entries {
			above.add(e, false)
		}
		words = append(words, strings.Join(above.ownWords, "\n"))
	}
	return words, nil
}
