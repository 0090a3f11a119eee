package tasks

import (
	"context"
	"errors"

	"countersign/engine/internal/journal"
	"countersign/engine/internal/scene"
	"countersign/engine/internal/taint"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

// A caller is the agent behind a call, as the journal knows it.
type caller struct {
	scene.Scene
	q            store.Querier
	run          journal.Run
	conversation journal.Conversation
	// task is the run's. In plain chat it has no id, and stands for the chat.
	task  taskboard.Task
	names taskboard.Names
	// taint is the source of the foreign text that the run has read, if any.
	taint string
}

func callerIn(ctx context.Context, q store.Querier) (c caller, err error) {
	c.Scene, c.q = scene.In(ctx), q
	if q == nil {
		c.q = c.DB
	}
	if c.run, err = journal.GetRun(c.q, c.Run); err != nil {
		return c, err
	}
	if c.conversation, err = journal.GetConversation(c.q, c.run.Conversation); err != nil {
		return c, err
	}
	c.task.Requester, c.task.ReportTo = c.conversation.With.Person, c.conversation.With
	if c.run.Task != "" {
		if c.task, err = taskboard.Get(c.q, c.run.Task); err != nil {
			return c, err
		}
	}
	if c.taint, err = taint.Conversation(c.conversation.ID).Source(c.q); err != nil {
		return c, err
	}
	c.names, err = c.Flow.Names(c.q)
	return c, err
}

func (c caller) stamp() audit.Actor {
	return audit.Agent(c.run.Agent, c.conversation.With.Channel, c.run.ID)
}

// changing makes a tool's Run of a function that works in one transaction.
func changing[A any](change func(*store.Tx, caller, A) (string, error)) func(context.Context, tool.Call) (tool.Result, error) {
	return tool.WithArgs(func(ctx context.Context, _ tool.Call, args A) (result tool.Result, err error) {
		err = scene.In(ctx).DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
			c, err := callerIn(ctx, tx)
			if err != nil {
				return err
			}
			if c.run.Stop != "" && !c.Approved || c.task.Status.Ended() && c.task.Status != taskboard.Done {
				return errors.New("the work that this was for has been stopped")
			}
			result.Text, err = change(tx, c, args)
			return err
		})
		return result, err
	})
}
