package agents

import (
	"fmt"
	"slices"
	"strings"

	"countersign/channel/people"
	"countersign/engine/internal/journal"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/taskboard"
)

// mayRead keeps a member from reading other people's runs through an agent. It reports whether
// the reader may also have what was said. Of a direct chat, that goes only where nobody but its
// person or approvers can see it.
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
	return isAssessment(call.DB, own)
}

// isAssessment reports whether the run is the security agent's, whose answers are for approvers.
func isAssessment(q store.Querier, run journal.Run) (bool, error) {
	if run.Task == "" {
		return false, nil
	}
	t, err := taskboard.Get(q, run.Task)
	return t.Assessed != nil, err
}

// withoutWords shows a run by what the program recorded alone.
func withoutWords(call module.Call, run journal.Run) (tool.Result, error) {
	calls, err := journal.Calls(call.DB, run)
	if err != nil {
		return tool.Result{}, err
	}
	var out strings.Builder
	fmt.Fprintf(&out, "Run %s of %s is %s.\nReceipt: %s\n\nIt comes from a direct chat, so what was said and done is not shown here. "+
		"An approver can have it inspected in their own direct chat.\n\nIts calls, as recorded:\n", run.ID, run.Agent, run.State, run.Receipt())
	shown := mostTelling(calls)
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
