package tasks

import (
	"cmp"
	"context"
	"errors"

	"countersign/engine/tool"
	"countersign/store/text"
	"countersign/taskboard"
)

// maySee keeps a task from a person's direct chat out of every other conversation, also out of their own in a room.
func (c caller) maySee(t taskboard.Task) bool {
	return t.PrivateTo() == "" || t.PrivateTo() == c.conversation.Owner()
}

// checkBlockers refuses those that the caller may not see, as waiting for one would tell how it stands.
func (c caller) checkBlockers(ids []string) error {
	for _, id := range ids {
		t, err := taskboard.Get(c.q, id)
		if err != nil {
			return err
		}
		if !c.maySee(t) {
			return tool.Boundary("%s belongs to a direct chat, so no task from here can wait for it", t.ID)
		}
	}
	return nil
}

// target returns the task that an update is for, if the caller may change it.
func (c caller) target(args updateArgs) (taskboard.Task, error) {
	if args.ID == "" && c.task.ID == "" {
		return taskboard.Task{}, errors.New("this chat is not a task; give the id of one that you made")
	}
	t, err := taskboard.Get(c.q, cmp.Or(args.ID, c.task.ID))
	if err != nil {
		return t, err
	}
	made := t.Asker.Agent == c.run.Agent && t.Requester == c.task.Requester && c.maySee(t)
	if t.ID != c.task.ID && !made {
		return taskboard.Task{}, tool.Boundary("%s is neither your task nor one that you made in this chat", t.ID)
	}
	return t, c.checkBlockers(args.BlockedBy)
}

// planUpdate keeps foreign text from undoing what another request has set up. A comment counts too: it steers the
// task's agent, and marks the task for good.
func planUpdate(ctx context.Context, _ tool.Call, args updateArgs) (tool.Plan, error) {
	c, err := callerIn(ctx, nil)
	if err != nil {
		return tool.Plan{}, err
	}
	t, err := c.target(args)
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
	if c.taint == "" || t.ID == c.task.ID || t.RootRun == c.run.Root {
		return plan, nil
	}
	plan.Summary += ": " + text.Line(t.Title, 120)
	plan.AlwaysApprove = "it changes work that an earlier request set up, and the run has read foreign text"
	if t.Schedule != "" {
		plan.Notes = []string{"The task recurs (" + t.Schedule + ", " + t.Timezone + ")."}
	}
	return plan, nil
}
