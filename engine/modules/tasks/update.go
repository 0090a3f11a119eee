package tasks

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"countersign/engine/internal/handoff"
	"countersign/engine/internal/taint"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
)

type updateArgs struct {
	ID, Comment string
	Status      taskboard.Status
	BlockedBy   []string `json:"blocked_by"`
}

func update(tx *store.Tx, c handoff.Caller, args updateArgs) (string, error) {
	t, err := target(c, args)
	if err != nil {
		return "", err
	}
	own := t.ID == c.Task.ID
	if len(args.BlockedBy) > 0 {
		args.Status = cmp.Or(args.Status, taskboard.Blocked)
	}
	// The runs of a recurring task inherit its mark, but are not shown its comments.
	if args.Comment != "" && t.Kind != taskboard.Recurring {
		if err := taint.Task(t.ID).Mark(tx, c.Source); err != nil {
			return "", err
		}
	}
	switch {
	case args.Status == "":
		return "Noted.", taskboard.AddComment(tx, c.Actor(), t, args.Comment)
	case t.Status.Ended():
		return "", fmt.Errorf("%s is %s already", t.ID, t.Status)
	case args.Status == taskboard.Canceled && !own && isOwnTimed(c, t):
		return cancelTimed(tx, c, t)
	case args.Status == taskboard.Canceled && !own:
		return "Canceled " + t.ID + ".", cancel(tx, c, t, args.Comment)
	case args.Status == taskboard.Canceled:
		return "", errors.New("to end your own task, just answer")
	case !own || len(t.WaitingFor) > 0:
		return "", errors.New("you can block only your own task, and only while it waits for nothing else")
	case len(args.BlockedBy) == 0 && strings.TrimSpace(args.Comment) == "":
		return "", errors.New("say what blocks it: give blocked_by or a comment")
	}
	if args.Comment != "" {
		if err := taskboard.AddComment(tx, c.Actor(), t, args.Comment); err != nil {
			return "", err
		}
	}
	return t.ID + " is blocked. Say why, and end your turn.", taskboard.Block(tx, c.Actor(), t, args.BlockedBy, args.Comment)
}

func cancel(tx *store.Tx, c handoff.Caller, t taskboard.Task, why string) error {
	// The caller made the task and cancels it itself, so it must not be woken with that result.
	if t.Asker.Conversation == c.Conversation.ID && t.Parent == c.Task.ID {
		if err := taskboard.Disown(tx, t); err != nil {
			return err
		}
		if err := taskboard.StopAwaiting(tx, t.Parent, t.ID); err != nil {
			return err
		}
	}
	return c.Workflow.Cancel(tx, c.Actor(), t, strings.TrimSuffix("canceled by "+c.Record.Agent+": "+why, ": "))
}

// maySee reports whether the caller may know of a task. One from a person's direct chat is hidden from every other
// conversation, even from that person's own in a room.
func maySee(c handoff.Caller, t taskboard.Task) bool {
	return t.PrivateTo() == "" || t.PrivateTo() == c.Conversation.Owner()
}

// checkBlockers refuses blockers that the caller may not see, as waiting for one would reveal its status.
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
	switch {
	case t.ID == c.Task.ID || made:
		return t, checkBlockers(c, args.BlockedBy)
	case isOwnTimed(c, t):
		return taskboard.Task{}, fmt.Errorf("%s is this person's %s; schedule_change changes or cancels it", t.ID, t.Noun())
	}
	return taskboard.Task{}, tool.Boundary("%s is neither your task nor one that you made in this chat", t.ID)
}

// planUpdate asks for approval if a run that has read foreign text changes a task which another request set up. A
// comment counts too: it steers the task's agent, and marks the task for good.
func planUpdate(c handoff.Caller, args updateArgs) (tool.Plan, error) {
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
	plan := tool.Plan{Summary: verb + " task " + t.ID, Shown: []string{"id", "status"}}
	if c.Source == "" || t.ID == c.Task.ID || t.RootRun == c.Record.Root {
		return plan, nil
	}
	plan.Summary += ": " + text.Line(t.Title, 120)
	plan.AlwaysApprove = "it changes work that an earlier request set up, and the run has read foreign text"
	if t.Schedule != "" {
		plan.Notes = []string{"The task recurs (" + t.Schedule + "): " + t.When(time.Now(), c.Settings().Zone) + "."}
	}
	return plan, nil
}
