package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"countersign/engine/internal/handoff"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/workflow"
	"countersign/engine/module"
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

func update(tx *store.Tx, c handoff.Caller, args updateArgs) (string, error) {
	t, err := target(c, args)
	if err != nil {
		return "", err
	}
	own := t.ID == c.Task.ID
	if len(args.BlockedBy) > 0 {
		args.Status = cmp.Or(args.Status, taskboard.Blocked)
	}
	if args.Comment != "" {
		if err := taint.Task(t.ID).Mark(tx, c.Source); err != nil {
			return "", err
		}
	}
	switch {
	case args.Status == "":
		return "Noted.", taskboard.AddComment(tx, c.Actor(), t, args.Comment)
	case t.Status.Ended():
		return "", fmt.Errorf("%s is %s already", t.ID, t.Status)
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
	// The caller knows, and needs no waking.
	if t.Asker.Conversation == c.Conversation.ID && t.Parent == c.Task.ID {
		if err := errors.Join(taskboard.Disown(tx, t), taskboard.StopAwaiting(tx, t.Parent, t.ID)); err != nil {
			return err
		}
	}
	return c.Workflow.Cancel(tx, c.Actor(), t, strings.TrimSuffix("canceled by "+c.Record.Agent+": "+why, ": "))
}

// list shows only work done for the same person, as people do not share conversations.
func list(_ context.Context, call module.Call, _ struct{}) (tool.Result, error) {
	c, err := handoff.CallerOf(call.DB, call)
	if err != nil {
		return tool.Result{}, err
	}
	var out strings.Builder
	out.WriteString("Agents:\n")
	for _, a := range c.Agents().Agents {
		if a.Serves(c.Task.Requester) && a.Idle() == "" {
			fmt.Fprintf(&out, "%s %s\n", a.ID, text.Line(c.DB.Secrets.Scrub(a.Description), 120))
		}
	}
	fmt.Fprintf(&out, "People: @%s\nChannels: %s\nTasks:\n", strings.Join(append(c.Names.People, "human"), ", @"), strings.Join(c.Names.Channels, ", "))
	tasks, err := taskboard.Current(c.Q, listScanned)
	tasks = slices.DeleteFunc(tasks, func(t taskboard.Task) bool {
		involved := slices.Contains(t.Agents(), c.Record.Agent) || t.Asker.Agent == c.Record.Agent
		return !involved || !maySee(c, t) || t.Kind == taskboard.Action || t.Requester != "" && t.Requester != c.Task.Requester
	})
	for _, t := range tasks[:min(len(tasks), listed)] {
		// Leaving such a title out keeps the listing from tainting its reader.
		source, sourceErr := workflow.TaskSource(c.Q, t)
		if err = errors.Join(err, sourceErr); source != "" {
			t.Title = "(its title holds foreign text)"
		}
		fmt.Fprintf(&out, "%s [%s] %s: %s\n", t.ID, t.Standing(), t.Assignee, t.Title)
	}
	return tool.Result{Text: out.String()}, err
}
