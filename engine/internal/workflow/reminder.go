package workflow

import (
	"cmp"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

// maxReminders is how many open reminders one person can have set.
const maxReminders = 100

// CheckReminderLimit refuses a further reminder of someone who has as many as they may.
func CheckReminderLimit(q store.Querier, requester string) error {
	open, _, err := taskboard.CountReminders(q, requester, "")
	if err == nil && open >= maxReminders {
		return refusal.Errorf("%s has %d open reminders, which is the limit; cancel some first", cmp.Or(requester, "the operator"), open)
	}
	return err
}

// remind posts a reminder that is due, and ends it in the same transaction, so it comes once.
func (w *Workflow) remind(tx *store.Tx, t taskboard.Task) error {
	by := audit.System("schedule")
	why, err := Removed(tx, t.Requester, t.GivenOn())
	if err != nil {
		return err
	}
	if why != "" {
		return w.EndTask(tx, by, t.ID, taskboard.Canceled, why)
	}
	source, err := TaskSource(tx, t)
	if err != nil {
		return err
	}
	// A notice fails over to the person's other channels, which an answer does not.
	msg := relay.Outgoing{Kind: relay.Notice, Subject: t.ID, Text: reminderText(t, tx.Now, source != ""), Provenance: relay.From(source)}
	if err := w.Outbox.Post(tx, t.ReportTo, msg); err != nil {
		return err
	}
	return w.EndTask(tx, by, t.ID, taskboard.Done, "Sent.")
}

// reminderText quotes the reminder, so that nothing in it is taken for our own words or for markup.
func reminderText(t taskboard.Task, now time.Time, foreign bool) channel.Text {
	headline := relay.Line(relay.Strong("⏰ Reminder"))
	switch {
	case t.ReportTo.Person != t.Requester:
		headline = relay.Line(headline, " from ", cmp.Or(t.Requester, t.Creator()))
	case t.Requester != "" && t.ReportTo.Channel != "" && !t.ReportTo.Place.Direct:
		headline = relay.Line(headline, " for ", t.Requester)
	}
	headline = relay.Line(headline, " · ", cmp.Or(t.Parent, t.ID)) // the id that pause and cancel take
	if t.Late {
		headline = relay.Line(headline, " · late: it was due ", text.Time(t.ScheduledFor, t.Location()))
	} else { // the time shows a delay on the way, if the messenger is down
		headline = relay.Line(headline, " · ", now.In(t.Location()).Format("Mon 15:04"))
	}
	content := channel.Text{headline, {Kind: channel.QuoteBlock, Spans: []channel.Span{{Text: t.Text}}}}
	if foreign {
		content = append(content, relay.Line("⚠️ An agent wrote this after it had read outside text."))
	}
	return content
}
