package relay

import (
	"context"
	"time"

	"countersign/channel"
	"countersign/store"
)

// maxRoots is how many of a work's threads on one channel are tried for a message.
const maxRoots = 5

// threader returns the adapter as a Threader, if the row belongs in the thread of its work.
func (c *Conn) threader(r row) channel.Threader {
	if threader, ok := c.adapter.(channel.Threader); ok && r.Work != "" && !r.To.Place.Direct && r.Kind != cardEdit {
		return threader
	}
	return nil
}

// firstOfWork returns the oldest row that waits in r's chat for the same work. A thread is read
// from the top, so nothing in it goes ahead, least of all of the message that is to open it.
func (c *Conn) firstOfWork(q store.Querier, r row) (row, error) {
	if c.threader(r) == nil {
		return r, nil
	}
	return store.One(q, (*row).fields, selectRows+`INDEXED BY outbox_pending_by_work
		WHERE state = 'pending' AND work != '' AND work = ? AND channel = ? AND chat = ? ORDER BY id LIMIT 1`, r.Work, c.name, r.To.Place.Chat)
}

// knownRoots returns the messages under which the part may belong. Those of other chats come
// last: they count only if that chat is the same room under another name.
func (a *attempt) knownRoots() ([]channel.Ref, error) {
	if a.threader(a.row) == nil || a.row.To.Place.Thread != "" {
		return nil, nil
	}
	return store.All(a.db, func(r *channel.Ref) []any { return []any{&r.Chat, &r.ID} }, `SELECT root_chat, root_id FROM threads
		WHERE work = ? AND channel = ? ORDER BY chat = ? DESC, used_at DESC LIMIT ?`, a.row.Work, a.name, a.row.To.Place.Chat, maxRoots)
}

// joinThread addresses the part to its work's thread. If there is none, or its root has been
// deleted, the part goes to the room and becomes the root.
func (a *attempt) joinThread(ctx context.Context) error {
	for _, root := range a.roots {
		var usable bool
		err := call(ctx, requestTimeout, func(ctx context.Context) (err error) {
			usable, err = a.threader(a.row).CanThread(ctx, a.part.message.To, root)
			return err
		})
		if err != nil && !refusedForGood(err) {
			return err
		}
		if usable {
			a.root, a.part.message.To.Thread = root, root.ID
			return nil
		}
	}
	return nil
}

func refusedForGood(err error) bool {
	failure := classify(err).Failure
	return failure == channel.Refused || failure == channel.ChatClosed
}

// requestInThreadOrRoom posts in the room what the service refuses in a thread that we chose, as
// a server can have threads turned off.
func (a *attempt) requestInThreadOrRoom(ctx context.Context) (channel.Ref, error) {
	ref, err := a.request(ctx)
	if err == nil || a.root.ID == "" || !refusedForGood(err) {
		return ref, err
	}
	a.part.message.To.Thread = ""
	return a.request(ctx)
}

// recordThread notes where the work's next message goes, now that the part is posted.
func (a *attempt) recordThread(tx *store.Tx, posted channel.Ref) error {
	if a.threader(a.row) == nil {
		return nil
	}
	root := posted
	if asked := a.row.To.Place.Thread; asked != "" {
		root.ID = asked
	} else if a.root.ID != "" {
		root = a.root
	}
	return tx.Exec(`INSERT INTO threads VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET root_chat = excluded.root_chat,
		root_id = excluded.root_id, opened = excluded.opened OR opened AND root_id = excluded.root_id, used_at = excluded.used_at`,
		a.row.Work, a.name, a.row.To.Place.Chat, root.Chat, root.ID, root == posted, tx.Now)
}

// WorkAt returns the work whose first message opened the thread at the address, or "".
func WorkAt(q store.Querier, at Address) (string, error) {
	return store.Value[string](q, `SELECT coalesce(max(work), '') FROM threads WHERE opened AND root_id = ? AND channel = ?`, at.Place.Thread, at.Channel)
}

// QuietThreads returns the work of each thread whose last post was before a time, less the first skip.
func QuietThreads(q store.Querier, before time.Time, skip, limit int) ([]string, error) {
	return store.Values[string](q, `SELECT work FROM threads WHERE used_at < ? ORDER BY used_at LIMIT ? OFFSET ?`, before, limit, skip)
}

// ForgetThreads forgets a work's threads whose last post was before a time. Its next message there opens a new one.
func ForgetThreads(tx *store.Tx, work string, before time.Time) error {
	return tx.Exec(`DELETE FROM threads WHERE work = ? AND used_at < ?`, work, before)
}
