package tasks

import (
	"cmp"
	"context"
	"errors"

	"countersign/engine/internal/handoff"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store/text"
	"countersign/taskboard"
)

// maySee keeps a task from a person's direct chat out of every other conversation, also out of their own in a room.
func maySee(c handoff.Caller, t taskboard.Task) bool {
	return t.PrivateTo() == "" || t.PrivateTo() == c.Conversation.Owner()
}

// checkBlockers refuses those that the caller may not see, as waiting for one would tell how it stands.
func checkBlockers(c handoff.Caller, ids []string) error {
	for _, id := range ids {
		t, err := taskboard.Get(c.Q, id)
		if err != nil {
			return err
		}
		if !maySee(c, t) {
			return tool.Boundary("%s belongs to a direct chat, so no task from here can wait for it", t.ID)
		}
	}
	return nil
}

// target returns the task that an update is for, if the caller may change it.
func target(c handoff.Caller, args updateArgs) (taskboard.Task, error) {
	if args.ID == "" && c.Task.ID == "" {
		return taskboard.Task{}, errors.New("this chat is not a task; give the id of one that you made")
	}
	t, err := taskboard.Get(c.Q, cmp.Or(args.ID, c.Task.ID))
	if err != nil {
		return t, err
	}
	made := t.Asker.Agent == c.Record.Agent && t.Requester == c.Task.Requester && maySee(c, t)
	if t.ID != c.Task.ID && !made {
		return taskboard.Task{}, tool.Boundary("%s is neither your task nor one that you made in this chat", t.ID)
	}
	return t, checkBlockers(c, args.BlockedBy)
}

// planUpdate keeps foreign text from undoing what another request has set up. A comment counts too: it steers the
// task's agent, and marks the task for good.
func planUpdate(_ context.Context, call module.Call, args updateArgs) (tool.Plan, error) {
	c, err := handoff.CallerOf(call.DB, call)
	if err != nil {
		return tool.Plan{}, err
	}
	t, err := target(c, args)
	if err != nil {
		return tool.Plan{}, err
	}
	verb := "Comment on"
	switch {
	case args.Status == taskboard.Canceled:
		verb = "Cancel"
	case args.Status == taskboard.Blocked || len(args.BlockedBy) > 0:
		verb = "Block"
	}
	plan := tool.Plan{Summary: verb + " task " + t.ID}
	if c.Source == "" || t.ID == c.Task.ID || t.RootRun == c.Record.Root {
		return plan, nil
	}
	plan.Summary += ": " + text.Line(t.Title, 120)
	plan.AlwaysApprove = "it changes work that an earlier request set up, and the run has read foreign text"
	if t.Schedule != "" {
		plan.Notes = []string{"The task recurs (" + t.Schedule + ", " + t.Timezone + ")."}
	}
	return plan, nil
}
