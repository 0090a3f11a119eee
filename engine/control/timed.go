package control

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

// This file has what people can do with timed tasks: schedules, reminders, and tasks that wait for their `at`.

var taskNumber = regexp.MustCompile(`^t?\d+$`)

// TaskToSwitch reports whether the argument of pause or resume means a task, and returns its id. A name that an
// agent has too means the agent, unless "task" stands before it or the actor cannot pause agents.
func (c *Control) TaskToSwitch(q store.Querier, by Actor, typed string) (id string, isTask bool) {
	words := strings.Fields(strings.ToLower(typed))
	if len(words) == 2 && words[0] == "task" {
		return words[1], true
	}
	if len(words) != 1 {
		return "", false
	}
	isAgent := c.Agents().Get(words[0]) != nil
	if _, err := taskboard.Get(q, words[0]); refusal.Is(err) {
		return words[0], !isAgent && taskNumber.MatchString(words[0])
	}
	return words[0], !isAgent || !by.IsApprover()
}

// timedTask returns a timed task that the actor manages.
func (a Actor) timedTask(q store.Querier, id, verb string) (taskboard.Task, error) {
	t, err := taskboard.Get(q, id)
	if err != nil {
		return t, err
	}
	if err := a.MayManage(t, verb); err != nil {
		return t, err
	}
	switch {
	case t.IsTimed():
		return t, nil
	case t.Scheduled && t.Parent != "" && !t.Part:
		return t, refusal.Errorf("task %s is one run of the schedule %s; %s that instead", t.ID, t.Parent, verb)
	}
	return t, refusal.Errorf("task %s has no schedule and no time, so there is nothing to %s; the list of schedules shows the ids", t.ID, verb)
}

func notWaiting(t taskboard.Task) error {
	if t.Status.Ended() {
		return refusal.Errorf("%s %s is %s; reopen starts it again", t.Noun(), t.ID, t.Status)
	}
	return refusal.Errorf("the time of task %s has come already; cancel stops it", t.ID)
}

// MayPause returns the timed task that [Control.PauseTimed] would pause, or why it would not.
func (a Actor) MayPause(q store.Querier, id string) (taskboard.Task, error) {
	t, err := a.timedTask(q, id, "pause")
	switch {
	case err != nil:
		return t, err
	case t.PausedBy != "" && t.PausedBy != taskboard.ByCalendar:
		return t, refusal.Errorf("%s %s is paused already", t.Noun(), t.ID)
	case !t.Waits():
		return t, notWaiting(t)
	}
	return t, nil
}

// PauseTimed holds a timed task until it is resumed. A run that it has started goes on.
func (c *Control) PauseTimed(tx *store.Tx, by Actor, id string) (taskboard.Task, error) {
	t, err := by.MayPause(tx, id)
	if err != nil {
		return t, err
	}
	if err := c.Workflow.Board().Hold(tx, by.Audit, t, by.Name()); err != nil {
		return t, err
	}
	return c.changed(tx, by, t.ID, "Paused")
}

// MayResume returns the timed task that [Control.ResumeTimed] would resume, or why it would not.
func (a Actor) MayResume(q store.Querier, id string) (taskboard.Task, error) {
	t, err := a.timedTask(q, id, "resume")
	switch {
	case err != nil:
		return t, err
	case !t.Waits():
		return t, notWaiting(t)
	case !t.Paused():
		return t, refusal.Errorf("%s %s is not paused", t.Noun(), t.ID)
	}
	return t, nil
}

// ResumeTimed lets a paused task go on. As with [Control.Reopen], the actor takes over one whose requester has been removed.
func (c *Control) ResumeTimed(tx *store.Tx, by Actor, id string) (taskboard.Task, error) {
	t, err := by.MayResume(tx, id)
	if err != nil {
		return t, err
	}
	if t, err = takeOver(tx, by, t); err != nil {
		return t, err
	}
	if to := t.ReportTo; to.Channel == "" && to.Person != "" && refusal.Is(c.Workflow.Outbox.Check(tx, to)) {
		return t, refusal.Errorf("%s reports to %s, who is no longer listed; give it another report_to first", t.ID, to.Person)
	}
	if err := c.Workflow.Board().Resume(tx, by.Audit, t, by.Name()); err != nil {
		return t, err
	}
	if t, err = c.planAgain(tx, t.ID); err != nil {
		return t, err
	}
	return c.changed(tx, by, t.ID, "Resumed")
}

// planAgain gives a task that is to go on its next run, and refuses if its calendar would pause it at once.
func (c *Control) planAgain(tx *store.Tx, id string) (taskboard.Task, error) {
	calendars := c.Workflow.Calendars()
	calendars.Tell = func(_ *store.Tx, paused []taskboard.Task) error {
		return refusal.Errorf("%s cannot go on yet: %s", id, paused[0].Result)
	}
	return calendars.Plan(tx, id)
}

// MayReschedule returns a timed task and the spec that a change would give it, or why it cannot be made. A
// reminder that has come can be given a new time.
func (a Actor) MayReschedule(q store.Querier, id string, change taskboard.Change, now time.Time) (t taskboard.Task, spec taskboard.Spec, err error) {
	if t, err = a.timedTask(q, id, "reschedule"); err != nil {
		return t, spec, err
	}
	again := t.Kind == taskboard.Reminder && t.Status == taskboard.Done && change.When != ""
	switch {
	case t.FromFile():
		return t, spec, DefinedByFile(t)
	case !t.Waits() && !again:
		return t, spec, notWaiting(t)
	case t.PrivateTo() != "" && t.PrivateTo() != a.Person.Name && (!change.ReportTo.IsZero() || change.Text != ""):
		return t, spec, refusal.Errorf("%s comes from %s's direct chat, so only they can change its text or where it reports", t.ID, t.Requester)
	case change.Text != "" && a.Person.Name != "" && a.Person.Name != t.Requester: // it would go on after its writer's removal
		return t, spec, refusal.Errorf("%s is someone else's, so its text stays; cancel it and make your own", t.ID)
	}
	// A task that reports to a direct chat runs with its requester's private memories, which are not for another's chat.
	if to := change.ReportTo; to.Place.Direct && to.Person != t.Requester {
		change.ReportTo = relay.Address{Person: to.Person}
	}
	if spec, err = t.Changed(change, now); err == nil && !change.ReportTo.IsZero() {
		spec.ReportTo = KeepPrivate(spec, t.Requester, t.PrivateTo() != "")
	}
	return t, spec, err
}

// DefinedByFile refuses a change to what a task file says.
func DefinedByFile(t taskboard.Task) error {
	return refusal.Errorf("%s comes from the task file tasks/%[1]s.md; the operator can change that file", t.ID)
}

// Reschedule changes a timed task's time, zone, text or address. It keeps its id.
func (c *Control) Reschedule(tx *store.Tx, by Actor, id string, change taskboard.Change) (taskboard.Task, error) {
	t, spec, err := by.MayReschedule(tx, id, change, tx.Now)
	if err != nil {
		return t, err
	}
	// Also if the address stays: a card has allowed only that text, at those times.
	if err := by.MayReportTo(spec.ReportTo); err != nil {
		return t, err
	}
	if change.Text != "" {
		t.Channel = cmp.Or(by.chatChannel(), t.GivenOn())
	}
	if t, err = c.Workflow.Reschedule(tx, by.Audit, t, spec, by.Person.Name, ""); err != nil {
		return t, err
	}
	return c.changed(tx, by, t.ID, "Changed")
}

// chatChannel returns the channel through whose account the actor is acting, or "".
func (a Actor) chatChannel() string {
	if a.Person.Accounts[a.Audit.Channel] == "" {
		return ""
	}
	return a.Audit.Channel
}

// changed returns a timed task as it is after a change, of which its requester is told if someone else has made it.
func (c *Control) changed(tx *store.Tx, by Actor, id, how string) (taskboard.Task, error) {
	t, err := taskboard.Get(tx, id)
	if err != nil {
		return t, err
	}
	words, err := c.Workflow.Describe(tx, t, t.Owner())
	if err != nil {
		return t, err
	}
	return t, c.tellRequester(tx, by, t, how+" by "+by.Name()+": "+words+".")
}

func (c *Control) tellRequester(tx *store.Tx, by Actor, t taskboard.Task, news string) error {
	if t.Requester == "" || t.Requester == by.Person.Name {
		return nil
	}
	if why, err := workflow.Removed(tx, t.Requester, t.GivenOn()); err != nil || why != "" {
		return err
	}
	return c.Workflow.Outbox.Post(tx, t.Owner(), relay.Outgoing{Kind: relay.Notice, Subject: t.ID, Text: channel.Text{workflow.Heading(t), relay.Line(news)}})
}

// isRemindedByOther reports whether the task is an open reminder that someone else has set for the actor.
func (a Actor) isRemindedByOther(t taskboard.Task) bool {
	return t.Remind && !t.Status.Ended() && a.Person.Name != "" && t.ReportTo.Person == a.Person.Name && t.Requester != a.Person.Name
}

// RescheduleAsTyped is [Control.Reschedule] outside a chat, with an address that is still to be read, or "".
func (c *Control) RescheduleAsTyped(tx *store.Tx, by Actor, id string, change taskboard.Change, reportTo string) (taskboard.Task, error) {
	names, err := c.Names(tx)
	if err == nil && reportTo != "" {
		change.ReportTo, err = names.Address(reportTo)
	}
	if err != nil {
		return taskboard.Task{}, err
	}
	return c.Reschedule(tx, by, id, change)
}

// InWords confirms outside a chat how a timed task stands, now that it is set, paused or whatever the last argument says.
func (c *Control) InWords(q store.Querier, by Actor, t taskboard.Task, is string) (string, error) {
	words, err := c.Workflow.Describe(q, t, relay.Address{Person: by.Person.Name})
	return strings.TrimSpace(text.Sentence(t.Noun()+" "+t.ID+" is "+is+": "+words) + " " + t.Caution()), err
}
