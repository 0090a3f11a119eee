package relay

import (
	"context"
	"errors"
	"strconv"
	"time"

	"countersign/channel"
	"countersign/store"
	"countersign/store/audit"
)

// maxRepeats is how often a message is sent again after cut sends that nothing can settle.
const maxRepeats = 2

// An attempt is one try at the next part of a row.
type attempt struct {
	*Conn
	row     row
	part    part
	version int // of the card, as the part shows it
}

// claim marks the next row that waits for the chat as being sent. It returns nil if none
// waits, or if that row is withheld.
//
// The row is claimed before its card is read. A rewrite then either shows in the attempt,
// or finds no waiting edit and queues one.
func (l *Conn) claim(tx *store.Tx, chat string) (*attempt, error) {
	r, found, err := store.Maybe(tx, (*row).fields,
		selectRows+`WHERE state = 'pending' AND channel = ? AND chat = ? ORDER BY bulk, id LIMIT 1`, l.name, chat)
	if err != nil || !found {
		return nil, err
	}
	allowed, err := mayReceive(tx, r.To)
	if err == nil && !allowed {
		tx.Wake(senderTopic(l.name)) // for the rows behind it
		allowed, err = l.withhold(tx, r)
	}
	if err != nil || !allowed {
		return nil, err
	}
	a := &attempt{Conn: l, row: r}
	if _, edits := l.adapter.(channel.Editor); r.Kind == cardEdit && !edits {
		if err := a.sendInsteadOfEdit(tx, pending); err != nil {
			return nil, err
		}
	}
	a.row.State = sending
	return a, tx.Exec(`UPDATE outbox SET state = 'sending' WHERE id = ?`, r.ID)
}

// carryOut sends the part and records what came of it. An error is the database's.
func (a *attempt) carryOut(ctx context.Context) error {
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
		if err := record(tx); err != nil || before.Kind != cardPost {
			return err
		}
		// The card may have closed while this attempt ran.
		return dropIfClosed(tx, before.Code)
	})
}

func (a *attempt) prepare() (err error) {
	var f cardView
	if a.row.Code != "" {
		if f, err = loadCardView(a.db, a.row.Code); err != nil {
			return err
		}
	}
	parts := a.layout(a.row, f)
	if a.row.Part > 0 && a.row.Parts != len(parts) {
		// The text or the size limit has changed, so what went out says nothing of what is left.
		a.row.Part, a.row.InDoubt = 0, true
	}
	a.row.Parts, a.part, a.version = len(parts), parts[a.row.Part], f.version
	if a.part.stored != nil {
		if a.part.file, err = a.part.stored.load(a.db); err != nil {
			return err
		}
	}
	a.part.message.To, err = a.whereNow(a.row.To.Place)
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
	var ref channel.Ref
	if finder := a.finder(); a.row.InDoubt && finder != nil {
		err := call(ctx, requestTimeout, func(ctx context.Context) (err error) {
			ref, err = finder.Find(ctx, a.part.message)
			return err
		})
		if err != nil {
			return a.failure(lookUpFailure(err))
		}
		// Either answer settles it.
		a.row.InDoubt, a.row.Unknowns = false, max(0, a.row.Unknowns-a.row.Cuts)
		a.row.Cuts = 0
		if ref.ID != "" {
			a.version = firstVersion
			return a.success(ref)
		}
	}
	ref, err := a.request(ctx)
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

// inQuietHours leaves out what answers the person, who is then awake.
func (a *attempt) inQuietHours() bool {
	c := a.outbox.config()
	hours, has := c.QuietHours[a.row.To.Person]
	return has && a.row.To.Place.Direct && a.row.Kind != Reply && a.row.Kind != Answer && hours.Contains(time.Now().In(c.Zone))
}

func (a *attempt) request(ctx context.Context) (ref channel.Ref, err error) {
	p, timeout := a.part, requestTimeout
	if a.row.InDoubt {
		p = p.markedAsRepeat()
	}
	p.message.Silent = a.inQuietHours()
	if p.file != nil {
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
		r.Part, r.Ref, r.InDoubt, r.Cuts, r.Cause, r.Remedy, r.State = r.Part+1, ref, false, 0, "", "", pending
		if r.Part == r.Parts {
			r.State = delivered
		}
		if _, err := r.save(tx, sending); err != nil {
			return err
		}
		if r.State == delivered && (r.Kind == cardPost || r.Kind == cardUpdate) {
			if err := a.outbox.posted(tx, r.Code, ref, a.version); err != nil {
				return err
			}
		}
		return sendingAgain(tx, r.To)
	}
}

func (a *attempt) failure(e *channel.Error) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		r := &a.row
		r.State, r.Cause, r.Remedy = pending, e.Cause, e.Remedy
		t := fault{Channel: a.name, Side: oneChat, Place: r.To.Place, Problem: e.Problem}
		switch {
		case e.MovedTo != "" && r.Kind == cardEdit:
			// The post stayed behind in the old chat, where nothing can be changed any more.
			return errors.Join(a.recordMove(tx, a.part.message.To.Chat, e.MovedTo), a.sendInsteadOfEdit(tx, sending))
		case e.MovedTo != "" && e.MovedTo != a.part.message.To.Chat && !r.To.Place.Direct:
			return errors.Join(a.recordMove(tx, a.part.message.To.Chat, e.MovedTo), r.conclude(tx))
		case e.Failure == channel.Refused && r.Kind == cardEdit:
			return a.sendInsteadOfEdit(tx, sending)
		case e.Failure == channel.Refused:
			r.giveUp()
			return r.conclude(tx)
		case e.Failure == channel.ChatClosed:
			r.giveUp()
			return errors.Join(closedChat(a.name, r.To.Place, e.Problem).record(tx), r.conclude(tx))
		case e.Failure == channel.ChannelClosed:
			t.Side, t.Place, t.Blocked = everyChat, channel.Place{}, true
		case e.Failure == channel.ServerError:
			r.InDoubt = r.Kind != cardEdit
		case e.Failure != channel.NotSent:
			r.cut(a.finder() != nil)
		}
		return errors.Join(t.hold(tx, e.RetryAfter), r.conclude(tx))
	}
}

// giveUp ends a row. A refusal says nothing about an earlier attempt.
func (r *row) giveUp() {
	r.State = failed
	if r.InDoubt {
		r.State = unknown
	}
}

// cut books a send that got no answer. An edit can simply be repeated.
func (r *row) cut(canLookUp bool) {
	r.State = pending
	if r.Kind == cardEdit {
		return
	}
	r.InDoubt, r.Cuts, r.Unknowns = true, r.Cuts+1, r.Unknowns+1
	if r.Cuts > maxRepeats && !canLookUp {
		r.State = unknown
	}
}

// conclude stores how an attempt ended, unless a button press has settled the row meanwhile.
func (r *row) conclude(tx *store.Tx) error {
	saved, err := r.save(tx, sending)
	if err != nil || !saved || r.State == pending {
		return err
	}
	return r.auditEnd(tx)
}

func (r *row) auditEnd(tx *store.Tx) error {
	return audit.Append(tx, audit.System("relay"), "delivery."+r.State, r.name(),
		audit.Detail{"to": r.To.String(), "about": r.Subject, "cause": r.Cause})
}

func (r *row) name() string { return "d" + strconv.FormatInt(r.ID, 10) }

func (a *attempt) sendInsteadOfEdit(tx *store.Tx, from string) error {
	r := &a.row
	if err := tx.Exec(`DELETE FROM card_posts WHERE code = ? AND ref_id = ?`, r.Code, r.Ref.ID); err != nil {
		return err
	}
	r.Kind, r.Ref, r.State = cardUpdate, channel.Ref{}, pending
	_, err := r.save(tx, from)
	return err
}

// recoverInterrupted books as cut the sends whose end was never recorded, in one chat
// or, if that is empty, in all.
func (l *Conn) recoverInterrupted(tx *store.Tx, chat string) error {
	rows, err := store.All(tx, (*row).fields,
		selectRows+`WHERE state IN ('sending', 'failed', 'unknown') AND state = 'sending' AND channel = ? AND ? IN ('', chat)`, l.name, chat)
	if err != nil {
		return err
	}
	_, canLookUp := l.adapter.(channel.Finder)
	for _, r := range rows {
		r.Cause, r.Remedy = "Countersign was interrupted while it was sending this.", "Look in the chat, and retry it if it is missing."
		r.cut(canLookUp)
		if err := r.conclude(tx); err != nil {
			return err
		}
	}
	return nil
}
