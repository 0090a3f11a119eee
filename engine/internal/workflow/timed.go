package workflow

import (
	"cmp"
	"slices"
	"time"

	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/taskboard"
	"countersign/taskboard/schedule"
)

// prepareTimed completes a new task that has a schedule or a time, and refuses a time that has passed.
// Task files do not come this way, as they are read again after their time.
func (w *Workflow) prepareTimed(tx *store.Tx, t *taskboard.Task) error {
	t.Scheduled, t.ConversationKey = true, taskboard.OwnConversationKey
	t.Timezone = cmp.Or(t.Timezone, w.Settings().ZoneOf(t.Requester).String())
	if err := schedule.CheckAhead(t.At, tx.Now, t.Location()); err != nil {
		return err
	}
	if err := t.CheckCalendar(w.Calendars().Find, tx.Now); err != nil {
		return err
	}
	if t.Remind {
		if err := CheckReminderLimit(tx, t.Requester); err != nil {
			return err
		}
	}
	return addRequesters(tx, t, t.Asker.Run)
}

// Reschedule gives a timed task another spec. The person, and those behind the run if an agent makes the
// change, have then chosen what it does, and count among its requesters.
func (w *Workflow) Reschedule(tx *store.Tx, by audit.Actor, old taskboard.Task, spec taskboard.Spec, person, run string) (taskboard.Task, error) {
	if err := w.CheckRetimed(old.Spec, spec, tx.Now); err != nil {
		return old, err
	}
	t := old
	t.Spec, t.Channel = spec, old.GivenOn() // a new address must not hide whose account it came through
	if old.Status.Ended() {                 // a reminder that is set again
		if err := CheckReminderLimit(tx, t.Requester); err != nil {
			return t, err
		}
	}
	if person != "" && person != t.Requester && !slices.Contains(t.AlsoAsked, person) {
		t.AlsoAsked = append(slices.Clone(t.AlsoAsked), person)
	}
	if err := addRequesters(tx, &t, run); err != nil {
		return t, err
	}
	if old.PrivateTo() != t.PrivateTo() {
		if err := retireConversations(tx, old); err != nil {
			return t, err
		}
	}
	if err := taskboard.Reschedule(tx, by, old, t); err != nil {
		return t, err
	}
	return w.Calendars().Plan(tx, t.ID)
}

// CheckRetimed refuses new times that the task's calendar would never allow.
func (w *Workflow) CheckRetimed(old, spec taskboard.Spec, now time.Time) error {
	if !spec.Retimed(old) {
		return nil
	}
	return spec.CheckCalendar(w.Calendars().Find, now)
}

// retireConversations keeps what a schedule's runs have seen in private from those that report to others.
func retireConversations(tx *store.Tx, t taskboard.Task) error {
	for _, agent := range t.Agents() {
		t.Assignee = agent
		c, err := ConversationFor(tx, t)
		if err != nil {
			return err
		}
		if err := journal.Retire(tx, c.ID); err != nil {
			return err
		}
	}
	return nil
}

// Describe says when a timed task comes and where it reports, to someone who reads that at an
// address: "weekdays at 08:00, first on Wed 30 Dec, reports to #ops".
func (w *Workflow) Describe(q store.Querier, t taskboard.Task, reader relay.Address) (string, error) {
	if t.ID == "" && t.Schedule != "" && t.Calendar() != "" {
		if times, err := t.OpenTimes(w.Calendars().Find); err == nil {
			t.DueAt, _ = times.Next(time.Now()) // if it is not known, none is named
		}
	}
	where, err := t.Where(q, reader)
	return t.When(time.Now(), w.Settings().Zone, w.Settings().ZoneOf(reader.Person)) + ", " + where, err
}

// Confirmation tells a person how a timed task stands now that it is set, changed, paused or resumed, which
// is what the last argument says. It is the same whether they used a command or asked an agent.
func (w *Workflow) Confirmation(q store.Querier, t taskboard.Task, reader relay.Address, is string) (channel.Block, error) {
	words, err := w.Describe(q, t, reader)
	noun := "Task "
	if t.Remind {
		noun = "Reminder "
	}
	lines := []channel.Block{relay.Line(noun, relay.Strong(t.ID), " is ", is, ": ", markup.Visible(t.Title)), relay.Line(text.Sentence(words))}
	if caution := t.Caution(); caution != "" {
		lines = append(lines, relay.Line("⚠️ ", caution))
	}
	switch cancel := relay.Command("cancel " + t.ID); {
	case t.PausedBy == taskboard.ByCalendar:
		lines = append(lines, relay.Line(text.Sentence(t.Result)))
	case t.Paused():
		lines = append(lines, relay.Line(relay.Command("resume "+t.ID), " lets it go on."))
	case t.Kind == taskboard.Recurring:
		lines = append(lines, relay.Line(relay.Command("pause "+t.ID), " holds it, and ", cancel, " ends it."))
	case t.Status == taskboard.Todo && !t.DueAt.After(time.Now()):
		lines = append(lines, relay.Line("Its time has come, so it is due now."))
	default:
		lines = append(lines, relay.Line(cancel, " calls it off."))
	}
	return relay.Lines(lines...), err
}

// Made completes "is" in the confirmation of a new timed task.
func Made(t taskboard.Task) string {
	if t.Remind {
		return "set"
	}
	return "scheduled for " + t.Assignee
}
