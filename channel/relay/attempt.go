package relay

import (
	"cmp"
	"context"
	"errors"
	"time"

	"countersign/channel"
	"countersign/store"
)

// maxRepeats is how often a message is sent again after sends that got no answer, on a channel that cannot
// look up whether they arrived.
const maxRepeats = 2

// An attempt is one try at the next part of a row.
type attempt struct {
	*Conn
	row     row
	part    part
	version int // of the card, as the part shows it
	// roots are where the row's work has threads, and root is the one that the part goes under, if any.
	roots []channel.Ref
	root  channel.Ref
}

// claim marks the next row that waits for the chat as being sent. It returns nil if none
// waits, or if that row is withheld.
//
// The row is claimed before its card is read. A rewrite then either shows in the attempt,
// or finds no waiting edit and queues one.
func (c *Conn) claim(tx *store.Tx, chat string) (*attempt, error) {
	r, found, err := store.Maybe(tx, (*row).fields,
		selectRows+`WHERE state = 'pending' AND channel = ? AND chat = ? ORDER BY bulk, id LIMIT 1`, c.name, chat)
	if err != nil || !found {
		return nil, err
	}
	if r, err = c.firstOfWork(tx, r); err != nil {
		return nil, err
	}
	allowed, err := mayReceive(tx, r.To)
	if err != nil {
		return nil, err
	}
	if !allowed {
		tx.Wake(senderTopic(c.name)) // for the rows behind it
		if send, err := c.withhold(tx, r); err != nil || !send {
			return nil, err
		}
	}
	a := &attempt{Conn: c, row: r}
	if _, edits := c.adapter.(channel.Editor); r.Kind == cardEdit && !edits {
		if err := a.sendInsteadOfEdit(tx, pending); err != nil {
			return nil, err
		}
	}
	a.row.State = sending
	return a, tx.Exec(`UPDATE outbox SET state = 'sending' WHERE id = ?`, r.ID)
}

// run sends the part and records what came of it. An error is the database's.
func (a *attempt) run(ctx context.Context) error {
	var record func(*store.Tx) error
	if a.row.Body.Damaged {
		record = a.failure(&channel.Error{Failure: channel.Refused, Problem: channel.Problem{
			Code: "damaged", Cause: "The message is damaged in the database.", Remedy: "Dismiss it, and run `countersign doctor`.",
		}})
	} else if err := store.CatchPanic(a.prepare); err != nil {
		record = a.failure(&channel.Error{Failure: channel.Refused, Problem: channel.Problem{
			Code: "layout-failed", Cause: "The message could not be prepared: " + err.Error() + ".", Remedy: "Retry it.",
		}})
	} else {
		record = a.deliver(ctx)
	}
	before := a.row
	return a.db.WriteRetry(ctx, func(tx *store.Tx) error {
		a.row = before
		if err := record(tx); err != nil {
			return err
		}
		if before.Kind != cardPost {
			return nil
		}
		// The card may have closed while this attempt ran.
		return dropIfClosed(tx, before.Code)
	})
}

func (a *attempt) prepare() (err error) {
	var view cardView
	if a.row.Code != "" {
		if view, err = loadCardView(a.db, a.row.Code); err != nil {
			return err
		}
	}
	parts := a.layout(a.row, view)
	if a.row.Part > 0 && a.row.Parts != len(parts) {
		// The text or the size limit has changed, so what went out says nothing of what is left.
		a.row.Part, a.row.InDoubt = 0, true
	}
	a.row.Parts, a.part, a.version = len(parts), parts[a.row.Part], view.version
	if err := a.putPictureFirst(view); err != nil {
		return err
	}
	if a.part.stored != nil {
		if a.part.file, err = a.part.stored.load(a.db); err != nil {
			return err
		}
	}
	if a.roots, err = a.knownRoots(); err != nil {
		return err
	}
	a.part.message.To, err = a.currentPlace(a.row.To.Place)
	return err
}

// finder returns the adapter as a Finder, if it can look this part up.
func (a *attempt) finder() channel.Finder {
	if finder, ok := a.adapter.(channel.Finder); ok && a.part.file == nil {
		return finder
	}
	return nil
}

// deliver talks to the service, and returns how to record what came of it.
func (a *attempt) deliver(ctx context.Context) func(*store.Tx) error {
	if err := a.joinThread(ctx); err != nil {
		return a.failure(lookUpFailure(err))
	}
	var ref channel.Ref
	if finder := a.finder(); a.row.InDoubt && finder != nil {
		err := call(ctx, requestTimeout, func(ctx context.Context) (err error) {
			ref, err = finder.Find(ctx, a.part.message)
			return err
		})
		if err != nil {
			return a.failure(lookUpFailure(err))
		}
		// Whether or not it was found, the outcome of the earlier sends is now known.
		a.row.InDoubt, a.row.Unknowns = false, max(0, a.row.Unknowns-a.row.Cuts)
		a.row.Cuts = 0
		if ref.ID != "" {
			a.version = firstVersion
			return a.success(ref)
		}
	}
	ref, err := a.requestInThreadOrRoom(ctx)
	if err == nil && ref.ID == "" {
		err = errors.New("the service gave no message id")
	}
	if err != nil {
		return a.failure(classify(err))
	}
	return a.success(ref)
}

// lookUpFailure keeps a failed look-up from counting as a send.
func lookUpFailure(err error) *channel.Error {
	failure := *classify(err)
	if failure.Failure == channel.Cut || failure.Failure == channel.ServerError {
		failure.Failure = channel.NotSent
	}
	return &failure
}

// inQuietHours reports whether the message should make no sound. A reply or an answer always does, as the
// person has just written.
func (a *attempt) inQuietHours() bool {
	c := a.outbox.config()
	hours, has := c.QuietHours[a.row.To.Person]
	return has && a.row.To.Place.Direct && a.row.Kind != Reply && a.row.Kind != Answer && hours.Contains(time.Now().In(cmp.Or(c.Zones[a.row.To.Person], c.Zone)))
}

func (a *attempt) request(ctx context.Context) (ref channel.Ref, err error) {
	p, timeout := a.part, requestTimeout
	if a.row.InDoubt {
		p = p.markedAsRepeat()
	}
	p.message.Silent = a.inQuietHours()
	if p.isPicture {
		// Its card makes the sound, and must not wait for as long as a large file may take.
		p.file.Silent = true
	} else if p.file != nil {
		timeout, p.file.Silent = fileTimeout, p.message.Silent
	}
	err = call(ctx, timeout, func(ctx context.Context) (err error) {
		switch {
		case a.row.Kind == cardEdit:
			ref, err = a.row.Ref, a.adapter.(channel.Editor).Edit(ctx, a.row.Ref, p.message)
		case p.file != nil:
			ref, err = a.adapter.(channel.FileSender).SendFile(ctx, p.message.To, *p.file)
		default:
			ref, err = a.adapter.Send(ctx, p.message)
		}
		return err
	})
	return ref, err
}

func (a *attempt) success(ref channel.Ref) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		r := &a.row
		r.Ref, r.InDoubt, r.Cuts, r.Cause, r.Remedy, r.State = ref, false, 0, "", "", pending
		if !a.part.isPicture {
			r.Part++
		} else if err := a.recordPicture(tx, pictureSent); err != nil {
			return err
		}
		if r.Part == r.Parts {
			r.State = delivered
		}
		if _, err := r.save(tx, sending); err != nil {
			return err
		}
		if err := a.recordThread(tx, ref); err != nil {
			return err
		}
		if r.Kind != cardEdit {
			if err := recordPost(tx, r.ID, ref); err != nil {
				return err
			}
		}
		if r.State == delivered && (r.Kind == cardPost || r.Kind == cardUpdate) {
			if err := a.outbox.posted(tx, r.Code, ref, a.version); err != nil {
				return err
			}
		}
		return sendingAgain(tx, r.To)
	}
}

// failure returns how to record a request that failed.
func (a *attempt) failure(e *channel.Error) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		if a.part.isPicture {
			return a.picturePostFailed(tx, *e)
		}
		if err := a.recordFailure(tx, e); err != nil {
			return err
		}
		return a.reconsiderPicture(tx, e)
	}
}

func (a *attempt) recordFailure(tx *store.Tx, e *channel.Error) (err error) {
	r, sentTo := &a.row, a.part.message.To.Chat
	r.State, r.Cause, r.Remedy = pending, e.Cause, e.Remedy
	moved := e.MovedTo != "" && (r.Kind == cardEdit || e.MovedTo != sentTo && !r.To.Place.Direct)
	switch {
	case moved:
		err = a.recordMove(tx, sentTo, e.MovedTo)
	case e.Failure == channel.Refused:
		r.giveUp()
	case e.Failure == channel.ChatClosed:
		r.giveUp()
		err = closedChat(a.name, r.To.Place, e.Problem).record(tx)
	default:
		err = a.retryLater(tx, e)
	}
	if err != nil {
		return err
	}
	// After a move, the post is still in the old chat, where nothing can be changed any more.
	if r.Kind == cardEdit && (moved || e.Failure == channel.Refused) {
		return a.sendInsteadOfEdit(tx, sending)
	}
	return r.conclude(tx, sending)
}

// retryLater pauses the chat, or the whole channel if that is closed, and notes whether the message may have been posted.
func (a *attempt) retryLater(tx *store.Tx, e *channel.Error) error {
	f := fault{Channel: a.name, Side: oneChat, Place: a.row.To.Place, Problem: e.Problem}
	switch e.Failure {
	case channel.NotSent:
	case channel.ChannelClosed:
		f.Side, f.Place, f.Blocked = everyChat, channel.Place{}, true
	case channel.ServerError:
		a.row.InDoubt = a.row.Kind != cardEdit
	default:
		a.row.markUnanswered(a.finder() != nil)
	}
	return f.pauseSends(tx, e.RetryAfter)
}

func (a *attempt) sendInsteadOfEdit(tx *store.Tx, from string) error {
	r := &a.row
	if err := tx.Exec(`DELETE FROM card_posts WHERE code = ? AND ref_id = ?`, r.Code, r.Ref.ID); err != nil {
		return err
	}
	r.Kind, r.Ref, r.State = cardUpdate, channel.Ref{}, pending
	_, err := r.save(tx, from)
	return err
}

// recoverInterrupted treats the sends whose end was never recorded as unanswered, in one chat or, if chat
// is empty, in all.
func (c *Conn) recoverInterrupted(tx *store.Tx, chat string) error {
	rows, err := store.All(tx, (*row).fields,
		selectRows+`WHERE state IN ('sending', 'failed', 'unknown') AND state = 'sending' AND channel = ? AND ? IN ('', chat)`, c.name, chat)
	if err != nil {
		return err
	}
	_, canLookUp := c.adapter.(channel.Finder)
	for _, r := range rows {
		r.Cause, r.Remedy = "Countersign was interrupted while it was sending this.", "Look in the chat, and retry it if it is missing."
		r.markUnanswered(canLookUp)
		if err := r.conclude(tx, sending); err != nil {
			return err
		}
	}
	return nil
}
