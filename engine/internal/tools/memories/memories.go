// Package memories is the toolset with which an agent keeps and finds what it has learnt.
package memories

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"countersign/engine/internal/journal"
	"countersign/engine/internal/scene"
	"countersign/engine/internal/taint"
	"countersign/engine/memory"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/words"
)

// The tools whose policy also holds for what the engine does unasked: recall, and saving
// before a compaction.
const (
	Search = "memory_search"
	Save   = "memory_save"
)

// mostFound entries of the greatest length fit in one result.
const mostFound = 7

// Set returns the toolset "memory".
func Set() tool.Set {
	return tool.Set{Name: "memory", Tools: []tool.Tool{
		{
			Name: Save, Description: "Keep a lasting fact under a short key, replacing any older. Others may see it.",
			Schema: json.RawMessage(`{"type":"object","properties":{"key":{"type":"string"},"text":{"type":"string"}},"required":["key","text"]}`),
			Effect: tool.Write, Consent: tool.Auto, Plan: planning("Remember"), Run: changing("Saved.", memory.Save),
		},
		{
			Name: Search, Description: "Search what you saved. Empty query: the newest.",
			Schema: json.RawMessage(`{"type":"object","properties":{"query":{"type":"string"}},"required":["query"]}`),
			Effect: tool.Read, Consent: tool.Auto, Run: tool.WithArgs(search),
		},
		{
			Name: "memory_forget", Description: "Delete what you saved under a key.",
			Schema: json.RawMessage(`{"type":"object","properties":{"key":{"type":"string"}},"required":["key"]}`),
			Effect: tool.Write, Consent: tool.Auto, OnDemand: true, Plan: planning("Forget"),
			Run: changing("Forgotten.", func(tx *store.Tx, by audit.Stamp, e memory.Entry) error { return memory.Forget(tx, by, e.Agent, e.Key) }),
		},
	}}
}

type arguments struct{ Key, Text, Query string }

// A change is a call that replaces or removes what a key holds.
type change struct {
	// source is that of the foreign text which the run has read, if any.
	source string
	// before is zero if the key is free.
	before memory.Entry
}

func changeOf(q store.Querier, runID, key string) (c change, err error) {
	run, err := journal.GetRun(q, runID)
	if err != nil {
		return c, err
	}
	if c.before, err = memory.Get(q, run.Agent, key); err != nil && !words.Refused(err) {
		return c, err
	}
	c.source, err = taint.Conversation(run.Conversation).Source(q)
	return c, err
}

// spoils reports whether foreign text could be what destroys an entry that has none.
func (c change) spoils() bool { return c.source != "" && c.before.Key != "" && c.before.Source == "" }

func (c change) precondition() string { return fmt.Sprint(c.before.Number) }

func planning(verb string) func(context.Context, tool.Call) (tool.Plan, error) {
	return tool.WithArgs(func(ctx context.Context, call tool.Call, args arguments) (tool.Plan, error) {
		here := scene.In(ctx)
		c, err := changeOf(here.DB, here.Run, args.Key)
		plan := tool.Plan{Summary: fmt.Sprintf("%s %q", verb, words.Line(args.Key, 80)), Precondition: c.precondition()}
		if c.before.Key != "" {
			// The entry may be older than a secret, which the signs would take apart.
			plan.Diff = prefixed("-", call.Scrubber.Scrub(c.before.Text)) + prefixed("+", args.Text)
		}
		if c.spoils() {
			plan.AlwaysApprove = "the run has read foreign text, and this destroys a memory that holds none"
		}
		return plan, err
	})
}

func prefixed(sign, text string) string {
	if text == "" {
		return ""
	}
	return sign + strings.ReplaceAll(text, "\n", "\n"+sign) + "\n"
}

func changing(done string, apply func(*store.Tx, audit.Stamp, memory.Entry) error) func(context.Context, tool.Call) (tool.Result, error) {
	return tool.WithArgs(func(ctx context.Context, call tool.Call, args arguments) (tool.Result, error) {
		here := scene.In(ctx)
		return tool.Result{Text: done}, here.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
			c, err := changeOf(tx, here.Run, args.Key)
			if err != nil {
				return err
			}
			if c.precondition() != call.Precondition {
				return errors.New("nothing changed: that entry was changed after this call was made; search for it, and try again")
			}
			return apply(tx, audit.Agent(call.Agent, "", here.Run), memory.Entry{Agent: call.Agent, Key: args.Key, Text: args.Text, Source: cmp.Or(here.Taint, c.source)})
		})
	})
}

func search(ctx context.Context, call tool.Call, args arguments) (result tool.Result, err error) {
	var entries []memory.Entry
	err = scene.In(ctx).DB.Write(ctx, func(tx *store.Tx) (err error) {
		entries, err = memory.Search(tx, call.Agent, args.Query, mostFound)
		return err
	})
	var found []string
	for _, e := range entries {
		found = append(found, fmt.Sprintf("%s (saved %s):\n%s", e.Key, e.UpdatedAt.UTC().Format(time.DateOnly), e.Text))
		result.Source = cmp.Or(result.Source, taint.Relayed("a memory", e.Source))
	}
	result.Text = cmp.Or(strings.Join(found, "\n\n"), "Nothing that you have saved matches.")
	return result, err
}
