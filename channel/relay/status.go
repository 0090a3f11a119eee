package relay

import (
	"crypto/rand"

	"countersign/channel"
	"countersign/store"
)

// A Status says what is being done for a piece of work. It has one message, which is edited in place and removed at
// the end. That is a courtesy: it uses only what cards and answers leave of the flood limits, and may skip steps.
type Status struct {
	// Subject is the id of the work. In a room, the message goes into that work's thread.
	Subject string
	To      Address
	// Text should be a few lines.
	Text    channel.Text
	Actions []channel.Action
}

func statusTopic(channel string) store.Topic { return store.Topic("relay-status-" + channel) }

// ShowStatus opens the subject's status, or replaces what it says.
func (o *Outbox) ShowStatus(tx *store.Tx, s Status) error {
	to, err := o.locate(tx, s.To, "")
	if err != nil || to.Channel == "" {
		return err
	}
	name, err := store.Value[string](tx, `INSERT INTO statuses (key, subject, channel, chat, direct, thread, person, text, actions, updated_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (subject) WHERE NOT ended
		DO UPDATE SET text = excluded.text, actions = excluded.actions, version = version + 1, updated_at = excluded.updated_at RETURNING channel`,
		rand.Text(), s.Subject, to.Channel, to.Place.Chat, to.Place.Direct, to.Place.Thread, to.Person,
		store.JSON(withoutCardMark(scrubbed(s.Text, tx.Secrets()))), store.JSON(s.Actions), tx.Now)
	tx.Wake(statusTopic(name))
	return err
}

// EndStatus has the subject's status message tidied away.
func EndStatus(tx *store.Tx, subject string) error { return endStatuses(tx, `subject = ?2`, subject) }

// EndAllStatuses is [EndStatus] for those that an earlier process has left.
func EndAllStatuses(tx *store.Tx) error { return endStatuses(tx, `true`) }

func endStatuses(tx *store.Tx, which string, args ...any) error {
	channels, err := store.Values[string](tx, `UPDATE statuses SET ended = 1, not_before = 0, updated_at = ?1
		WHERE NOT ended AND `+which+` RETURNING channel`, append([]any{tx.Now}, args...)...)
	for _, name := range channels {
		tx.Wake(statusTopic(name))
	}
	return err
}

// adoptStatus learns the id of a status message from a press of its button, if the answer to its send was lost.
// The message can then be tidied away.
func adoptStatus(tx *store.Tx, in Incoming) error {
	adopted, err := tx.Changed(`UPDATE statuses SET state = 'posted', ref_chat = ?1, ref_id = ?2, not_before = 0, updated_at = ?3
		WHERE id = (SELECT max(id) FROM statuses INDEXED BY statuses_by_ref WHERE ref_id = '' AND state = 'gone' AND channel = ?4 AND chat = ?5
			AND actions ->> '$[0].command' = ?6)
		AND NOT EXISTS (SELECT 1 FROM posts WHERE ref_id = ?2 AND ref_chat = ?1)
		AND NOT EXISTS (SELECT 1 FROM statuses WHERE ref_id = ?2 AND ref_chat = ?1)`, in.Ref.Chat, in.Ref.ID, tx.Now, in.Channel, in.Place.Chat, in.Text)
	if adopted {
		tx.Wake(statusTopic(in.Channel))
	}
	return err
}
