package webhooks

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	// maxQueued is how many deliveries can wait for one webhook.
	maxQueued = 5000
	// retryWindow is how long a finished event still takes repeats, if its webhook has no close_when.
	retryWindow = 10 * time.Minute
	// forgetAfter is the same if it has one. The closing delivery may have been lost.
	forgetAfter = 24 * time.Hour
	// remindEvery is how often people hear that an event outlasts its task.
	remindEvery = time.Hour
	// An agent is given the first freeUpdates pieces of news at once, and later ones together, every updateEvery.
	freeUpdates = 3
	updateEvery = 5 * time.Minute
	// namedEndings is how many warnings on a card name alerts that have resolved, which keeps it short in a storm.
	namedEndings = 3
)

// An outcome is what came of a delivery.
type outcome string

const (
	started  outcome = "started"
	queued   outcome = "queued"
	updated  outcome = "updated"
	repeated outcome = "repeat"
	closed   outcome = "closed"
	ignored  outcome = "ignored"
)

// A receipt answers a delivery.
type receipt struct {
	Outcome outcome `json:"outcome"`
	Task    string  `json:"task,omitempty"`
	Reason  string  `json:"reason,omitempty"`
}

// An intake handles one webhook's deliveries in one transaction.
type intake struct {
	*module.Host
	tx   *store.Tx
	hook Webhook
	by   audit.Actor
}

func newIntake(h *module.Host, tx *store.Tx, hook Webhook) intake {
	return intake{Host: h, tx: tx, hook: hook, by: audit.Actor{Name: "webhook:" + hook.name, Channel: "webhook", Origin: "webhook"}}
}

func (in intake) audit(action, task string, detail audit.Detail) error {
	if detail == nil {
		detail = audit.Detail{}
	}
	detail["webhook"] = in.hook.name
	return audit.Append(in.tx, in.by, "webhook."+action, cmp.Or(task, in.hook.name), detail)
}

// receive stores the whole effect of a delivery. A refusal is a [*trouble].
func (in intake) receive(d delivery) (receipt, error) {
	waiting, err := countDelivery(in.tx, in.hook.name)
	if err != nil {
		return receipt{}, err
	}
	if d.unwanted != "" {
		return receipt{Outcome: ignored, Reason: d.unwanted}, nil
	}
	retry, err := isRetry(in.tx, in.hook.name, d.id)
	if err != nil {
		return receipt{}, err
	}
	latest, err := openEvents(in.tx, in.hook.name, d.key, 1)
	if err != nil {
		return receipt{}, err
	}
	var e event
	if len(latest) > 0 {
		e = latest[0]
	}
	switch {
	case retry:
		return receipt{Outcome: repeated, Task: e.Task}, nil
	case d.closes && e.ID == 0:
		return receipt{Outcome: ignored, Reason: "it closes an event that is not open"}, nil
	case d.closes:
		return receipt{Outcome: closed, Task: e.Task}, in.close(d)
	}
	var r receipt
	if e.ID == 0 {
		r, err = in.open(d)
	} else {
		r, err = in.join(e, d)
	}
	if err == nil && waiting >= maxQueued && r.Outcome != repeated {
		return r, errQueueFull
	}
	return r, err
}

// open makes a new event of a delivery, and its task if the webhook has room.
func (in intake) open(d delivery) (receipt, error) {
	id, err := addEvent(in.tx, in.hook.name, d.key, d.parts)
	if err != nil {
		return receipt{}, err
	}
	// News that waits for an earlier event of the key comes along, or it would get a second task later.
	err = in.tx.Exec(`UPDATE webhook_queue SET event = ?, news = 0, due_at = ? WHERE news = 1 AND event IN
		(SELECT id FROM webhook_events WHERE webhook = ? AND key = ? AND NOT closed)`, id, in.tx.Now, in.hook.name, d.key)
	if err != nil {
		return receipt{}, err
	}
	if err := enqueue(in.tx, in.hook.name, id, false, in.tx.Now, d); err != nil {
		return receipt{}, err
	}
	if d.test { // it must neither wait for real events nor share their task
		err = in.start(id)
	} else {
		_, err = in.startWaiting()
	}
	if err != nil {
		return receipt{}, err
	}
	e, err := getEvent(in.tx, id)
	if err != nil || e.Task != "" {
		return receipt{Outcome: started, Task: e.Task}, err
	}
	if err := in.audit("queued", "", audit.Detail{"title": d.Title}); err != nil {
		return receipt{}, err
	}
	return receipt{Outcome: queued}, report(in.tx, in.Outbox, in.hook.name, in.storm())
}

// join handles a delivery whose key has an open event.
func (in intake) join(e event, d delivery) (receipt, error) {
	known := map[string]bool{}
	for _, part := range e.Parts {
		known[part] = true
	}
	isNews := slices.ContainsFunc(d.parts, func(part string) bool { return !known[part] })
	// An alert leaves its group without a word if it is silenced, or if the sender was set not to report its end.
	if d.allParts && isNews && !slices.ContainsFunc(d.parts, func(part string) bool { return known[part] }) {
		d.vanished = slices.ContainsFunc(e.Parts, func(part string) bool { _, ended := d.ended[part]; return !ended })
		if err := in.close(d); err != nil {
			return receipt{}, err
		}
		return in.open(d)
	}
	if err := in.warnOfEnded(known, d); err != nil {
		return receipt{}, err
	}
	var t taskboard.Task
	if e.Task != "" {
		var err error
		if t, err = taskboard.Get(in.tx, e.Task); err != nil {
			return receipt{}, err
		}
	}
	// A runbook's call is fixed, and a storm's task has too many events to be told of each.
	takesNews := d.Run == nil && t.Run == nil && !e.Gathered && !t.Status.Ended()
	if isNews && !takesNews || t.Status.Ended() && in.hasLapsed(e, d) {
		return in.open(d)
	}
	if err := in.tx.Exec(`UPDATE webhook_events SET parts = ?, last_at = ? WHERE id = ?`, store.JSON(d.parts), in.tx.Now, e.ID); err != nil {
		return receipt{}, err
	}
	switch {
	case e.Task == "" && (isNews || len(d.parts) < len(known)): // the task must not start on alerts that have resolved
		return receipt{Outcome: queued}, enqueue(in.tx, in.hook.name, e.ID, false, in.tx.Now, d)
	case !isNews:
		return receipt{Outcome: repeated, Task: e.Task}, in.remind(e, t)
	case e.Updates < freeUpdates:
		return receipt{Outcome: updated, Task: e.Task}, in.update(e, t, []delivery{d})
	}
	return receipt{Outcome: updated, Task: e.Task}, enqueue(in.tx, in.hook.name, e.ID, true, e.ToldAt.Add(updateEvery), d)
}

// hasLapsed reports whether a repeat, after the event's task has ended, means that the thing has happened again.
func (in intake) hasLapsed(e event, d delivery) bool {
	if d.test { // whoever replays a file wants to see it handled again
		return true
	}
	if len(in.hook.closeWhen) > 0 {
		return in.tx.Now.Sub(e.LastAt) > forgetAfter
	}
	return d.id != "" || in.tx.Now.Sub(e.FirstAt) > retryWindow
}

// warnOfEnded tells the tasks of a delivery's key which of their alerts have resolved.
func (in intake) warnOfEnded(known map[string]bool, d delivery) error {
	var ended []string
	for part, description := range d.ended {
		if known[part] {
			ended = append(ended, description)
		}
	}
	if len(ended) == 0 {
		return nil
	}
	slices.Sort(ended)
	tasks, err := store.Values[string](in.tx, selectOpenTasks+`AND webhook = ? AND key = ?`, in.hook.name, d.key)
	if err != nil {
		return err
	}
	for _, id := range tasks {
		if err := in.warnOfEnd(id, in.endingOf(d), strings.Join(ended, "; ")); err != nil {
			return err
		}
	}
	return nil
}

// warnOfEnd says on a task's cards that a part of what it works on is over, as a card may be about that part.
func (in intake) warnOfEnd(task string, how ending, what string) error {
	t, err := taskboard.Get(in.tx, task)
	if err != nil {
		return err
	}
	warning := "More have " + strings.ToLower(how.word) + " since. Check that this is still needed."
	if len(t.Event.Warnings) < namedEndings {
		warning = how.word + " at " + in.tx.Now.In(in.Settings().Zone).Format("15:04") + ": " + text.Line(approvals.UnlikeCard(in.tx.Scrub(what)), longestDetail) + "."
	}
	return in.Workflow.WarnOfEvent(in.tx, task, warning)
}

// remind tells people that an event still goes on, although nobody works on it any more.
func (in intake) remind(e event, t taskboard.Task) error {
	if !t.Status.Ended() || len(in.hook.closeWhen) == 0 || in.tx.Now.Sub(t.FinishedAt) < remindEvery || in.tx.Now.Sub(e.ToldAt) < remindEvery {
		return nil
	}
	if err := in.tx.Exec(`UPDATE webhook_events SET told_at = ? WHERE task = ? AND NOT closed`, in.tx.Now, t.ID); err != nil {
		return err
	}
	return in.post(t, in.stillOpen(t))
}

// close ends the open events of a delivery's key, and the work on each task that has no other event left.
func (in intake) close(d delivery) error {
	events, err := openEvents(in.tx, in.hook.name, d.key, -1)
	if err != nil {
		return err
	}
	latest := slices.IndexFunc(events, func(e event) bool { return e.Task != "" })
	for i, e := range events {
		if err := in.closeEvent(e, d, i == latest); err != nil {
			return err
		}
	}
	return nil
}

// closeEvent posts in the thread of the key's latest task, and in that of an earlier one only if work on it ends now.
func (in intake) closeEvent(e event, d delivery, isLatest bool) error {
	if err := in.audit("closed", e.Task, nil); err != nil {
		return err
	}
	if e.Task == "" {
		return in.tx.Exec(`DELETE FROM webhook_events WHERE id = ?`, e.ID)
	}
	if _, err := dequeue(in.tx, e.ID); err != nil {
		return err
	}
	if err := in.tx.Exec(`UPDATE webhook_events SET closed = 1 WHERE id = ?`, e.ID); err != nil {
		return err
	}
	t, err := taskboard.Get(in.tx, e.Task)
	if err != nil {
		return err
	}
	othersOpen, err := store.Value[bool](in.tx, `SELECT EXISTS (SELECT 1 FROM webhook_events WHERE task = ? AND closed = 0)`, t.ID)
	how := in.endingOf(d)
	switch {
	case err != nil:
		return err
	case othersOpen && !d.closes: // its labels are those of the alerts that have replaced it
		return in.warnOfEnd(t.ID, how, "the earlier alerts of "+d.Title)
	case othersOpen:
		return in.warnOfEnd(t.ID, how, d.Brief)
	case !isLatest && t.Status.Ended():
		return nil
	}
	effect, err := in.Workflow.CloseEvent(in.tx, in.by, t, how.reason)
	if err != nil {
		return err
	}
	return in.post(t, in.closing(t, e, how, effect))
}
