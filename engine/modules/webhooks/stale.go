package webhooks

import (
	"strings"

	"countersign/engine/internal/workflow"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// forgetTaskless deletes the events that have no task and no delivery left, so that a repeat starts them afresh.
const forgetTaskless = `DELETE FROM webhook_events WHERE task IS NULL AND id NOT IN (SELECT event FROM webhook_queue)`

// dropAllBut gives up the waiting deliveries whose Template is not this one, and tells people why.
func (in intake) dropAllBut(template, why string) error {
	titles, err := store.Values[string](in.tx, `DELETE FROM webhook_queue WHERE webhook = ? AND delivery ->> 'template' != ?
		RETURNING delivery ->> 'title'`, in.hook.name, template)
	if err != nil {
		return err
	}
	if err := in.tx.Exec(forgetTaskless); err != nil {
		return err
	}
	if err := in.audit("dropped", "", audit.Detail{"deliveries": len(titles)}); err != nil {
		return err
	}
	notice := "⚠️ The webhook " + in.hook.name + " " + why + ", so these get no task:\n" + strings.Join(tally(titles, tallyInChat), "\n")
	return in.Outbox.Notify(in.tx, workflow.Notice("", notice))
}

// warnOfOrphans warns on the cards of events that no delivery can close any more.
func warnOfOrphans(tx *store.Tx, h *module.Host) error {
	names, err := store.Values[string](tx, `SELECT webhook FROM webhook_totals`)
	if err != nil {
		return err
	}
	for _, name := range names {
		mark := "removed" // no key holds this
		if hook, exists := configOf(h.Settings().Tables)[name]; exists {
			mark = hook.keyMark()
		}
		warning := "The webhook " + name + " has been removed or changed, so this card will not close by itself. Check that it is still needed."
		if err := warnOfAll(tx, h, warning, `AND webhook = ? AND NOT instr(key, ?)`, name, mark); err != nil {
			return err
		}
	}
	return nil
}

// warnOfAll warns on the cards of the open events that meet a condition. It leaves out those that no setting `key`
// has made, as nothing would have closed them.
func warnOfAll(tx *store.Tx, h *module.Host, warning, condition string, args ...any) error {
	tasks, err := store.Values[string](tx, selectOpenTasks+`AND instr(key, '/') `+condition, args...)
	if err != nil {
		return err
	}
	for _, id := range tasks {
		if err := h.Workflow.WarnOfEvent(tx, id, warning); err != nil {
			return err
		}
	}
	return nil
}

// Restored implements [module.Restorer]. Senders do not repeat what they have delivered since the backup was made.
func (Module) Restored(tx *store.Tx, h *module.Host) ([]string, error) {
	if err := warnOfAll(tx, h, "What this is for may have resolved since the backup was made. Check that it is still needed.", ""); err != nil {
		return nil, err
	}
	calls, err := store.Values[int64](tx, `DELETE FROM webhook_queue WHERE delivery -> 'run' NOT NULL RETURNING id`)
	if err != nil || len(calls) == 0 {
		return nil, err
	}
	return []string{"Dropped, as they may have run since: " + text.Count(len(calls), "runbook call") + " that webhooks had queued"}, tx.Exec(forgetTaskless)
}
