package taskboard

import (
	"countersign/store"
)

// An Event is what an outside system has reported to a webhook. The task's Text is then the operator's
// own instruction, while its title, About and Payload are foreign text.
type Event struct {
	Webhook string `json:"webhook"`
	// Source names it as foreign text: "the alert".
	Source string `json:"source"`
	// About completes "For" on a card: "alert CheckoutErrors, firing since 03:02".
	About string `json:"about"`
	// Payload is what the agent is shown of the delivery.
	Payload string `json:"payload,omitempty"`
	// Warnings go on each of its cards, and say what has become of the event since. They may quote foreign text.
	Warnings []string `json:"warnings,omitempty"`
	// Over is set if the event ended while its task went on, and says so: "the alert has resolved".
	Over string `json:"over,omitempty"`
}

// SetEvent stores what has become of the event behind a task.
func SetEvent(tx *store.Tx, id string, e Event) error {
	return tx.Exec(`UPDATE tasks SET origin = json_set(origin, '$.event', json(?)), updated_at = ? WHERE id = ?`, store.JSON(e), tx.Now, id)
}
