package tasks

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/engine/internal/handoff"
	"countersign/engine/internal/taint"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
	"countersign/taskboard/schedule"
)

type changeArgs struct {
	ID, Action, When, Text string
	timedArgs
}

// A timedChange is a call of schedule_change that has been checked.
type timedChange struct {
	// by is the person for whom the agent acts. The audit names the agent.
	by   control.Actor
	task taskboard.Task
	// spec is what the task will have. Only the action "change" makes it differ.
	spec taskboard.Spec
	// action is change, pause, resume or cancel.
	action string
}

// isOwnTimed reports whether a task is a timed one of the person for whom the caller works, whoever made it for them.
func isOwnTimed(c handoff.Caller, t taskboard.Task) bool {
	return t.IsTimed() && t.Requester != "" && t.Requester == c.Task.Requester && maySee(c, t)
}

func checkChange(c handoff.Caller, args changeArgs) (tc timedChange, err error) {
	t, err := taskboard.Get(c.Q, args.ID)
	switch {
	case err != nil:
		return tc, err
	case t.FromFile():
		return tc, control.DefinedByFile(t)
	case t.Requester == "" || t.Requester != c.Task.Requester || !maySee(c, t):
		return tc, tool.Boundary("%s is not one of this person's schedules or reminders that can be changed from this chat; task_list shows those", t.ID)
	}
	tc = timedChange{by: control.Actor{Audit: c.Actor()}, task: t, spec: t.Spec, action: cmp.Or(args.Action, "change")}
	if tc.by.Person, err = people.Named(c.Q, t.Requester); err != nil {
		return tc, err
	}
	change := taskboard.Change{When: args.When, Timezone: args.Timezone, Text: args.Text, OnlyWhenOpen: args.OnlyWhenOpen, OnlyOnOpenDays: args.OnlyOnOpenDays}
	if args.ReportTo != "" {
		if change.ReportTo, err = control.Destination(c.Names, args.ReportTo, c.Task.ReportTo); err != nil {
			return tc, err
		}
	}
	switch {
	case tc.action == "change":
		_, tc.spec, err = tc.by.MayReschedule(c.Q, t.ID, change, plannedAt(c, time.Now()))
		if err == nil {
			err = c.Workflow.CheckRetimed(t.Spec, tc.spec, time.Now())
		}
	case change != taskboard.Change{}:
		err = fmt.Errorf("%s takes only the id; make any other change in a call of its own", tc.action)
	case tc.action == "pause":
		_, err = tc.by.MayPause(c.Q, t.ID)
	case tc.action == "resume":
		_, err = tc.by.MayResume(c.Q, t.ID)
	case !t.IsTimed():
		err = fmt.Errorf("%s is neither a schedule nor a reminder; task_list shows those", t.ID)
	case t.Status.Ended():
		err = fmt.Errorf("%s is %s already", t.ID, t.Status)
	}
	return tc, err
}

// needsCard says why a person must approve the change, or returns "".
func (tc timedChange) needsCard(c handoff.Caller) string {
	old := tc.task
	switch {
	case c.Source != "":
		return "it changes what was set up earlier, and the run has read foreign text"
	case !isAsked(c):
		return nobodyAsked
	case tc.action == "pause" || tc.action == "cancel":
		return ""
	case old.Remind && staysWithAsker(c, tc.spec.ReportTo):
		return ""
	case tc.spec.ReportTo != old.ReportTo:
		return "it is to report somewhere else"
	case old.Remind && old.ReportTo.Person == c.Task.Requester: // another chat in which the person has asked for it
		return ""
	case old.Remind:
		return goesElsewhere
	case tc.action == "resume":
		return "a paused task is to run again"
	case tc.spec.Text != old.Text:
		return "it changes what the task does"
	case moreOften(tc.spec, old.Spec):
		return "the task is to run more often"
	case leavesCalendar(tc.spec, old.Spec):
		return "the task is to run at times that its calendar now rules out"
	}
	return ""
}

func moreOften(s, old taskboard.Spec) bool {
	if s.Schedule == "" || old.Schedule == "" {
		return s.Schedule != ""
	}
	now, err := s.Timetable()
	before, oldErr := old.Timetable()
	return err != nil || oldErr != nil || now.MoreOftenThan(before)
}

// leavesCalendar reports whether a spec may allow a time that the old one's calendar does not.
func leavesCalendar(s, old taskboard.Spec) bool {
	return old.Calendar() != "" && (s.Calendar() != old.Calendar() || old.OnlyWhenOpen != "" && s.OnlyWhenOpen == "")
}

// fingerprint tells whether the task is still as a card has described it.
func fingerprint(t taskboard.Task) (string, error) {
	data, err := json.Marshal(t.Spec)
	return fmt.Sprintf("%.8x", sha256.Sum256(data)), err
}

func planChange(c handoff.Caller, args changeArgs) (plan tool.Plan, err error) {
	tc, err := checkChange(c, args)
	if err != nil {
		return plan, err
	}
	t := tc.task
	before, err := c.Workflow.Describe(c.Q, t, relay.Address{})
	if err != nil {
		return plan, err
	}
	action := strings.ToUpper(tc.action[:1]) + tc.action[1:] + " the " + t.Noun() + " " + t.ID
	plan = tool.Plan{Shown: []string{"id", "action"}, AlwaysApprove: tc.needsCard(c), Notes: []string{"It is: " + text.Line(t.Title, 120)}}
	if tc.action == "change" {
		plan.Notes = append(plan.Notes, "Until now: "+before+".")
	}
	if tc.action == "change" || tc.action == "resume" {
		if args.Text == "" && t.Text != t.Title { // the card must show all that will be posted or done
			plan.Notes[0] = "It is: " + text.Line(t.Text, len(t.Text))
		}
		t = taskboard.Task{Spec: tc.spec}
	}
	if plan, err = planTimed(c, plan, action, t, args.When); err != nil {
		return plan, err
	}
	state, err := fingerprint(tc.task)
	// The summary goes to the model too, and the task's own text may be foreign.
	plan.Summary, plan.Precondition = plan.Title, plan.Precondition+" "+state
	return plan, err
}

func changeTimed(tx *store.Tx, c handoff.Caller, args changeArgs) (string, error) {
	tc, err := checkChange(c, args)
	if err != nil {
		return "", err
	}
	t := tc.task
	if state, err := fingerprint(t); err != nil || !strings.HasSuffix(c.Precondition, state) {
		return "", cmp.Or(err, errors.New(t.ID+" has been changed since this call was made; look at it again with task_list"))
	}
	switch tc.action {
	case "cancel":
		return cancelTimed(tx, c, t)
	case "pause":
		t, err = c.Control.PauseTimed(tx, tc.by, t.ID)
	case "resume":
		t, err = c.Control.ResumeTimed(tx, tc.by, t.ID)
	default:
		t, err = reschedule(tx, c, tc)
	}
	if err != nil {
		return "", err
	}
	return confirm(tx, c, t, tc.action+"d")
}

func reschedule(tx *store.Tx, c handoff.Caller, tc timedChange) (taskboard.Task, error) {
	t := tc.task
	if !tc.spec.At.Equal(t.At) { // it may have passed while the card was open
		if err := schedule.CheckAhead(tc.spec.At, tx.Now, tc.spec.Location()); err != nil {
			return t, err
		}
	}
	if tc.spec.Text != t.Text {
		t.Channel = cmp.Or(c.Task.GivenOn(), t.GivenOn())
		if err := taint.Task(t.ID).Mark(tx, c.Source); err != nil {
			return t, err
		}
		// Its runs keep to the limits of the skills that the writer of its text had loaded.
		if !t.Remind {
			t.Asker = taskboard.Asker{Agent: c.Record.Agent, Run: c.Record.ID}
		}
	}
	return c.Workflow.Reschedule(tx, c.Actor(), t, tc.spec, "", c.Record.ID)
}

// cancelTimed ends a timed task, and tells the person, as a model may only claim to have done so.
func cancelTimed(tx *store.Tx, c handoff.Caller, t taskboard.Task) (string, error) {
	if err := c.Workflow.Cancel(tx, c.Actor(), t, "canceled by "+c.Record.Agent+" for "+t.Requester); err != nil {
		return "", err
	}
	news := relay.Line("Canceled ", t.Noun(), " ", relay.Strong(t.ID), ": ", markup.Visible(t.Title))
	return "Canceled " + t.ID + "." + alreadyTold, c.Workflow.Tell(tx, c.Record, c.Conversation, channel.Text{news})
}
