package tasks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
	"countersign/taskboard/schedule"
)

const (
	// maxDepth is how many agents deep work can be handed down.
	maxDepth = 3
	// maxMade is how many tasks agents can make in the work that one request began.
	maxMade = 50

	endYourTurn = " You will be woken with the result. Do not repeat the call; say what you are waiting for and end your turn."
)

type createArgs struct {
	Assignees    oneOrMany
	Text, Title  string
	WaitFor      taskboard.WaitFor `json:"wait_for"`
	BlockedBy    []string          `json:"blocked_by"`
	BudgetUSD    json.Number       `json:"budget_usd"`
	Schedule, At string
}

// oneOrMany takes a single name for a list, as small models often give one.
type oneOrMany []string

func (l *oneOrMany) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(l))
}

func (c caller) spec(args createArgs) (s taskboard.Spec, err error) {
	s = taskboard.Spec{Title: args.Title, Text: args.Text, WaitFor: args.WaitFor, BlockedBy: args.BlockedBy, Schedule: args.Schedule, Priority: c.task.Priority}
	if s.Assignees, err = c.names.Assignees(args.Assignees...); err != nil {
		return s, err
	}
	if args.BudgetUSD != "" {
		if s.BudgetNano, err = taskboard.ParseBudget(args.BudgetUSD.String()); err != nil {
			return s, err
		}
	}
	if args.At != "" {
		if s.At, err = schedule.ParseTime(args.At, c.Flow.Agents().Zone); err != nil {
			return s, err
		}
	}
	if err := s.Check(); err != nil {
		return s, err
	}
	return s, c.checkBlockers(s.BlockedBy)
}

func planCreate(ctx context.Context, _ tool.Call, args createArgs) (tool.Plan, error) {
	c, err := callerIn(ctx, nil)
	if err != nil {
		return tool.Plan{}, err
	}
	s, err := c.spec(args)
	if err != nil {
		return tool.Plan{}, err
	}
	funds, err := taskboard.FundsOf(c.q, c.task.ID)
	if err != nil {
		return tool.Plan{}, err
	}
	plan := tool.Plan{Summary: "Give " + strings.Join(s.Assignees, ", ") + " the task: " + text.Line(s.Text, 120)}
	if s.BudgetNano > 0 {
		plan.Notes = []string{"It may spend " + text.Dollars(s.BudgetNano) + "."}
	}
	// Out of a budget that its own task was given, an agent may hand down any part.
	if each := c.Flow.Agents().Tasks.BudgetNano(); funds.Budget == 0 && s.BudgetNano > each*int64(len(s.Assignees)) {
		plan.AlwaysApprove = "its budget is above the default of " + text.Dollars(each) + " for each assignee"
	}
	// A task for a person is a message to them, and would be a way around send_message.
	if c.taint != "" && slices.ContainsFunc(s.Assignees, func(name string) bool {
		return strings.HasPrefix(name, "@") && name != "@"+c.task.Requester
	}) {
		plan.AlwaysApprove = "it writes to someone other than who asked, and the run has read foreign text"
	}
	if when := cmp.Or(args.Schedule, args.At); when != "" {
		plan.Summary = fmt.Sprintf("Schedule a task for %s (%s, %s): %s", strings.Join(s.Assignees, ", "), when, c.Flow.Agents().Zone, text.Line(s.Text, 120))
		plan.AlwaysApprove = "a scheduled task goes on working after this one has ended"
	}
	return plan, nil
}

func create(tx *store.Tx, c caller, args createArgs) (string, error) {
	s, err := c.spec(args)
	if err != nil {
		return "", err
	}
	if s.Schedule == "" && s.At.IsZero() {
		return c.handDown(tx, s, taskboard.Origin{})
	}
	s.ReportTo = c.task.ReportTo
	origin := taskboard.Origin{Requester: c.task.Requester, Asker: taskboard.Asker{Agent: c.run.Agent, Run: c.run.ID}}
	t := taskboard.Task{Spec: s, Origin: origin}
	if earlier, found, err := taskboard.MadeAlready(tx, t); err != nil || found {
		return repeated(earlier), err
	}
	t, err = c.Flow.Delegate(tx, c.stamp(), t, c.taint)
	return "Task " + t.ID + " is scheduled (" + t.Standing() + "). Its results go to the chat, not to you.", err
}

func askAgent(tx *store.Tx, c caller, args struct{ Agent, Question string }) (string, error) {
	a, err := c.Flow.Agents().For(c.task.Requester, args.Agent)
	if err != nil {
		return "", err
	}
	return c.handDown(tx, taskboard.Spec{Assignees: []string{a.ID}, Text: args.Question, Priority: c.task.Priority}, taskboard.Origin{Question: true})
}

func askHuman(tx *store.Tx, c caller, args struct{ Question string }) (string, error) {
	person := taskboard.Anyone
	if slices.Contains(c.names.People, c.task.Requester) {
		person = "@" + c.task.Requester
	}
	return c.handDown(tx, taskboard.Spec{Assignees: []string{person}, Text: args.Question}, taskboard.Origin{Question: true})
}

// handDown makes a task whose result wakes the caller. Of its origin, it is given only what sort of task it is.
func (c caller) handDown(tx *store.Tx, s taskboard.Spec, sort taskboard.Origin) (string, error) {
	s.ReportTo = c.task.ReportTo
	origin := taskboard.Origin{
		Requester: c.task.Requester, Question: sort.Question, Trial: sort.Trial, Depth: c.task.Depth + 1, Unattended: c.task.RunsUnattended(),
		// Plain text answers only a question from the person's own conversation.
		ConversationKey: c.conversation.Key,
		Asker:           taskboard.Asker{Agent: c.run.Agent, Run: c.run.ID, Conversation: c.conversation.ID},
	}
	if len(s.Agents()) > 0 {
		origin.ConversationKey = taskboard.OwnConversationKey
	}
	t := taskboard.Task{Spec: s, Origin: origin, Parent: c.task.ID, RootRun: c.run.Root}
	if earlier, found, err := taskboard.MadeAlready(tx, t); err != nil || found {
		return repeated(earlier) + endYourTurn, err
	}
	if err := errors.Join(c.mayHandDown(s, sort.Question), c.fund(&t.Spec)); err != nil {
		return "", err
	}
	t, err := c.Flow.Delegate(tx, c.stamp(), t, c.taint)
	if err == nil && c.task.ID != "" {
		err = taskboard.Await(tx, c.task.ID, t.ID)
	}
	for _, agent := range s.Agents() {
		if err == nil {
			err = taskboard.AddMessage(tx, taskboard.Message{From: c.run.Agent, To: agent, Task: t.ID, Text: s.Text})
		}
	}
	return "Task " + t.ID + " is with " + t.Assignee + "." + endYourTurn, err
}

func repeated(earlier taskboard.Task) string {
	return "You have made this very task already, as " + earlier.ID + ", so no second one was made."
}

func (c caller) mayHandDown(s taskboard.Spec, question bool) error {
	made, err := taskboard.MadeUnder(c.q, c.run.Root)
	if err != nil {
		return err
	}
	if len(made)+len(s.Assignees) > maxMade {
		return fmt.Errorf("agents have made %d tasks for this request, and the limit is %d; finish with what you have", len(made), maxMade)
	}
	if len(s.Agents()) == 0 {
		return nil
	}
	above, err := taskboard.AgentsAbove(c.q, c.task.ID)
	if err != nil {
		return err
	}
	for _, agent := range s.Agents() {
		switch {
		case agent == c.run.Agent && question:
			return errors.New("you cannot ask yourself")
		case agent != c.run.Agent && slices.Contains(above, agent):
			return fmt.Errorf("%s is waiting for this very work, so asking it would be a cycle; answer with what you have", agent)
		}
	}
	switch {
	case c.task.Question:
		return errors.New("you are answering another agent's question, and cannot pass it on (the depth limit is 1); answer with what you have")
	case c.task.Depth >= maxDepth:
		return fmt.Errorf("this work has been handed down %d times, which is the depth limit; do it yourself", maxDepth)
	}
	return nil
}

// fund sets a new task's budget aside from the caller's. By default the caller keeps a
// share as large as each assignee's.
func (c caller) fund(s *taskboard.Spec) error {
	funds, err := taskboard.FundsOf(c.q, c.task.ID)
	if err != nil || funds.Budget == 0 || len(s.Agents()) == 0 {
		return err
	}
	if shares := int64(len(s.Assignees)); s.BudgetNano == 0 {
		s.BudgetNano = funds.Left / (shares + 1) * shares
	}
	if s.BudgetNano <= 0 || s.BudgetNano >= funds.Left {
		return fmt.Errorf("your task has %s of its budget left, and must keep some to use the result; hand down less", text.Dollars(max(0, funds.Left)))
	}
	return nil
}
