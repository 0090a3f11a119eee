package relay

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/store"
)

const (
	// pieceWait is how long a piece waits for the next. An app sends them one after the other, each over the sender's line.
	pieceWait = 1500 * time.Millisecond
	// pieceGap is the most by which the times of two pieces differ. Some services give whole seconds.
	pieceGap = 2 * time.Second
	// Past these limits, what has come so far is handled, and the rest is a request of its own.
	maxJoinedBytes = 256 << 10
	maxJoinedFiles = 50
)

func piecesTopic(channel string) store.Topic { return store.Topic("relay-pieces-" + channel) }

// A heldRequest is the pieces that have come so far, as one message.
type heldRequest struct {
	Event     channel.Event `json:"event"`
	Continues bool          `json:"continues,omitempty"`
}

func (h *heldRequest) fields() []any { return []any{store.JSON(h)} }

// assemble makes one request of the messages that a person's app has sent for one act. Only a message
// that may have a sequel waits, and it waits in the database.
func (r *receiver) assemble(ctx context.Context, tx *store.Tx, in Incoming) error {
	held, found, err := store.Maybe(tx, (*heldRequest).fields, `DELETE FROM pieces WHERE channel = ? AND account = ? AND chat = ? AND thread = ? RETURNING event`,
		r.name, in.Account, in.Place.Chat, in.Place.Thread)
	switch {
	case err != nil:
		return err
	case found && belongTogether(held.Event, in.Event):
		in.Event, in.Continues = joined(held.Event, in.Event), held.Continues
		in.Text = tx.Scrub(in.Text) // the cut may have gone through a secret
	case found:
		if err := r.release(ctx, tx, held); err != nil {
			return err
		}
	}
	if in.Edited || in.Album == "" && !in.Unfinished || len(in.Text) >= maxJoinedBytes || len(in.Files) >= maxJoinedFiles {
		return r.dispatch(ctx, tx, in)
	}
	tx.Wake(piecesTopic(r.name))
	return tx.Exec(`INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?)`, r.name, in.Account, in.Place.Chat, in.Place.Thread,
		store.JSON(heldRequest{Event: in.Event, Continues: in.Continues}), tx.Now.Add(pieceWait))
}

func belongTogether(first, next channel.Event) bool {
	switch {
	case next.Edited || first.Forwarded != next.Forwarded || first.ForwardedFrom != next.ForwardedFrom:
		return false
	case first.Album != "":
		return first.Album == next.Album
	}
	return next.Text != "" && len(next.Files) == 0 && next.SentAt.Sub(first.SentAt) <= pieceGap
}

// joined keeps the id of the first piece, and the time of the last.
func joined(first, next channel.Event) channel.Event {
	if first.Album != "" && first.Text != "" && next.Text != "" {
		first.Text += "\n"
	}
	first.Text, first.Files = first.Text+next.Text, slices.Concat(first.Files, next.Files)
	first.Unread, first.Addressed = cmp.Or(first.Unread, next.Unread), first.Addressed || next.Addressed
	first.Unfinished, first.SentAt = next.Unfinished, next.SentAt
	return first
}

// release handles a request that has waited, unless its sender has been removed meanwhile.
func (r *receiver) release(ctx context.Context, tx *store.Tx, held heldRequest) error {
	from, listed, err := people.ByAccount(tx, r.name, held.Event.Account)
	if err != nil || !listed {
		return err
	}
	held.Event.Text = strings.TrimSuffix(held.Event.Text, "\n")
	return r.dispatch(ctx, tx, Incoming{Event: held.Event, Channel: r.name, From: from, Continues: held.Continues})
}

// releaseDue handles the requests whose sequel has not come, until ctx ends.
func (r *receiver) releaseDue(ctx context.Context) {
	r.db.Work(ctx, piecesTopic(r.name), func(ctx context.Context) (time.Time, error) {
		due, err := store.Value[time.Time](r.db, `SELECT min(due_at) FROM pieces WHERE channel = ?`, r.name)
		// A time further ahead than any wait comes from a clock that has been set back since.
		if wait := time.Until(due); err != nil || due.IsZero() || wait > 0 && wait <= pieceWait {
			return due, err
		}
		return time.Now(), r.db.Write(ctx, func(tx *store.Tx) error {
			all, err := store.All(tx, (*heldRequest).fields, `DELETE FROM pieces WHERE channel = ? AND due_at <= ? RETURNING event`, r.name, due)
			for _, held := range all {
				if err := r.release(ctx, tx, held); err != nil {
					return err
				}
			}
			return err
		})
	})
}
