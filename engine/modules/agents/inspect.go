package agents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"countersign/channel/people"
	"countersign/engine/agent"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/workflow"
	"countersign/engine/model"
	"countersign/engine/module"
	"countersign/engine/modules/agents/stats"
	"countersign/engine/tool"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	runsListed = 15
	// messagesShown of the greatest length leave room for the rest of a result.
	messagesShown  = 30
	longestMessage = 600
	callsShown     = 40
)

func inspector(h *module.Host) tool.Set {
	return tool.Set{Name: inspectorSet, Tools: []tool.Tool{
		{
			Name: "agent_inspect", Description: "Show an agent's figures, its traffic with others, its latest runs and its files. Without id, list the agents.",
			Schema: toolbox.Schema(fmt.Sprintf(`"id":{"type":"string"},"days":{"type":"integer","minimum":1,"maximum":%d}`, stats.MostDays)),
			Effect: tool.Read, Consent: tool.Auto, Plan: toolbox.Summary("Inspect the record $id"), Run: module.WithHost(h, inspectAgent),
		},
		{
			Name: "run_inspect", Description: "Show a run's receipt, its calls as the gate recorded them, and its messages.",
			Schema: toolbox.Schema(`"id":{"type":"string"}`, "id"),
			Effect: tool.Read, Consent: tool.Auto, Plan: toolbox.Summary("Inspect the run $id"), Run: module.WithHost(h, inspectRun),
		},
	}}
}

func inspectAgent(_ context.Context, call module.Call, args struct {
	ID   string
	Days int
},
) (result tool.Result, err error) {
	days := cmp.Or(args.Days, stats.DefaultDays)
	if args.ID == "" {
		result.Text, err = overview(call, days)
		return result, err
	}
	a, err := call.Agents().Named(args.ID)
	if err != nil {
		return result, err
	}
	state, stateErr := workflow.StateOf(call.DB, a)
	figures, figuresErr := stats.Of(call.Host, a.ID, days, time.Now())
	runs, runsErr := journal.RunsOf(call.DB, a.ID, runsListed)
	var out strings.Builder
	fmt.Fprintf(&out, "%s is %s.\n", a.ID, state)
	for _, line := range figures.Lines() {
		fmt.Fprintf(&out, "%s: %s\n", line.Name, line.Value)
	}
	// Nothing that a run has read or written is listed, so that reading the figures does not taint the reader.
	out.WriteString("\nIts latest runs, which run_inspect shows:\n")
	for _, r := range runs {
		fmt.Fprintf(&out, "%s %s, %s: %s\n", strings.TrimSpace(r.ID+" "+r.Task), r.StartedAt.UTC().Format(time.DateTime), r.State, r.Receipt())
	}
	for _, name := range agent.FileNames() {
		fmt.Fprintf(&out, "\n--- %s ---\n%s", name, a.Files[name].Text)
	}
	source, err := taint.Draft(a.ID).Source(call.DB)
	return tool.Result{Text: out.String(), Source: relayed(source)}, errors.Join(stateErr, figuresErr, runsErr, err)
}

func overview(call module.Call, days int) (string, error) {
	var lines []string
	for _, a := range call.Agents().Agents {
		state, stateErr := workflow.StateOf(call.DB, a)
		f, err := stats.Of(call.Host, a.ID, days, time.Now())
		if err := errors.Join(stateErr, err); err != nil {
			return "", err
		}
		lines = append(lines, fmt.Sprintf("%s (%s): %s, %d failed, %d with no tangible result; %s, %s, %s; %s", a.ID, state, text.Count(f.Runs, "run"), f.Failed+f.Limited,
			f.Fruitless, text.Count(f.Refused, "refused call"), text.Count(len(f.Loops), "loop"), text.Count(len(f.Unanswered), "unanswered question"), text.Dollars(f.CostNano)))
	}
	return "In " + text.Count(days, "day") + ":\n" + strings.Join(lines, "\n"), nil
}

func relayed(source string) string { return taint.Relayed("another agent's record,", source) }

func inspectRun(_ context.Context, call module.Call, args struct{ ID string }) (tool.Result, error) {
	run, err := journal.GetRun(call.DB, args.ID)
	if err != nil {
		return tool.Result{}, err
	}
	inFull, err := mayRead(call, run)
	if err != nil {
		return tool.Result{}, err
	}
	if !inFull {
		return redactedRun(call, run)
	}
	var out strings.Builder
	fmt.Fprintf(&out, "Run %s of %s is %s. %s\nFor: %s\nReceipt: %s\n\nIts calls, as recorded:\n",
		run.ID, run.Agent, run.State, text.Sentence(run.Cause), strings.TrimSpace(run.Task+" "+run.Trigger), run.Receipt())
	calls, callsErr := journal.Calls(call.DB, run)
	shown := callsToShow(calls)
	for _, c := range shown {
		outcome, err := workflow.OutcomeOf(call.DB, c)
		callsErr = errors.Join(callsErr, err)
		fmt.Fprintf(&out, "%s, %s: %s\n", c.Tool, outcome, text.Line(c.Summary, 200))
	}
	if left := len(calls) - len(shown); left > 0 {
		fmt.Fprintf(&out, "(%s left out, reads that went well first)\n", text.Count(left, "call"))
	}
	entries, entriesErr := journal.History(call.DB, run.Conversation, run.Number, run.Number)
	out.WriteString("\nIts messages. What the assistant says in them is only a claim:\n")
	for i, e := range entries {
		if left := len(entries) - messagesShown; left > 0 && i >= messagesShown/2 && i < messagesShown/2+left {
			if i == messagesShown/2 {
				fmt.Fprintf(&out, "(%s left out)\n", text.Count(left, "message"))
			}
			continue
		}
		fmt.Fprintf(&out, "%s: %s\n", e.Speaker(), text.Line(messageText(e.Message), longestMessage))
	}
	// The mark is read last, as it is stored with or before the text that it is for.
	source, err := taint.Conversation(run.Conversation).Source(call.DB)
	return tool.Result{Text: out.String(), Source: relayed(source)}, errors.Join(callsErr, entriesErr, err)
}

// callsToShow picks the calls to show, so that many harmless ones do not hide what followed.
func callsToShow(calls []journal.CallRecord) []journal.CallRecord {
	excess := len(calls) - callsShown
	kept := slices.DeleteFunc(slices.Clone(calls), func(c journal.CallRecord) bool {
		if excess <= 0 || c.Acts || c.State != journal.CallDone {
			return false
		}
		excess--
		return true
	})
	return kept[:min(len(kept), callsShown)]
}

func messageText(m model.Message) string {
	text := m.Content
	for _, call := range m.Calls {
		text += " [calls " + call.Name + " " + call.Arguments + "]"
	}
	return text
}

// mayRead refuses a member who would read another person's run through an agent. Otherwise it reports whether the
// reader may also see what was said. What was said in a direct chat is shown only where nobody but its person or
// approvers can see it.
func mayRead(call module.Call, run journal.Run) (inFull bool, err error) {
	own, err := journal.GetRun(call.DB, call.Run)
	if err != nil {
		return false, err
	}
	reader, err := journal.GetConversation(call.DB, own.Conversation)
	if err != nil {
		return false, err
	}
	subject, err := journal.GetConversation(call.DB, run.Conversation)
	if err != nil {
		return false, err
	}
	approvers, err := people.Approvers(call.DB)
	if err != nil {
		return false, err
	}
	isApprover := func(name string) bool {
		return slices.ContainsFunc(approvers, func(p people.Person) bool { return p.Name == name })
	}
	if person := reader.With.Person; person != "" && person != subject.With.Person && !isApprover(person) {
		return false, fmt.Errorf("you work for %s, who is no approver, so you can read only the runs that were for them", person)
	}
	if subject.Owner() == "" || subject.Owner() == reader.Owner() || isApprover(reader.Owner()) {
		return true, nil
	}
	if own.Task == "" {
		return false, nil
	}
	// The security agent may read it during an assessment, as its answers go only to approvers.
	t, err := taskboard.Get(call.DB, own.Task)
	return t.Assessed != nil, err
}

// redactedRun shows a run's state and calls, but nothing that a person or a model wrote.
func redactedRun(call module.Call, run journal.Run) (tool.Result, error) {
	calls, err := journal.Calls(call.DB, run)
	if err != nil {
		return tool.Result{}, err
	}
	var out strings.Builder
	fmt.Fprintf(&out, "Run %s of %s is %s.\nReceipt: %s\n\nIt comes from a direct chat, so what was said and done is not shown here. "+
		"An approver can have it inspected in their own direct chat.\n\nIts calls, as recorded:\n", run.ID, run.Agent, run.State, run.Receipt())
	shown := callsToShow(calls)
	for _, c := range shown {
		name := c.Tool
		if c.State == journal.CallRefused || c.State == journal.CallSkipped {
			name = "a call" // its name may be any text of the model's
		}
		fmt.Fprintf(&out, "%s, %s\n", name, c.State)
	}
	if left := len(calls) - len(shown); left > 0 {
		fmt.Fprintf(&out, "(%d more)\n", left)
	}
	return tool.Result{Text: out.String()}, nil
}
