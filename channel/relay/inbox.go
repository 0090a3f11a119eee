package relay

import (
	"context"
	"errors"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/store"
	"countersign/store/audit"
)

const strangerLogEvery = 10 * time.Second

// A Handler acts on what people say.
type Handler interface {
	// Handle acts on one event, in the transaction that records it. It makes no network
	// call. For a button press, note is shown to the presser on the spot.
	Handle(tx *store.Tx, in Incoming) (note string, err error)
	// Menu lists the commands.
	Menu() []channel.Command
}

// A Pairer is a [Handler] through which a stranger can become a listed person.
type Pairer interface {
	// HandleUnknown is Handle for a message from an account that is not listed. From is zero, and
	// the text is not scrubbed.
	HandleUnknown(tx *store.Tx, in Incoming) error
}

// Incoming is a message or button press from a listed person. Its text is scrubbed.
type Incoming struct {
	channel.Event
	Channel string
	From    people.Person
	// More means that further events follow at once. Work that is better done for all of them
	// together need not be woken, as every worker is woken after the last.
	More bool
	// Continues means that it completes the person's last message: it is an edit of one that we have read, or a forward or file that came right after.
	Continues bool

	showReceipt func(waits func(store.Querier) (bool, error))
}

// Receipt shows the sender that their message has arrived, if it still waits a moment after the transaction.
func (in Incoming) Receipt(tx *store.Tx, waits func(store.Querier) (bool, error)) {
	if in.showReceipt != nil {
		tx.AfterCommit(func() { in.showReceipt(waits) })
	}
}

// Address returns where the event took place, which is where it is answered.
func (in Incoming) Address() Address {
	return Address{Person: in.From.Name, Channel: in.Channel, Place: in.Place}
}

// Actor returns the audit's actor for what the event causes.
func (in Incoming) Actor() audit.Actor { return audit.Person(in.From.Name, in.Channel, "event:"+in.ID) }

// handleEvent handles an event unless it has been seen. One that cannot be handled is
// reported and passed, so that it does not hold up the channel for ever.
func (r *receiver) handleEvent(ctx context.Context, tx *store.Tx, e channel.Event, more bool) error {
	if e.ID == "" {
		return errors.New("the adapter reported an event without an id")
	}
	isNew, err := tx.Changed(`INSERT OR IGNORE INTO inbox VALUES (?, ?, ?)`, r.name, e.ID, tx.Now)
	if err != nil || !isNew {
		return err
	}
	if e.Kind == channel.Moved {
		return r.recordMove(tx, e.Place.Chat, e.MovedTo)
	}
	in := Incoming{Event: e, Channel: r.name, More: more}
	if in.Place, err = r.originalPlace(tx, e.Place); err != nil {
		return err
	}
	switch e.Kind {
	case channel.Closed:
		return r.chatClosed(tx, in.Place, e.Problem)
	case channel.Opened:
		return reopenChat(tx, r.name, in.Place.Chat)
	case channel.Warning:
		return r.warn(tx, e.Problem)
	}

	var listed bool
	if in.From, listed, err = people.ByAccount(tx, r.name, e.Account); err != nil {
		return err
	}
	if !listed {
		return r.handleStranger(tx, in)
	}
	stale, err := predatesRestore(tx, e)
	if err != nil {
		return err
	}
	if stale {
		return r.refuseStale(tx, in)
	}
	in.Text, in.Quotes = tx.Scrub(strings.ToValidUTF8(e.Text, "\uFFFD")), scrubbedQuotes(e.Quotes, tx.Secrets())
	if err := dropQuotedPictures(tx, r.name, in.Quotes); err != nil {
		return err
	}
	if e.Kind != channel.Posted {
		return r.dispatch(ctx, tx, in)
	}
	if isNew, err := remember(tx, &in); err != nil || !isNew {
		return err
	}
	return r.assemble(ctx, tx, in)
}

// dispatch gives a listed person's whole request to the handler.
func (r *receiver) dispatch(ctx context.Context, tx *store.Tx, in Incoming) error {
	e := in.Event
	in.showReceipt = func(waits func(store.Querier) (bool, error)) { r.showReceipt(ctx, e, waits) }
	var note string
	failure, broken := tx.Try(func() (err error) {
		if err := r.learnFrom(tx, in); err != nil {
			return err
		}
		note, err = r.handler.Handle(tx, in)
		return err
	})
	if broken != nil {
		return broken
	}
	if e.Kind == channel.Pressed {
		tx.AfterCommit(func() { r.acknowledge(ctx, e, note) })
	}
	if failure != nil {
		return r.reportFailure(tx, in, failure)
	}
	return nil
}

// learnFrom updates our deliveries from an event: a press shows that its card arrived, and a direct
// message shows that its chat is open. A message in a room brings the room's name.
func (r *receiver) learnFrom(tx *store.Tx, in Incoming) error {
	if in.Kind == channel.Pressed {
		if err := adoptStatus(tx, in); err != nil {
			return err
		}
		return r.settleByPress(tx, in)
	}
	if in.Place.Direct {
		return reopenChat(tx, r.name, in.Place.Chat)
	}
	return noteChatName(tx, in)
}

// settleByPress marks a card whose send had an unknown outcome as delivered, since it has been pressed. In
// a direct chat it also records the pressed message of a card that counts as delivered already, as
// repeated sends may have posted the card more than once.
func (r *receiver) settleByPress(tx *store.Tx, in Incoming) error {
	if in.Ref.ID == "" {
		return nil
	}
	_, argument, _ := strings.Cut(in.Text, " ")
	doubtful, found, err := store.Maybe(tx, (*row).fields, selectRows+`WHERE code != '' AND code IN
			(SELECT code FROM card_copies WHERE code = ?1
			 UNION SELECT code FROM card_copies JOIN cards ON cards.id = card WHERE subject = ?1)
		AND channel = ?2 AND chat = ?3 AND kind = 'card'
		AND (in_doubt OR unknowns > 0 OR state = 'sending' OR direct AND state = 'delivered')
		AND NOT EXISTS (SELECT 1 FROM card_posts WHERE ref_id = ?4 AND ref_chat = ?5)
		ORDER BY state = 'delivered' AND unknowns = 0, id DESC LIMIT 1`, argument, r.name, in.Place.Chat, in.Ref.ID, in.Ref.Chat)
	if err != nil || !found {
		return err
	}
	if doubtful.State != delivered {
		doubtful.Ref, doubtful.Part = in.Ref, doubtful.Parts
	}
	doubtful.InDoubt, doubtful.Unknowns, doubtful.Cause, doubtful.Remedy = false, max(0, doubtful.Unknowns-1), "", ""
	if err := doubtful.moveTo(tx, delivered); err != nil {
		return err
	}
	if err := recordPost(tx, doubtful.ID, in.Ref); err != nil {
		return err
	}
	return r.outbox.posted(tx, doubtful.Code, in.Ref, firstVersion)
}

// chatClosed records a fault only for a chat that is in use, as any stranger can block a bot.
func (r *receiver) chatClosed(tx *store.Tx, at channel.Place, problem channel.Problem) error {
	_, matters, err := people.ByAccount(tx, r.name, at.Chat)
	if err == nil && !at.Direct {
		matters, err = store.Value[bool](tx, `SELECT EXISTS (SELECT 1 FROM outbox WHERE channel = ? AND chat = ? AND NOT direct)`, r.name, at.Chat)
		for _, a := range r.outbox.config().Notify {
			matters = matters || a.Channel == r.name && a.Place.Chat == at.Chat
		}
	}
	if err != nil || !matters {
		return err
	}
	return closedChat(r.name, at, problem).record(tx)
}

func (r *receiver) warn(tx *store.Tx, p channel.Problem) error {
	if err := audit.Append(tx, audit.System("relay"), "channel.warned", r.name, audit.Detail{"code": p.Code, "cause": p.Cause}); err != nil {
		return err
	}
	return r.outbox.Notify(tx, Outgoing{Kind: Notice, Text: channel.Text{
		Line(Strong("⚠️ Channel " + r.name + " has a problem")), Line(p.Cause), Line("What to do: ", p.Remedy),
	}})
}

func (r *receiver) reportFailure(tx *store.Tx, in Incoming, failure error) error {
	r.log.Error("a message could not be handled", "event", in.ID, "person", in.From.Name, "error", failure)
	if err := audit.Append(tx, in.Actor(), "event.failed", in.ID, audit.Detail{"error": failure.Error()}); err != nil {
		return err
	}
	return r.outbox.Post(tx, in.Address(), Outgoing{Kind: Reply, Text: channel.Plain(
		"Countersign failed to handle that, and changed nothing. Try again; the service's log has the cause.")})
}

// handleStranger lets an account that is not listed pair, and otherwise only logs it now and then.
func (r *receiver) handleStranger(tx *store.Tx, in Incoming) error {
	if pairer, ok := r.handler.(Pairer); ok && in.Kind == channel.Posted && in.Account != "" {
		failure, broken := tx.Try(func() error { return pairer.HandleUnknown(tx, in) })
		if broken != nil {
			return broken
		}
		if failure != nil {
			r.log.Error("a stranger's message could not be handled", "error", failure)
		}
		if _, paired, err := people.ByAccount(tx, r.name, in.Account); err != nil || paired {
			return err
		}
	}
	last, now := r.lastStranger.Load(), time.Now().UnixMilli()
	if in.Addressed && now-last >= strangerLogEvery.Milliseconds() && r.lastStranger.CompareAndSwap(last, now) {
		r.log.Info("ignored a message from an account that is not listed under [people]", "account", in.Account)
	}
	return nil
}
