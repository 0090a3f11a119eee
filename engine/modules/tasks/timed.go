package tasks

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/engine/internal/handoff"
	"countersign/engine/internal/workflow"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
	"countersign/taskboard/schedule"
)

// This file sets up timed tasks: reminders, and tasks with a schedule or a time.

// freeAfterForeignText is how many reminders a run that has read foreign text can set without a card.
const freeAfterForeignText = 3

// timedArgs are the arguments that all timed tasks have.
type timedArgs struct {
	ReportTo       string `json:"report_to"`
	Timezone       string
	OnlyWhenOpen   string `json:"only_when_open"`
	OnlyOnOpenDays string `json:"only_on_open_days"`
}

// timed gives a new task its time, its zone, its calendar and its address.
func timed(c handoff.Caller, s taskboard.Spec, when string, args timedArgs) (_ taskboard.Spec, err error) {
	if err := s.SetZone(args.Timezone, c.Settings().ZoneOf(c.Task.Requester)); err != nil {
		return s, err
	}
	now := time.Now()
	if err := s.SetWhen(when, plannedAt(c, now)); err != nil {
		return s, err
	}
	if s.ReportTo = c.Task.ReportTo; args.ReportTo != "" {
		if s.ReportTo, err = control.Destination(c.Names, args.ReportTo, c.Task.ReportTo); err != nil {
			return s, err
		}
		s.ReportTo = control.KeepPrivate(s, c.Task.Requester, c.Task.PrivateTo() != "")
	}
	if err := s.SetCalendar(args.OnlyWhenOpen, args.OnlyOnOpenDays); err != nil {
		return s, err
	}
	if err := schedule.CheckAhead(s.At, now, s.Location()); err != nil {
		return s, err
	}
	return s, s.CheckCalendar(c.Workflow.Calendars().Find, now)
}

// plannedAt returns when the call was planned, so that "in 2 hours" stays the time that its card has shown.
func plannedAt(c handoff.Caller, now time.Time) time.Time {
	stamp, _, _ := strings.Cut(c.Precondition, " ")
	if at, err := time.Parse(time.RFC3339, stamp); err == nil {
		return at
	}
	return now
}

// planStamp is what [plannedAt] reads. It is "-" unless the time depends on it, so that a repeated call joins the open card.
func planStamp(when string) string {
	_, notFixed := schedule.ParseTime(when, time.UTC)
	if when == "" || notFixed == nil || schedule.Recurs(when) {
		return "-"
	}
	return time.Now().UTC().Format(time.RFC3339)
}

// planTimed describes a timed task in words, after the action.
func planTimed(c handoff.Caller, plan tool.Plan, action string, t taskboard.Task, when string) (tool.Plan, error) {
	words, err := c.Workflow.Describe(c.Q, t, relay.Address{})
	plan.Title = action + ": " + words
	plan.Summary, plan.Precondition = plan.Title+": "+text.Line(t.Text, 120), planStamp(when)
	if caution := t.Caution(); caution != "" {
		plan.Notes = append(plan.Notes, approvals.Warning+caution)
	}
	return plan, err
}

// makeTimed stores a timed task. It has no parent and wakes nobody, so it outlives the work that made it.
func makeTimed(tx *store.Tx, c handoff.Caller, s taskboard.Spec) (string, error) {
	origin := taskboard.Origin{Requester: c.Task.Requester, Channel: c.Task.GivenOn(), Asker: taskboard.Asker{Agent: c.Record.Agent, Run: c.Record.ID}}
	t := taskboard.Task{Spec: s, Origin: origin}
	if earlier, found, err := taskboard.MadeAlready(tx, t); err != nil || found {
		return handoff.Repeated(earlier), err
	}
	t, err := c.Workflow.Delegate(tx, c.Actor(), t, c.Source)
	if err != nil {
		return "", err
	}
	return confirm(tx, c, t, workflow.Made(t))
}

// confirm tells the person how a timed task stands now, as a model may retell that wrongly, and tells the model the same.
func confirm(tx *store.Tx, c handoff.Caller, t taskboard.Task, is string) (string, error) {
	confirmation, err := c.Workflow.Confirmation(tx, t, c.Task.ReportTo, is)
	if err != nil {
		return "", err
	}
	if err := c.Workflow.Tell(tx, c.Record, c.Conversation, channel.Text{confirmation}); err != nil {
		return "", err
	}
	// The title is left out, as it may be foreign text.
	words, err := c.Workflow.Describe(tx, t, c.Task.ReportTo)
	return strings.TrimSpace(fmt.Sprintf("%s is %s: %s. %s", t.ID, is, words, t.Caution())) + alreadyTold, err
}

const alreadyTold = " The chat has been told that, so do not repeat it. You will not be woken."

type remindArgs struct {
	When, Text string
	timedArgs
}

func reminder(c handoff.Caller, args remindArgs) (taskboard.Spec, error) {
	s, err := timed(c, taskboard.Spec{Remind: true, Text: args.Text}, args.When, args.timedArgs)
	if err != nil {
		return s, err
	}
	return s, s.Check()
}

func planRemind(c handoff.Caller, args remindArgs) (tool.Plan, error) {
	s, err := reminder(c, args)
	if err != nil {
		return tool.Plan{}, err
	}
	if err := workflow.CheckReminderLimit(c.Q, c.Task.Requester); err != nil {
		return tool.Plan{}, err
	}
	_, ofRun, err := taskboard.CountReminders(c.Q, c.Task.Requester, c.Record.ID)
	if err != nil {
		return tool.Plan{}, err
	}
	var plan tool.Plan
	switch {
	case !isAsked(c):
		plan.AlwaysApprove = nobodyAsked
	case !staysWithAsker(c, s.ReportTo):
		plan.AlwaysApprove = goesElsewhere
	case c.Source != "" && s.Schedule != "":
		plan.AlwaysApprove = "it recurs, and the run has read foreign text"
	case c.Source != "" && ofRun >= freeAfterForeignText:
		plan.AlwaysApprove = fmt.Sprintf("the run has read foreign text, and has set %d reminders already", ofRun)
	}
	return planTimed(c, plan, "Set a reminder", taskboard.Task{Spec: s}, args.When)
}

func remind(tx *store.Tx, c handoff.Caller, args remindArgs) (string, error) {
	s, err := reminder(c, args)
	if err != nil {
		return "", err
	}
	return makeTimed(tx, c, s)
}

// These complete "It needs approval because".
const (
	nobodyAsked   = "it comes from work that runs unattended"
	goesElsewhere = "it writes to another chat, or to someone other than who asked"
)

// isAsked reports whether a person has just asked for the caller's work.
func isAsked(c handoff.Caller) bool { return c.Task.Requester != "" && !c.Task.RunsUnattended() }

// staysWithAsker reports whether an address is the chat in which the person asked, or that person themselves.
func staysWithAsker(c handoff.Caller, to relay.Address) bool {
	return to.Person == c.Task.Requester && (to.Channel == "" || to == c.Task.ReportTo)
}

// when returns the schedule or the time of a task_create, if it has one.
func (a createArgs) when() (string, error) {
	switch {
	case a.Schedule != "" && a.At != "":
		return "", errors.New("a task has a schedule or a time (at), not both; remove one")
	case a.Schedule == "" && a.At == "" && a.ReportTo != "":
		return "", errors.New("report_to needs a schedule or at; the result of any other task wakes you")
	case a.Schedule == "" && a.At == "" && a.OnlyOnOpenDays != "":
		return "", errors.New("only_on_open_days needs a schedule or at; leave it out for work that starts now")
	case a.Schedule != "" && !schedule.Recurs(a.Schedule): // "09:00" must not become a single time
		_, err := schedule.Parse(a.Schedule, time.UTC)
		return a.Schedule, err
	}
	return cmp.Or(a.Schedule, a.At), nil
}
