// Package handoff lets a tool act on the task board for the agent that calls it, within the limits
// on how far and how often agents hand work on.
package handoff

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/taskboard"
)

// A Caller is the agent behind a call, as the journal knows it.
type Caller struct {
	module.Call
	// Q is the tool's transaction, or else the database.
	Q            store.Querier
	Record       journal.Run
	Conversation journal.Conversation
	// Task is the run's. In plain chat it has no id, and stands for the chat.
	Task  taskboard.Task
	Names taskboard.Names
	// Source names where the foreign text that the run has read came from, if there is any.
	Source string
}

func callerOf(q store.Querier, call module.Call) (c Caller, err error) {
	c.Call, c.Q = call, q
	if c.Record, err = journal.GetRun(c.Q, c.Run); err != nil {
		return c, err
	}
	if c.Conversation, err = journal.GetConversation(c.Q, c.Record.Conversation); err != nil {
		return c, err
	}
	c.Task.Requester, c.Task.ReportTo = c.Conversation.With.Person, c.Conversation.With
	if c.Record.Task != "" {
		if c.Task, err = taskboard.Get(c.Q, c.Record.Task); err != nil {
			return c, err
		}
	}
	if c.Source, err = taint.Conversation(c.Conversation.ID).Source(c.Q); err != nil {
		return c, err
	}
	c.Names, err = c.Workflow.Names(c.Q)
	return c, err
}

// Actor returns the caller as the audit names it.
func (c Caller) Actor() audit.Actor {
	return audit.Agent(c.Record.Agent, c.Conversation.With.Channel, c.Record.ID)
}

// Changing turns a function that works in one transaction into a tool's Run. It refuses the call if the caller's run or
// task has been stopped.
func Changing[A any](h *module.Host, change func(*store.Tx, Caller, A) (string, error)) func(context.Context, tool.Call) (tool.Result, error) {
	return module.WithHost(h, func(ctx context.Context, call module.Call, args A) (result tool.Result, err error) {
		err = call.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
			c, err := callerOf(tx, call)
			if err != nil {
				return err
			}
			if c.Record.Stop != "" && !c.Approved || c.Task.Status.Ended() && c.Task.Status != taskboard.Done {
				return errors.New("the work that this was for has been stopped")
			}
			result.Text, err = change(tx, c, args)
			return err
		})
		return result, err
	})
}

// Reading turns a function that changes nothing into a tool's Plan or Run.
func Reading[A, R any](h *module.Host, read func(Caller, A) (R, error)) func(context.Context, tool.Call) (R, error) {
	return module.WithHost(h, func(_ context.Context, call module.Call, args A) (none R, err error) {
		c, err := callerOf(call.DB, call)
		if err != nil {
			return none, err
		}
		return read(c, args)
	})
}

const (
	// maxDepth is how many agents deep work can be handed down.
	maxDepth = 3
	// maxMade is how many tasks agents can make in the work that one request began.
	maxMade = 50
)

// endYourTurn asks for a word only in plain chat, where the person has had no answer yet.
func (c Caller) endYourTurn() string {
	const woken = " You will be woken with the result. Do not repeat the call; "
	if c.Task.ID != "" {
		return woken + "end your turn without a message."
	}
	return woken + "say what you are waiting for and end your turn."
}

// HandDown makes a task whose result wakes the caller. Only the fields Question and Trial of kind are used.
func (c Caller) HandDown(tx *store.Tx, s taskboard.Spec, kind taskboard.Origin) (string, error) {
	s.ReportTo, s.MaxDataAge = c.Task.ReportTo, c.Task.MaxDataAge
	origin := taskboard.Origin{
		Requester: c.Task.Requester, Question: kind.Question, Trial: kind.Trial, Depth: c.Task.Depth + 1, Unattended: c.Task.RunsUnattended(),
		// Plain text answers only a question from the person's own conversation.
		ConversationKey: c.Conversation.Key,
		Asker:           taskboard.Asker{Agent: c.Record.Agent, Run: c.Record.ID, Conversation: c.Conversation.ID},
	}
	if len(s.Agents()) > 0 {
		origin.ConversationKey = taskboard.OwnConversationKey
	}
	t := taskboard.Task{Spec: s, Origin: origin, Parent: c.Task.ID, RootRun: c.Record.Root}
	if earlier, found, err := taskboard.MadeAlready(tx, t); err != nil || found {
		return Repeated(earlier) + c.endYourTurn(), err
	}
	// Both are independent reasons to refuse, and the model is told of each.
	if err := errors.Join(c.mayHandDown(s, kind.Question), c.fund(&t.Spec)); err != nil {
		return "", err
	}
	t, err := c.Workflow.Delegate(tx, c.Actor(), t, c.Source)
	if err != nil {
		return "", err
	}
	if c.Task.ID != "" {
		if err := taskboard.Await(tx, c.Task.ID, t.ID); err != nil {
			return "", err
		}
	}
	for _, agent := range s.Agents() {
		if err := taskboard.AddMessage(tx, taskboard.Message{From: c.Record.Agent, To: agent, Task: t.ID, Text: s.Text}); err != nil {
			return "", err
		}
	}
	return "Task " + t.ID + " is with " + t.Assignee + "." + c.endYourTurn(), nil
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
