package tasks

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"countersign/engine/internal/handoff"
	"countersign/engine/internal/workflow"
	"countersign/engine/tool"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	listed      = 40
	timedListed = 100
	listScanned = 1000
)

// list shows the agents, the people and the caller's tasks. It leaves out work done for another person, as people do
// not share conversations.
func list(c handoff.Caller, _ struct{}) (tool.Result, error) {
	var out strings.Builder
	out.WriteString("Agents:\n")
	for _, a := range c.Agents().Agents {
		if a.Serves(c.Task.Requester) && a.Idle() == "" {
			fmt.Fprintf(&out, "%s %s\n", a.ID, text.Line(c.DB.Secrets.Scrub(a.Description), 120))
		}
	}
	fmt.Fprintf(&out, "People: @%s\nChannels: %s\n", strings.Join(append(c.Names.People, "human"), ", @"), strings.Join(c.Names.Channels, ", "))
	timed, err := listTimed(c, &out)
	if err != nil {
		return tool.Result{}, err
	}
	out.WriteString("Tasks:\n")
	tasks, err := taskboard.Current(c.Q, listScanned)
	tasks = slices.DeleteFunc(tasks, func(t taskboard.Task) bool {
		involved := slices.Contains(t.Agents(), c.Record.Agent) || t.Asker.Agent == c.Record.Agent
		return !involved || slices.Contains(timed, t.ID) || !maySee(c, t) || t.Kind == taskboard.Action || t.Requester != "" && t.Requester != c.Task.Requester
	})
	for _, t := range tasks[:min(len(tasks), listed)] {
		title, titleErr := safeTitle(c, t)
		err = errors.Join(err, titleErr)
		fmt.Fprintf(&out, "%s [%s] %s: %s\n", t.ID, t.Standing(), t.Assignee, title)
	}
	return tool.Result{Text: out.String()}, err
}

// safeTitle leaves out a title with foreign text, which keeps the listing from tainting its reader.
func safeTitle(c handoff.Caller, t taskboard.Task) (string, error) {
	source, err := workflow.TaskSource(c.Q, t)
	if err != nil || source != "" {
		return "(its title holds foreign text)", err
	}
	return t.Title, nil
}

// listTimed writes the timed tasks of the person for whom the caller works, and returns their ids.
func listTimed(c handoff.Caller, out *strings.Builder) (ids []string, err error) {
	if c.Task.Requester == "" {
		return nil, nil
	}
	tasks, err := taskboard.Timed(c.Q, c.Task.Requester, listScanned)
	if err != nil {
		return nil, err
	}
	tasks = slices.DeleteFunc(tasks, func(t taskboard.Task) bool { return !isOwnTimed(c, t) })
	if len(tasks) > 0 {
		out.WriteString("This person's schedules and reminders (schedule_change changes, pauses, resumes or cancels one):\n")
	}
	for _, t := range tasks[:min(len(tasks), timedListed)] {
		words, err := c.Workflow.Describe(c.Q, t, c.Task.ReportTo)
		if err != nil {
			return nil, err
		}
		title, err := safeTitle(c, t)
		if err != nil {
			return nil, err
		}
		if t.Schedule != "" {
			words = t.Schedule + ": " + words
		}
		fmt.Fprintf(out, "%s [%s] %s: %s\n", t.ID, words, t.Assignee, title)
		ids = append(ids, t.ID)
	}
	if more := len(tasks) - timedListed; more > 0 {
		fmt.Fprintf(out, "… and %d more that come later\n", more)
	}
	return ids, nil
}
