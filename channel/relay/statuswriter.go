package relay

import (
	"context"
	"errors"
	"slices"
	"time"

	"countersign/channel"
	"countersign/store"
)

const (
	statusTimeout = 10 * time.Second
	// statusPatience is how long a status waits before it asks again for room within the flood limits.
	statusPatience = time.Second
	// tidyFor is how long after its end the removal of a status is tried. Telegram refuses it after two days.
	tidyFor = 48 * time.Hour
)

// The states of a status message.
const (
	statusUnsent = "unsent"
	// statusDoubtful is committed before the send, so that a crash leaves a trace of it.
	statusDoubtful = "doubtful"
	statusPosted   = "posted"
	// statusLingers means that it cannot be deleted, and is to be edited a last time.
	statusLingers = "lingers"
	statusGone    = "gone"
)

// A statusRow is a [Status] and what has become of its message. The comments on the table statuses explain the fields.
type statusRow struct {
	Status
	id                   int64
	key, state           string
	version, shown       int
	ended                bool
	ref                  channel.Ref
	notBefore, updatedAt time.Time
}

func (r *statusRow) fields() []any {
	return []any{
		&r.id, &r.key, &r.Subject, &r.To.Channel, &r.To.Place.Chat, &r.To.Place.Direct, &r.To.Place.Thread, &r.To.Person, store.JSON(&r.Text),
		store.JSON(&r.Actions), &r.version, &r.shown, &r.state, &r.ended, &r.ref.Chat, &r.ref.ID, &r.notBefore, &r.updatedAt,
	}
}

// A statusWriter brings one channel's status messages into line with their rows, one request at a time.
type statusWriter struct{ *sender }

func (w statusWriter) run(ctx context.Context) {
	w.db.Work(ctx, statusTopic(w.name), func(ctx context.Context) (time.Time, error) {
		// The row that has waited longest comes first, so that each gets its turn.
		r, found, err := store.Maybe(w.db, (*statusRow).fields, `SELECT id, key, subject, channel, chat, direct, thread, person, text,
			actions, version, shown, state, ended, ref_chat, ref_id, not_before, updated_at FROM statuses INDEXED BY statuses_live
			WHERE state != 'gone' AND channel = ? AND (ended OR shown != version) ORDER BY not_before, id LIMIT 1`, w.name)
		if err != nil || !found {
			return time.Time{}, err
		}
		if wait := time.Until(r.notBefore); wait > 0 && wait <= longestPause {
			return r.notBefore, nil
		}
		r.notBefore = time.Now()
		if err := w.advance(ctx, &r); err != nil {
			return time.Time{}, err
		}
		return time.Now(), w.save(ctx, r)
	})
}

func (w statusWriter) save(ctx context.Context, r statusRow) error {
	return w.db.WriteRetry(ctx, func(tx *store.Tx) error {
		return tx.Exec(`UPDATE statuses SET state = ?, shown = ?, ref_chat = ?, ref_id = ?, not_before = ? WHERE id = ?`,
			r.state, r.shown, r.ref.Chat, r.ref.ID, r.notBefore, r.id)
	})
}

// advance takes the row's next step, and leaves in it what came of that. An error is the database's.
func (w statusWriter) advance(ctx context.Context, r *statusRow) error {
	editor, edits := w.adapter.(channel.Editor)
	if !edits || r.ended && (r.state == statusUnsent || time.Since(r.updatedAt) > tidyFor) {
		r.state = statusGone
		return nil
	}
	m, err := w.message(*r)
	switch {
	case err != nil:
		return err
	case r.state == statusDoubtful:
		w.find(ctx, r, m)
		return nil
	case r.state == statusPosted && r.ended:
		w.remove(ctx, r)
		return nil
	}
	made := false
	_, open, err := w.openPlace(r.To)
	if err != nil {
		return err
	}
	var saveErr error
	if open || r.ended { // the last edit takes text away, so it is due even in the chat of someone who has been removed
		made, err = w.inSpareTime(r.To.Place, func() {
			if r.state == statusUnsent {
				saveErr = w.post(ctx, r, m)
			} else {
				w.edit(ctx, editor, r, m)
			}
		})
	}
	if !made {
		r.notBefore = time.Now().Add(statusPatience)
	}
	return errors.Join(err, saveErr)
}

func (w statusWriter) message(r statusRow) (m channel.Message, err error) {
	m = channel.Message{Key: r.key, Text: withPrefix(r.Text, w.traits.Prefix), Actions: r.Actions, Silent: true, Status: true}
	if r.ended {
		m.Text, m.Actions = channel.Plain("No longer working on "+r.Subject+"."), nil
	}
	if pieces := w.split(m.Text); len(pieces) > 1 {
		m.Text = pieces[0]
	}
	if m.To, err = w.currentPlace(r.To.Place); err != nil {
		return m, err
	}
	if _, threads := w.adapter.(channel.Threader); threads && !m.To.Direct && m.To.Thread == "" {
		m.To.Thread, _, err = store.Maybe(w.db, store.Column[string], `SELECT root_id FROM threads WHERE work = ? AND channel = ? AND chat = ?`,
			r.Subject, w.name, r.To.Place.Chat)
	}
	return m, err
}

// request reports whether the request succeeded, or else how it failed. It has a failed one wait for its next try.
func (w statusWriter) request(ctx context.Context, r *statusRow, request func(context.Context) error) (ok bool, failure channel.Failure) {
	// A stop lets the request finish, as a message that is posted unseen could not be tidied away.
	ctx, cancel := outlast(ctx)
	defer cancel()
	err := call(ctx, statusTimeout, request)
	if err == nil {
		return true, ""
	}
	w.log.Debug("a status message is not up to date", "subject", r.Subject, "error", err)
	e := classify(err)
	r.notBefore = time.Now().Add(min(max(e.RetryAfter, maxBackoff), longestPause))
	return false, e.Failure
}

func isFinal(failure channel.Failure) bool {
	return slices.Contains([]channel.Failure{channel.Refused, channel.ChatClosed}, failure)
}

func (w statusWriter) post(ctx context.Context, r *statusRow, m channel.Message) error {
	r.state = statusDoubtful
	if err := w.save(ctx, *r); err != nil {
		return err
	}
	ok, failure := w.request(ctx, r, func(ctx context.Context) (err error) {
		r.ref, err = w.adapter.Send(ctx, m)
		return err
	})
	switch {
	case ok:
		r.state, r.shown = statusPosted, r.version
	case isFinal(failure):
		r.state = statusGone
	case failure == channel.NotSent || failure == channel.ChannelClosed:
		r.state = statusUnsent
	}
	return nil
}

// find settles a send of unknown outcome. Where that cannot be looked up, it is not repeated: no status is better than two.
func (w statusWriter) find(ctx context.Context, r *statusRow, m channel.Message) {
	finder, finds := w.adapter.(channel.Finder)
	if !finds {
		r.state = statusGone
		return
	}
	ok, failure := w.request(ctx, r, func(ctx context.Context) (err error) {
		r.ref, err = finder.Find(ctx, m)
		return err
	})
	switch {
	case ok && r.ref.ID != "":
		r.state = statusPosted
	case ok:
		r.state = statusUnsent
	case isFinal(failure):
		r.state = statusGone
	}
}

func (w statusWriter) edit(ctx context.Context, editor channel.Editor, r *statusRow, m channel.Message) {
	ok, failure := w.request(ctx, r, func(ctx context.Context) error { return editor.Edit(ctx, r.ref, m) })
	if !ok && !isFinal(failure) {
		return
	}
	if r.shown = r.version; r.ended {
		r.state = statusGone
	}
}

func (w statusWriter) remove(ctx context.Context, r *statusRow) {
	deleter, deletes := w.adapter.(channel.Deleter)
	if !deletes {
		r.state = statusLingers
		return
	}
	ok, failure := w.request(ctx, r, func(ctx context.Context) error { return deleter.Delete(ctx, r.ref) })
	switch {
	case ok:
		r.state = statusGone
	case isFinal(failure):
		r.state, r.notBefore = statusLingers, time.Now()
	}
}

// outlast returns a context that ends shutdownGrace after ctx does.
func outlast(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		store.Sleep(longer, shutdownGrace)
		cancel()
	})
	return longer, func() {
		stop()
		cancel()
	}
}
