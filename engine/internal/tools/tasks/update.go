package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"countersign/engine/internal/taint"
	"countersign/engine/internal/workflow"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	listed      = 40
	listScanned = 1000
)

type updateArgs struct {
	ID, Comment string
	Status      taskboard.Status
	BlockedBy   []string `json:"blocked_by"`
}

func update(tx *store.Tx, c caller, args updateArgs) (string, error) {
	t, err := c.target(args)
	if err != nil {
		return "", err
	}
	own := t.ID == c.task.ID
	if len(args.BlockedBy) > 0 {
		args.Status = cmp.Or(args.Status, taskboard.Blocked)
	}
	if args.Comment != "" {
		if err := taint.Task(t.ID).Mark(tx, c.taint); err != nil {
			return "", err
		}
	}
	switch {
	case args.Status == "":
		return "Noted.", taskboard.AddComment(tx, c.stamp(), t, args.Comment)
	case t.Status.Ended():
		return "", fmt.Errorf("%s is %s already", t.ID, t.Status)
	case args.Status == taskboard.Canceled && !own:
		return "Canceled " + t.ID + ".", c.cancel(tx, t, args.Comment)
	case args.Status == taskboard.Canceled:
		return "", errors.New("to end your own task, just answer")
	case !own || len(t.WaitingFor) > 0:
		return "", errors.New("you can block only your own task, and only while it waits for nothing else")
	case len(args.BlockedBy) == 0 && strings.TrimSpace(args.Comment) == "":
		return "", errors.New("say what blocks it: give blocked_by or a comment")
	}
	if args.Comment != "" {
		if err := taskboard.AddComment(tx, c.stamp(), t, args.Comment); err != nil {
			return "", err
		}
	}
	return t.ID + " is blocked. Say why, and end your turn.", taskboard.Block(tx, c.stamp(), t, args.BlockedBy, args.Comment)
}

func (c caller) cancel(tx *store.Tx, t taskboard.Task, why string) error {
	// The caller knows, and needs no waking.
	if t.Asker.Conversation == c.conversation.ID && t.Parent == c.task.ID {
		if err := errors.Join(taskboard.Disown(tx, t), taskboard.StopAwaiting(tx, t.Parent, t.ID)); err != nil {
			return err
		}
	}
	return c.Flow.Cancel(tx, c.stamp(), t, strings.TrimSuffix("canceled by "+c.run.Agent+": "+why, ": "))
}

// list shows only work done for the same person, as people do not share conversations.
func list(ctx context.Context, _ tool.Call) (tool.Result, error) {
	c, err := callerIn(ctx, nil)
	if err != nil {
		return tool.Result{}, err
	}
	var out strings.Builder
	out.WriteString("Agents:\n")
	for _, a := range c.Flow.Agents().Agents {
		if a.Serves(c.task.Requester) && a.Idle() == "" {
			fmt.Fprintf(&out, "%s %s\n", a.ID, text.Line(c.DB.Secrets.Scrub(a.Description), 120))
		}
	}
	fmt.Fprintf(&out, "People: @%s\nChannels: %s\nTasks:\n", strings.Join(append(c.names.People, "human"), ", @"), strings.Join(c.names.Channels, ", "))
	tasks, err := taskboard.Current(c.q, listScanned)
	tasks = slices.DeleteFunc(tasks, func(t taskboard.Task) bool {
		involved := slices.Contains(t.Agents(), c.run.Agent) || t.Asker.Agent == c.run.Agent
		return !involved || !c.maySee(t) || t.Kind == taskboard.Action || t.Requester != "" && t.Requester != c.task.Requester
	})
	for _, t := range tasks[:min(len(tasks), listed)] {
		// Leaving such a title out keeps the listing from tainting its reader.
		source, sourceErr := workflow.TaskSource(c.q, t)
		if err = errors.Join(err, sourceErr); source != "" {
			t.Title = "(its title holds foreign text)"
		}
		fmt.Fprintf(&out, "%s [%s] %s: %s\n", t.ID, t.Standing(), t.Assignee, t.Title)
	}
	return tool.Result{Text: out.String()}, err
}
