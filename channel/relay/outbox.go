package relay

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
)

// maxPendingPerChat is hours of traffic at a messenger's pace. Past it a message is
// kept as failed, where it can be retried. Answers are counted apart from the rest, so
// that a flood of them keeps no card out.
const maxPendingPerChat = 5000

const monitorTopic store.Topic = "relay-monitor"

func senderTopic(channel string) store.Topic { return store.Topic("relay-send-" + channel) }

// A Kind says what a message is for, which decides its turn and its failover.
type Kind string

// The kinds of message.
const (
	// Reply answers a command. It goes ahead of answers, and only to its place.
	Reply Kind = "reply"
	// Answer is an agent's text. It waits for the other kinds, and goes only to its place.
	Answer Kind = "answer"
	// Notice is something that a person must learn. It moves to another channel if need be.
	Notice Kind = "notice"

	cardPost Kind = "card"
	cardEdit Kind = "edit"
	// cardUpdate is a card's new text as a message of its own, where editing fails.
	cardUpdate Kind = "update"
)

// An Outgoing is a message to be delivered.
type Outgoing struct {
	Kind Kind
	// Subject is the id of what it is about, if anything.
	Subject string
	// Work names the piece of work that it belongs to, if any. In a room, those messages share a thread.
	Work string
	Text channel.Text
	// Files come from [StoreFile].
	Files []File
	// Authored means that it carries what an agent wrote for its readers. See [FateOf].
	Authored bool
	// Provenance is for a model that is shown the message later, when someone replies to it.
	Provenance
}

type body struct {
	Text  channel.Text `json:"text,omitempty"`
	Files []File       `json:"files,omitempty"`
	Provenance
	Authored bool `json:"authored,omitempty"`
	// Moves counts how often a notice has moved to another channel.
	Moves int `json:"moves,omitempty"`
	// FailedAt lists the chats, as addresses, that would not take a notice.
	FailedAt []string `json:"failed_at,omitempty"`
	// Damaged means that what was stored could not be read.
	Damaged bool `json:"damaged,omitempty"`
}

// Scan takes a damaged body too, so that its row can fail, be listed and be dismissed.
func (b *body) Scan(column any) error {
	if text, _ := column.(string); json.Unmarshal([]byte(text), b) != nil {
		*b = body{Damaged: true}
	}
	return nil
}

// An Outbox queues messages and cards in the caller's transaction.
type Outbox struct {
	config func() Config
}

// NewOutbox returns an Outbox that reads its settings from config each time.
func NewOutbox(config func() Config) *Outbox { return &Outbox{config: config} }

// Post queues the message for the address. The zero address means [Outbox.Notify].
func (o *Outbox) Post(tx *store.Tx, to Address, msg Outgoing) error {
	if to.IsZero() {
		return o.Notify(tx, msg)
	}
	return o.post(tx, to, msg, "")
}

// Notify queues the message for delivery.notify, or for each approver if that reaches nobody.
func (o *Outbox) Notify(tx *store.Tx, msg Outgoing) error { return o.notify(tx, msg, "") }

// NoticeAddresses returns where [Outbox.Notify] writes to.
func (o *Outbox) NoticeAddresses(q store.Querier) ([]Address, error) { return o.operators(q, "") }

// Channels returns the name of every configured channel.
func (o *Outbox) Channels() []string { return o.config().Channels }

// Check refuses an address that names an unknown person or channel.
func (o *Outbox) Check(q store.Querier, a Address) error {
	if a.Channel == "" {
		_, err := people.Named(q, a.Person)
		return err
	}
	if channels := o.config().Channels; !slices.Contains(channels, a.Channel) {
		return refusal.Errorf("there is no channel %q; %s", a.Channel, text.Suggest(a.Channel, channels))
	}
	return nil
}

func (o *Outbox) notify(tx *store.Tx, msg Outgoing, avoid string) error {
	addresses, err := o.operators(tx, avoid)
	if err != nil {
		return err
	}
	if len(addresses) == 0 {
		slog.Warn("there is no approver to tell", "notice", msg.Text.String())
	}
	for _, to := range addresses {
		if err := o.post(tx, to, msg, avoid); err != nil {
			return err
		}
	}
	return nil
}

func (o *Outbox) operators(q store.Querier, avoid string) ([]Address, error) {
	listed, err := o.notifyList(q)
	if err != nil {
		return nil, err
	}
	var addresses []Address
	for _, a := range listed {
		reached, err := o.canReach(q, a)
		if err != nil {
			return nil, err
		}
		if reached && (avoid == "" || a.Channel != avoid) {
			addresses = append(addresses, a)
		}
	}
	if len(addresses) > 0 {
		return addresses, nil
	}
	return approversWithAccounts(q)
}

// notifyList returns delivery.notify with its members in place of each group, and nobody twice.
func (o *Outbox) notifyList(q store.Querier) (listed []Address, err error) {
	for _, entry := range o.config().Notify {
		addresses := []Address{entry}
		if entry.IsGroup() {
			if addresses, err = Members(q, entry.Entry()); err != nil {
				return nil, err
			}
		}
		for _, a := range addresses {
			if !slices.Contains(listed, a) {
				listed = append(listed, a)
			}
		}
	}
	return listed, nil
}

func approversWithAccounts(q store.Querier) (addresses []Address, err error) {
	approvers, err := people.Approvers(q)
	for _, p := range approvers {
		if len(p.Accounts) > 0 {
			addresses = append(addresses, Address{Person: p.Name})
		}
	}
	return addresses, err
}

func (o *Outbox) post(tx *store.Tx, to Address, msg Outgoing, avoid string) error {
	to, err := o.locate(tx, to, avoid)
	if err != nil {
		return err
	}
	b := body{Text: withoutCardMark(scrubbed(msg.Text, tx.Secrets())), Provenance: msg.Provenance, Authored: msg.Authored}
	for _, f := range msg.Files {
		f.Name = tx.Scrub(strings.ReplaceAll(f.Name, cardMark, ""))
		b.Files = append(b.Files, f)
	}
	return o.enqueue(tx, row{To: to, Kind: msg.Kind, Subject: msg.Subject, Work: msg.Work, Body: b})
}

// locate turns a person into their direct chat on the first channel that has no
// fault, or else on their first. The channel to avoid comes last. A person without any account is left as they are.
func (o *Outbox) locate(q store.Querier, to Address, avoid string) (Address, error) {
	if to.Channel != "" {
		return to, nil
	}
	person, _, err := people.ByName(q, to.Person)
	if err != nil {
		return to, err
	}
	known, err := loadFaults(q)
	if err != nil {
		return to, err
	}
	order := o.config().preference()
	if i := slices.Index(order, avoid); i >= 0 {
		order = append(slices.Delete(order, i, i+1), avoid)
	}
	chats := DirectChats(person, order)
	for _, chat := range chats {
		if !known.affect(chat) {
			return chat, nil
		}
	}
	if len(chats) > 0 {
		return chats[0], nil
	}
	return to, nil
}

// DirectChats returns the person's direct chat on each of the channels where they have one.
func DirectChats(p people.Person, channels []string) []Address {
	var chats []Address
	for _, name := range channels {
		if account := p.Accounts[name]; account != "" {
			chats = append(chats, Address{Person: p.Name, Channel: name, Place: channel.Place{Chat: account, Direct: true}})
		}
	}
	return chats
}

func (o *Outbox) enqueue(tx *store.Tx, r row) error {
	waiting, err := store.Value[int](tx, `SELECT count(*) FROM outbox WHERE state = 'pending' AND channel = ? AND chat = ? AND bulk = ?`,
		r.To.Channel, r.To.Place.Chat, r.Kind == Answer)
	if err != nil {
		return err
	}
	r.State = failed
	switch {
	case r.To.Channel == "":
		r.Cause, r.Remedy = r.To.Person+" has no account on any channel.", "Dismiss it, or give them one and retry it."
	case !slices.Contains(o.config().Channels, r.To.Channel):
		r.Cause, r.Remedy = channelGone(r.To.Channel)
	case waiting >= maxPendingPerChat:
		r.Cause, r.Remedy = fmt.Sprintf("%d messages are waiting for this chat already.", waiting), "Retry it when they have gone out."
	default:
		r.State = pending
		tx.Wake(senderTopic(r.To.Channel))
	}
	if r.State == failed || r.Kind == Notice || r.Kind == cardPost {
		tx.Wake(monitorTopic)
	}
	id, err := store.Value[int64](tx, `INSERT INTO outbox (key, channel, chat, direct, thread, person, kind, bulk, subject, body, code,
		state, ref_chat, ref_id, cause, remedy, created_at, work) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id`,
		rand.Text(), r.To.Channel, r.To.Place.Chat, r.To.Place.Direct, r.To.Place.Thread, r.To.Person, r.Kind, r.Kind == Answer,
		r.Subject, store.JSON(r.Body), r.Code, r.State, r.Ref.Chat, r.Ref.ID, r.Cause, r.Remedy, tx.Now, r.Work)
	if err != nil {
		return err
	}
	return attachFiles(tx, id, r.Body.Files)
}

func channelGone(name string) (cause, remedy string) {
	return "The channel " + name + " is not configured.", "Add it to countersign.toml again, then retry."
}

// NotifiesRoom reports whether [Outbox.Notify] writes to a room, whose members must not
// read what comes from a direct chat.
func (o *Outbox) NotifiesRoom(q store.Querier) (bool, error) {
	operators, err := o.NoticeAddresses(q)
	return slices.ContainsFunc(operators, func(a Address) bool { return a.Channel != "" && !a.Place.Direct }), err
}

// PrivateNoticeAddresses is [Outbox.NoticeAddresses] for what may come from a direct chat. In place of
// a list that has a room, it returns the approvers.
func (o *Outbox) PrivateNoticeAddresses(q store.Querier) ([]Address, error) {
	room, err := o.NotifiesRoom(q)
	if err != nil {
		return nil, err
	}
	if !room {
		return o.NoticeAddresses(q)
	}
	return approversWithAccounts(q)
}

// NotifyInPerson is [Outbox.Notify] for a message that may quote a direct chat.
func (o *Outbox) NotifyInPerson(tx *store.Tx, msg Outgoing) error {
	operators, err := o.PrivateNoticeAddresses(tx)
	if err != nil {
		return err
	}
	for _, to := range operators {
		if err := o.Post(tx, to, msg); err != nil {
			return err
		}
	}
	return nil
}
