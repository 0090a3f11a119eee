// Package handoff lets a tool act on the task board for the agent that calls it, within the limits
// on how far and how often agents hand work on.
package handoff

import (
	"context"
	"errors"

	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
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
	// Source is that of the foreign text which the run has read, if any.
	Source string
}

// CallerOf reads who is behind a call.
func CallerOf(q store.Querier, call module.Call) (c Caller, err error) {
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

// Changing makes a tool's Run of a function that works in one transaction.
func Changing[A any](h *module.Host, change func(*store.Tx, Caller, A) (string, error)) func(context.Context, tool.Call) (tool.Result, error) {
	return module.WithHost(h, func(ctx context.Context, call module.Call, args A) (result tool.Result, err error) {
		err = call.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
			c, err := CallerOf(tx, call)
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
