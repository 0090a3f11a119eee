package memory

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"countersign/engine/instance"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/toolbox"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// The tools whose policy also holds for what the engine does unasked: recall, and saving
// before a compaction.
const (
	searchTool = "memory_search"
	saveTool   = "memory_save"
)

// mostFound entries of the greatest length fit in one result.
const mostFound = 7

// Toolsets implements [module.ToolProvider].
func (Module) Toolsets(h *module.Host, _ instance.Tables) []module.Toolset {
	set := tool.Set{Name: "memory", Tools: []tool.Tool{
		{
			Name: saveTool, Description: "Keep a lasting fact under a short key, replacing any older. shared: only if asked to share it.",
			Schema: json.RawMessage(`{"type":"object","properties":{"key":{"type":"string"},"text":{"type":"string"},"shared":{"type":"boolean"}},"required":["key","text"]}`),
			Effect: tool.Write, Consent: tool.Auto, Plan: module.WithHost(h, saving.plan), Run: module.WithHost(h, saving.run),
		},
		{
			Name: searchTool, Description: "Search what you saved. Empty query: the newest.",
			Schema: json.RawMessage(`{"type":"object","properties":{"query":{"type":"string"}},"required":["query"]}`),
			Effect: tool.Read, Consent: tool.Auto, Plan: toolbox.Summary("Search its memory for “$query”"), Run: module.WithHost(h, search),
		},
		{
			Name: "memory_forget", Description: "Delete what you saved under a key.",
			Schema: json.RawMessage(`{"type":"object","properties":{"key":{"type":"string"}},"required":["key"]}`),
			Effect: tool.Write, Consent: tool.Auto, OnDemand: true, Plan: module.WithHost(h, forgetting.plan), Run: module.WithHost(h, forgetting.run),
		},
		chatsTool(h),
	}}
	return []module.Toolset{{Set: set, Default: true, QuietWrites: true}}
}

type arguments struct {
	Key, Text, Query string
	Shared           bool
}

// A change is a call that replaces or removes what a key holds.
type change struct {
	// source names where the foreign text that the run has read came from, if there is any.
	source string
	// target names the entry that the call is about, and before is what that holds, or zero.
	target, before Entry
	// owner is the person from whose direct chat the call comes, if any.
	owner string
}

// changeOf works out which entry a call is about. From a direct chat that is the person's own, unless the call says
// shared. With orShared, it is the shared entry if the person has none.
func changeOf(q store.Querier, runID string, args arguments, orShared bool) (c change, err error) {
	conversation, err := journal.ConversationOf(q, runID)
	if err != nil {
		return c, err
	}
	c.owner, c.target = conversation.Owner(), Entry{Agent: conversation.Agent, Key: args.Key, Text: args.Text}
	if !args.Shared {
		c.target.Person = c.owner
	}
	c.before, err = find(q, c.target)
	if refusal.Is(err) && orShared {
		c.target.Person = ""
		c.before, err = find(q, c.target)
	}
	if err != nil && !refusal.Is(err) {
		return c, err
	}
	c.source, err = taint.Conversation(conversation.ID).Source(q)
	return c, err
}

// spoils reports whether a run that has read foreign text would destroy an entry that holds none.
func (c change) spoils() bool { return c.source != "" && c.before.Key != "" && c.before.Source == "" }

func (c change) precondition() string { return fmt.Sprint(c.before.Number) }

// An action is what one of the tools does to an entry.
type action struct {
	verb     string
	orShared bool
	apply    func(*store.Tx, audit.Actor, change) (string, error)
}

var (
	saving     = action{verb: "Remember", apply: save}
	forgetting = action{verb: "Forget", orShared: true, apply: forget}
)

func (a action) plan(_ context.Context, call module.Call, args arguments) (tool.Plan, error) {
	c, err := changeOf(call.DB, call.Run, args, a.orShared)
	plan := tool.Plan{Summary: fmt.Sprintf("%s %q", a.verb, text.Line(args.Key, 80)), Precondition: c.precondition()}
	if text.Line(args.Key, 80) == args.Key {
		plan.Shown = []string{"key"}
	}
	if c.before.Key != "" {
		plan.Shown = append(plan.Shown, "text")
		// The entry may hold a secret that was added later. Mask it first, as the prefixes would split one of several lines.
		plan.Diff = prefixed("-", call.Scrubber.Scrub(c.before.Text)) + prefixed("+", args.Text)
	}
	switch {
	case c.spoils():
		plan.AlwaysApprove = "the run has read foreign text, and this destroys a memory that holds none"
	case c.source != "" && c.owner != "" && args.Shared:
		plan.AlwaysApprove = "the run has read foreign text, and this shares something from a direct chat with everyone"
	}
	return plan, err
}

func (a action) run(ctx context.Context, call module.Call, args arguments) (result tool.Result, err error) {
	err = call.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		c, err := changeOf(tx, call.Run, args, a.orShared)
		if err != nil {
			return err
		}
		if c.precondition() != call.Precondition {
			return errors.New("nothing changed: that entry was changed after this call was made; search for it, and try again")
		}
		c.target.Source = cmp.Or(call.Taint, c.source)
		result.Text, err = a.apply(tx, audit.Agent(call.Agent, "", call.Run), c)
		return err
	})
	return result, err
}

func save(tx *store.Tx, by audit.Actor, c change) (string, error) {
	if err := Save(tx, by, c.target); err != nil || c.owner == "" {
		return "Saved.", err
	}
	if c.target.Person != "" {
		return "Saved, for this person's direct chats only.", nil
	}
	// Sharing moves the entry, so that the person is not left with two.
	err := forgetEntry(tx, by, Entry{Agent: c.target.Agent, Person: c.owner, Key: c.target.Key})
	if refusal.Is(err) {
		err = nil
	}
	return "Saved, for everyone.", err
}

func forget(tx *store.Tx, by audit.Actor, c change) (string, error) {
	// This does not go by name, as a key such as "@alice/x" must not pass for another person's entry.
	return "Forgotten.", forgetEntry(tx, by, c.target)
}

func prefixed(sign, text string) string {
	if text == "" {
		return ""
	}
	return sign + strings.ReplaceAll(text, "\n", "\n"+sign) + "\n"
}

func search(ctx context.Context, call module.Call, args arguments) (result tool.Result, err error) {
	var entries []Entry
	err = call.DB.Write(ctx, func(tx *store.Tx) error {
		conversation, err := journal.ConversationOf(tx, call.Run)
		if err != nil {
			return err
		}
		entries, err = Search(tx, View{Agent: call.Agent, Person: conversation.Owner()}, args.Query, mostFound)
		return err
	})
	var found []string
	for _, e := range entries {
		saved := e.UpdatedAt.UTC().Format(time.DateOnly)
		if e.Person != "" {
			saved += ", private"
		}
		found = append(found, fmt.Sprintf("%s (saved %s):\n%s", e.Key, saved, e.Text))
		result.Source = cmp.Or(result.Source, taint.Relayed("a memory", e.Source))
	}
	result.Text = cmp.Or(strings.Join(found, "\n\n"), "Nothing that you have saved matches.")
	return result, err
}

// unshared returns the arguments of a save without the argument shared, for saves that no person has asked for.
func unshared(args string) string {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(args), &fields) != nil || fields["shared"] == nil {
		return args
	}
	delete(fields, "shared")
	without, _ := json.Marshal(fields) // they were valid a moment ago
	return string(without)
}
