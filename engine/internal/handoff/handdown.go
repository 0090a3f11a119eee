package handoff

import (
	"errors"
	"fmt"
	"slices"

	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	// maxDepth is how many agents deep work can be handed down.
	maxDepth = 3
	// maxMade is how many tasks agents can make in the work that one request began.
	maxMade = 50

	endYourTurn = " You will be woken with the result. Do not repeat the call; say what you are waiting for and end your turn."
)

// HandDown makes a task whose result wakes the caller. Of its origin, it is given only what sort of task it is.
func (c Caller) HandDown(tx *store.Tx, s taskboard.Spec, sort taskboard.Origin) (string, error) {
	s.ReportTo = c.Task.ReportTo
	origin := taskboard.Origin{
		Requester: c.Task.Requester, Question: sort.Question, Trial: sort.Trial, Depth: c.Task.Depth + 1, Unattended: c.Task.RunsUnattended(),
		// Plain text answers only a question from the person's own conversation.
		ConversationKey: c.Conversation.Key,
		Asker:           taskboard.Asker{Agent: c.Record.Agent, Run: c.Record.ID, Conversation: c.Conversation.ID},
	}
	if len(s.Agents()) > 0 {
		origin.ConversationKey = taskboard.OwnConversationKey
	}
	t := taskboard.Task{Spec: s, Origin: origin, Parent: c.Task.ID, RootRun: c.Record.Root}
	if earlier, found, err := taskboard.MadeAlready(tx, t); err != nil || found {
		return Repeated(earlier) + endYourTurn, err
	}
	if err := errors.Join(c.mayHandDown(s, sort.Question), c.fund(&t.Spec)); err != nil {
		return "", err
	}
	t, err := c.Workflow.Delegate(tx, c.Actor(), t, c.Source)
	if err == nil && c.Task.ID != "" {
		err = taskboard.Await(tx, c.Task.ID, t.ID)
	}
	for _, agent := range s.Agents() {
		if err == nil {
			err = taskboard.AddMessage(tx, taskboard.Message{From: c.Record.Agent, To: agent, Task: t.ID, Text: s.Text})
		}
	}
	return "Task " + t.ID + " is with " + t.Assignee + "." + endYourTurn, err
}

// Repeated tells a model that it has made a task before.
func Repeated(earlier taskboard.Task) string {
	return "You have made this very task already, as " + earlier.ID + ", so no second one was made."
}

func (c Caller) mayHandDown(s taskboard.Spec, question bool) error {
	made, err := taskboard.MadeUnder(c.Q, c.Record.Root)
	if err != nil {
		return err
	}
	if len(made)+len(s.Assignees) > maxMade {
		return fmt.Errorf("agents have made %d tasks for this request, and the limit is %d; finish with what you have", len(made), maxMade)
	}
	if len(s.Agents()) == 0 {
		return nil
	}
	above, err := taskboard.AgentsAbove(c.Q, c.Task.ID)
	if err != nil {
		return err
	}
	for _, agent := range s.Agents() {
		switch {
		case agent == c.Record.Agent && question:
			return errors.New("you cannot ask yourself")
		case agent != c.Record.Agent && slices.Contains(above, agent):
			return fmt.Errorf("%s is waiting for this very work, so asking it would be a cycle; answer with what you have", agent)
		}
	}
	switch {
	case c.Task.Question:
		return errors.New("you are answering another agent's question, and cannot pass it on (the depth limit is 1); answer with what you have")
	case c.Task.Depth >= maxDepth:
		return fmt.Errorf("this work has been handed down %d times, which is the depth limit; do it yourself", maxDepth)
	}
	return nil
}

// fund sets a new task's budget aside from the caller's. By default the caller keeps a
// share as large as each assignee's.
func (c Caller) fund(s *taskboard.Spec) error {
	funds, err := taskboard.FundsOf(c.Q, c.Task.ID)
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
