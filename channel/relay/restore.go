package relay

import (
	"time"

	"countersign/channel"
	"countersign/store"
)

// Restored keeps a database from a backup from repeating what may have happened since.
// Channels start from now, and open cards are posted again with new codes. Messages that
// were waiting become unknown, and their number is returned.
//
// The old posts of open cards are left as they are, as they may show a later decision.
func (o *Outbox) Restored(tx *store.Tx) (unsent int, err error) {
	copies, err := store.All(tx, (*Copy).fields, selectCopies+`WHERE open AND NOT void ORDER BY card`)
	if err != nil {
		return 0, err
	}
	for _, statement := range []string{
		`DELETE FROM cursors`, `DELETE FROM troubles`, `DELETE FROM incidents`, `DELETE FROM pieces`,
		`UPDATE card_copies SET void = 1 WHERE card IN (SELECT id FROM cards WHERE open)`,
	} {
		if err := tx.Exec(statement); err != nil {
			return 0, err
		}
	}
	// Telegram's times are whole seconds.
	if err := tx.Exec(`INSERT OR REPLACE INTO inbox_horizon VALUES (1, ?)`, tx.Now.Truncate(time.Second)); err != nil {
		return 0, err
	}
	err = tx.Exec(`UPDATE outbox SET state = 'dropped', finished_at = ? WHERE code != '' AND state IN ('pending', 'sending', 'failed', 'unknown')`, tx.Now)
	if err != nil {
		return 0, err
	}
	held, err := store.Values[int64](tx, `UPDATE outbox SET state = 'unknown', in_doubt = 1, reported = 1, finished_at = ?,
		cause = 'It was waiting when the backup was made, and may have been sent since.', remedy = 'Retry it if it never arrived, or else dismiss it.'
		WHERE state IN ('pending', 'sending') RETURNING id`, tx.Now)
	if err != nil {
		return 0, err
	}
	for _, c := range copies {
		if err := o.AddRecipients(tx, c.Subject, []Address{c.To}); err != nil {
			return 0, err
		}
	}
	return len(held), nil
}

// predatesRestore reports whether an event was sent before the last restore. A service that keeps the read
// position itself can offer such events. A time of restore in the future came from a wrong clock and is
// ignored, as it would refuse every event.
func predatesRestore(tx *store.Tx, e channel.Event) (bool, error) {
	if e.SentAt.IsZero() {
		return false, nil
	}
	return store.Value[bool](tx, `SELECT EXISTS (SELECT 1 FROM inbox_horizon WHERE at > ? AND at <= ?)`, e.SentAt, tx.Now)
}

func (r *receiver) refuseStale(tx *store.Tx, in Incoming) error {
	if !in.Addressed {
		return nil
	}
	return r.outbox.Post(tx, in.Address(), Outgoing{Kind: Reply, Text: channel.Plain(
		"That was sent before Countersign was restored from a backup, so it is not acted on. Send it again if it still applies.")})
}
