package webhooks

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"countersign/engine/module"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/taskboard"
)

const queueTopic store.Topic = "webhooks"

const (
	// stormWindow is the time within which a webhook starts at most max_tasks tasks.
	stormWindow = 10 * time.Minute
	// Further events are gathered for gatherFor, and get one task together, at most every gatherEvery.
	gatherFor   = 30 * time.Second
	gatherEvery = 5 * time.Minute
	// batchSize is how many events one transaction starts or updates one by one.
	batchSize = 100
)

// advanceAll hands over what is due in every queue, and returns when more is.
func advanceAll(tx *store.Tx, h *module.Host) (next time.Time, err error) {
	config := configOf(h.Settings().Tables)
	names, err := store.Values[string](tx, `SELECT webhook FROM webhook_totals WHERE queued > 0`)
	if err != nil {
		return next, err
	}
	for _, name := range names {
		hook, exists := config[name]
		if !exists {
			if err := newIntake(h, tx, Webhook{name: name}).dropAllBut("", "has been removed"); err != nil {
				return next, err
			}
			continue
		}
		in := newIntake(h, tx, hook)
		newsAt, err := in.deliverNews()
		if err != nil {
			return next, fmt.Errorf("pass on the news of webhook %s: %w", name, err)
		}
		startAt, err := in.startWaiting()
		if err != nil {
			return next, fmt.Errorf("start the tasks of webhook %s: %w", name, err)
		}
		next = store.Earliest(next, newsAt, startAt)
	}
	return next, nil
}

// deliverNews gives agents the news that is due, and returns when more is.
func (in intake) deliverNews() (time.Time, error) {
	for range batchSize {
		next, found, err := nextTurn(in.tx, in.hook.name, true)
		if err != nil || !found || next.DueAt.After(in.tx.Now) {
			return next.DueAt, err
		}
		if err := in.deliverNewsOf(next.Event); err != nil {
			return time.Time{}, err
		}
	}
	return in.tx.Now, nil
}

func (in intake) deliverNewsOf(id int64) error {
	e, err := getEvent(in.tx, id)
	if err != nil {
		return err
	}
	t, err := taskboard.Get(in.tx, e.Task)
	if err != nil {
		return err
	}
	if t.Status.Ended() { // the news needs a task of its own
		successor, err := addEvent(in.tx, in.hook.name, e.Key, e.Parts)
		if err != nil {
			return err
		}
		return in.tx.Exec(`UPDATE webhook_queue SET event = ?, news = 0 WHERE event = ?`, successor, e.ID)
	}
	waiting, err := dequeue(in.tx, e.ID)
	if err != nil {
		return err
	}
	return in.update(e, t, waiting)
}

// update gives an event's news to its open task.
func (in intake) update(e event, t taskboard.Task, news []delivery) error {
	if err := in.tx.Exec(`UPDATE webhook_events SET updates = updates + 1, told_at = ? WHERE id = ?`, in.tx.Now, e.ID); err != nil {
		return err
	}
	if err := in.audit("updated", t.ID, audit.Detail{"deliveries": len(news)}); err != nil {
		return err
	}
	return in.Workflow.UpdateEvent(in.tx, t, payloadsOf(news))
}

// payloadsOf returns the newest payloads that fit together, oldest first.
func payloadsOf(deliveries []delivery) string {
	var shown []string
	room := maxPayloadBytes
	for i, d := range slices.Backward(deliveries) {
		if room -= len(d.Payload); room < 0 && len(shown) > 0 {
			shown = append(shown, fmt.Sprintf("[… %d earlier deliveries are left out …]", i+1))
			break
		}
		shown = append(shown, d.Payload)
	}
	slices.Reverse(shown)
	return strings.Join(shown, "\n")
}

// startWaiting starts the waiting events, oldest first, for as long as the webhook has room. It returns when to look again.
func (in intake) startWaiting() (time.Time, error) {
	for range batchSize {
		next, found, err := nextTurn(in.tx, in.hook.name, false)
		if err != nil || !found {
			return time.Time{}, err
		}
		if template := in.hook.template(); next.Template != template {
			if err := in.dropAllBut(template, "has had its `run` or `when` changed"); err != nil {
				return time.Time{}, err
			}
			continue
		}
		roomAt, err := in.startedLast(false, in.hook.maxTasks(), stormWindow)
		if err != nil {
			return time.Time{}, err
		}
		if roomAt.After(in.tx.Now) {
			gatherAt, err := in.gatherIfDue(next)
			return store.Earliest(roomAt, gatherAt), err
		}
		if err := in.start(next.Event); err != nil {
			return time.Time{}, err
		}
	}
	return in.tx.Now, nil
}

// startedLast returns when the nth latest start of a real event will lie a period back. Without that many, it is zero.
func (in intake) startedLast(gathered bool, nth int, period time.Duration) (time.Time, error) {
	// Starts that lie ahead come from a clock that was wrong, and must not hold up alerts until then.
	at, found, err := store.Maybe(in.tx, store.Column[time.Time], `SELECT started_at FROM webhook_events
		WHERE webhook = ? AND gathered = ? AND started_at BETWEEN 1 AND ? AND instr(key, ?) != 1
		ORDER BY started_at DESC LIMIT 1 OFFSET ?`, in.hook.name, gathered, in.tx.Now, testMark, nth-1)
	if !found {
		return time.Time{}, err
	}
	return at.Add(period), nil
}

// start gives an event a task of its own.
func (in intake) start(id int64) error {
	waiting, err := dequeue(in.tx, id)
	if err != nil {
		return err
	}
	d := waiting[len(waiting)-1]
	d.Payload = payloadsOf(waiting)
	t, err := in.createTask(d)
	if err != nil {
		return err
	}
	return in.tx.Exec(`UPDATE webhook_events SET task = ?, started_at = ?2, told_at = ?2 WHERE id = ?`, t.ID, in.tx.Now, id)
}

// gatherIfDue gives all waiting events one task together, or returns when that is due. Calls of a runbook
// cannot be summed up, so they keep waiting for their turn.
func (in intake) gatherIfDue(first turn) (time.Time, error) {
	if in.hook.call != nil {
		return time.Time{}, nil
	}
	due, err := in.startedLast(true, 1, gatherEvery)
	if enough := first.DueAt.Add(gatherFor); enough.After(due) {
		due = enough
	}
	if err != nil || due.After(in.tx.Now) {
		return due, err
	}
	waiting, err := store.All(in.tx, func(d *delivery) []any { return []any{&d.Title, &d.Brief} },
		`SELECT delivery ->> 'title', delivery ->> 'brief' FROM webhook_queue
		WHERE id IN (SELECT max(id) FROM webhook_queue WHERE webhook = ? AND news = 0 GROUP BY event) ORDER BY id`, in.hook.name)
	if err != nil {
		return time.Time{}, err
	}
	t, err := in.createTask(in.summaryOf(waiting))
	if err != nil {
		return time.Time{}, err
	}
	if err := in.tx.Exec(`DELETE FROM webhook_queue WHERE webhook = ? AND news = 0`, in.hook.name); err != nil {
		return time.Time{}, err
	}
	return time.Time{}, in.tx.Exec(`UPDATE webhook_events SET task = ?, gathered = 1, started_at = ?2, told_at = ?2 WHERE webhook = ? AND task IS NULL`,
		t.ID, in.tx.Now, in.hook.name)
}

// summaryOf returns a delivery that stands for many.
func (in intake) summaryOf(many []delivery) delivery {
	var titles, lines []string
	for _, d := range many {
		titles, lines = append(titles, d.Title), append(lines, d.Brief)
	}
	count := text.Count(len(lines), "more "+in.hook.noun())
	return delivery{
		Title: "Storm: " + count, About: "a storm of " + count + " from the webhook " + in.hook.name, Details: tally(titles, tallyInChat),
		Payload: text.Ends(fmt.Sprintf("%s came too fast to get a task each. By title:\n%s\n\nOne line for each:\n%s",
			count, strings.Join(tally(titles, tallyForAgent), "\n"), strings.Join(lines, "\n")), maxPayloadBytes),
	}
}

// createTask makes the task for a delivery, and opens its thread.
func (in intake) createTask(d delivery) (taskboard.Task, error) {
	names, err := in.Workflow.Names(in.tx)
	if err != nil {
		return taskboard.Task{}, err
	}
	spec := taskboard.Spec{Title: d.Title, Text: in.hook.Instruction, Priority: in.hook.priority, BudgetNano: in.hook.budgetNano, Run: d.Run}
	// Whatever is wrong with the settings, people must learn of the event. The check of the settings says what to mend.
	spec.ReportTo, _ = in.hook.address(names)
	var unable error
	if d.Run == nil {
		if spec.Assignees, unable = in.hook.assignees(names, in.Agents().Default); unable != nil {
			spec.Assignees = []string{taskboard.Anyone}
		}
	}
	origin := taskboard.Origin{
		ConversationKey: taskboard.OwnConversationKey,
		Event:           &taskboard.Event{Webhook: in.hook.name, Source: in.hook.source(), About: d.About, Payload: d.Payload},
	}
	t, err := in.Workflow.Delegate(in.tx, in.by, taskboard.Task{Spec: spec, Origin: origin}, in.hook.source())
	if err != nil {
		return t, err
	}
	if err := in.audit("received", t.ID, audit.Detail{"title": d.Title}); err != nil {
		return t, err
	}
	if d.Run != nil { // its card or its outcome says it all
		return t, nil
	}
	opening, err := in.opening(t, d, unable)
	if err != nil {
		return t, err
	}
	return t, in.post(t, opening)
}
