package memory

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/toolbox"
	"countersign/engine/model"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/text"
)

// Conversations have no index, which every message would have to keep up. A search reads them
// from the newest back, within these limits, and says where it stopped.
const (
	mostRunsRead   = 2000
	mostBytesRead  = 8 << 20
	mostReadOfARun = 100
	mostHits       = 8
)

func chatsTool(h *module.Host) tool.Tool {
	return tool.Tool{
		Name: "memory_past_chats", Description: "Search your earlier conversations with this person for words. before: only earlier than that date, as 2027-01-31.",
		Schema: json.RawMessage(`{"type":"object","properties":{"query":{"type":"string"},"before":{"type":"string"}},"required":["query"]}`),
		Effect: tool.Read, Consent: tool.Auto, OnDemand: true, Plan: toolbox.Summary("Search earlier chats for “$query”"), Run: module.WithHost(h, searchChats),
	}
}

type chatQuery struct{ Query, Before string }

// end returns the time before which the query looks.
func (c chatQuery) end(zone *time.Location) (time.Time, error) {
	if c.Before == "" {
		return time.Now().Add(time.Second), nil
	}
	if cursor, err := time.Parse(time.RFC3339, c.Before); err == nil {
		return cursor, nil
	}
	day, err := time.ParseInLocation(time.DateOnly, c.Before, zone)
	if err != nil {
		return day, errors.New("before must be a date such as 2027-01-31; leave it out to start from now")
	}
	return day, nil
}

// A passage is what one speaker has said in one message.
type passage struct {
	run journal.EarlierRun
	at  time.Time
	// source is set if the text was framed as foreign.
	speaker, text, source string
	// has holds the positions of the terms that it has.
	has []int
}

func searchChats(ctx context.Context, call module.Call, args chatQuery) (result tool.Result, err error) {
	reader, err := journal.ConversationOf(call.DB, call.Run)
	if err != nil {
		return result, err
	}
	zone, wanted := call.Settings().ZoneOf(reader.With.Person), newMatcher(args.Query)
	before, err := args.end(zone)
	switch {
	case err != nil:
		return result, err
	case reader.With.Person == "":
		return result, errors.New("no person has asked for this work, so there are no conversations to search; memory_search has what you saved")
	case len(wanted) == 0:
		return result, errors.New("the query has no words; give some that the conversation would have had")
	}
	runs, err := journal.EarlierRuns(call.DB, reader, call.Run, before, mostRunsRead+1)
	if err != nil {
		return result, err
	}
	found, unread, err := scan(ctx, call.DB, reader, runs, wanted)
	if err != nil {
		return result, err
	}
	var lines []string
	for _, p := range wanted.best(found, mostHits) {
		source, kept, err := sourceOf(call.DB, p)
		if err != nil {
			return result, err
		}
		if !kept {
			continue
		}
		// Secrets and codes go first, as a piece of one would not be known.
		whole, err := relay.MaskCodes(call.DB, call.Scrubber.Scrub(p.text))
		if err != nil {
			return result, err
		}
		lines = append(lines, fmt.Sprintf("%s, %s, %s:\n%s", text.Time(p.at, zone), p.where(), p.speaker, wanted.excerpt(whole)))
		result.Source = cmp.Or(result.Source, taint.Relayed("an earlier conversation", source))
	}
	result.Text = cmp.Or(strings.Join(lines, "\n\n"), "Nothing in your earlier conversations with this person matches.")
	if len(unread) > 0 {
		next := unread[0].StartedAt.Add(time.Second).UTC().Format(time.RFC3339)
		result.Text += "\n\nOlder messages were not searched. For those, call again with before: " + next
	}
	return result, nil
}

// scan returns the passages that have any of the terms, newest first, and the runs that it had no room for.
func scan(ctx context.Context, q store.Querier, reader journal.Conversation, runs []journal.EarlierRun, wanted matcher) (found []passage, unread []journal.EarlierRun, err error) {
	bytes := 0
	for i, run := range runs {
		if i == mostRunsRead || bytes >= mostBytesRead {
			return found, runs[i:], nil
		}
		said, err := journal.SaidIn(q, run, mostReadOfARun)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, nil, err
		}
		for _, s := range said {
			bytes += len(s.Text)
			for _, p := range passagesOf(s, run, reader.With.Person) {
				if p.has = wanted.in(p.text); len(p.has) > 0 {
					found = append(found, p)
				}
			}
		}
	}
	return found, nil, nil
}

// frameWarning is what follows each frame. It is nobody's words.
var _, frameWarning = taint.Unframe(taint.Frame("source", ""))

// passagesOf keeps the foreign and the quoted text of a message apart, so that neither passes for the person's words.
func passagesOf(s journal.Saying, run journal.EarlierRun, person string) []passage {
	foreign, rest := taint.Unframe(s.Text)
	var said, quoted strings.Builder
	for line := range strings.Lines(strings.ReplaceAll(rest, frameWarning, "")) {
		if quote, isQuote := strings.CutPrefix(line, "> "); isQuote && s.Role == model.RoleUser {
			quoted.WriteString(quote)
		} else {
			said.WriteString(line)
		}
	}
	own := passage{run: run, at: s.At, speaker: person, text: said.String()}
	switch {
	case s.Role == model.RoleAssistant:
		own.speaker = "you"
	case run.Task != "" || strings.HasPrefix(rest, "[Countersign]"):
		own.speaker = "said to you"
	}
	all := []passage{own, {run: run, at: s.At, speaker: "quoted text", text: quoted.String()}}
	for _, f := range foreign {
		all = append(all, passage{run: run, at: s.At, speaker: "outside text", text: f.Text, source: f.Source})
	}
	return all
}

func (p passage) where() string {
	switch {
	case p.run.Task != "":
		return "in task " + p.run.Task
	case p.run.Direct:
		return "in a direct chat"
	}
	return "in a room"
}

// sourceOf returns the source of any foreign text that a passage may hold. It reports false if the
// conversation has expired since it was read, as its mark may then be gone.
func sourceOf(q store.Querier, p passage) (source string, kept bool, err error) {
	mark, err := taint.Conversation(p.run.Conversation).Source(q)
	if err != nil {
		return "", false, err
	}
	_, kept, err = journal.Unexpired(q, p.run.Conversation)
	return cmp.Or(p.source, mark), kept, err
}
