package telegram

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"countersign/channel"
)

// minPieceUnits is the length from which a text may be a piece of a longer one. Telegram Desktop
// cuts at the best boundary in the second half of the limit. The iOS app cuts after the last line
// break or full stop before the limit, which is rarely earlier.
const minPieceUnits = maxTextUnits / 2

// standIns are the accounts that Telegram shows for anonymous administrators, for
// people who post as a channel, and for posts from a linked channel.
var standIns = []int64{1087968824, 136817688, 777000}

var (
	leadingMention = regexp.MustCompile(`^\s*@(\w+)[,:]?\s*`)
	namedCommand   = regexp.MustCompile(`^(/\w+)@(\w+)`)
)

// An envelope says where a message is and who sent it.
type envelope struct {
	ID       int64 `json:"message_id"`
	Date     int64 `json:"date"`
	EditDate int64 `json:"edit_date"`
	Chat     chat  `json:"chat"`
	ThreadID int64 `json:"message_thread_id"`
	InTopic  bool  `json:"is_topic_message"`

	From          user    `json:"from"`
	SenderChat    *chat   `json:"sender_chat"`
	ForwardOrigin *origin `json:"forward_origin"`
	AutoForward   bool    `json:"is_automatic_forward"`
	ViaBot        *user   `json:"via_bot"`
}

// An origin is the author of a message from elsewhere. Each type of origin sets one field.
type origin struct {
	User       user   `json:"sender_user"`
	HiddenUser string `json:"sender_user_name"`
	Group      chat   `json:"sender_chat"`
	Channel    chat   `json:"chat"`
}

type message struct {
	envelope
	content
	pointers
	Album   string `json:"media_group_id"`
	MovedTo int64  `json:"migrate_to_chat_id"`

	// fields has every field of the message, also those that Telegram has added since.
	fields map[string]json.RawMessage
	// damage is set if a field had another type than expected.
	damage error
}

// UnmarshalJSON keeps what it can of a damaged message, so that its sender can be told.
func (m *message) UnmarshalJSON(data []byte) error {
	type plain message
	m.damage = cmp.Or(json.Unmarshal(data, (*plain)(m)), json.Unmarshal(data, &m.fields))
	return nil
}

func (m *message) event(me identity) (channel.Event, bool) {
	switch {
	case m.Chat.ID == 0:
		return channel.Event{}, false
	case m.MovedTo != 0:
		return channel.Event{Kind: channel.Moved, Place: m.Chat.place(), MovedTo: formatID(m.MovedTo), SentAt: unixTime(m.Date)}, true
	case isService(m.fields), m.From.IsBot && !m.anonymous():
		return channel.Event{}, false
	}
	said := m.read(me)
	e := channel.Event{
		Kind:          channel.Posted,
		Place:         m.place(),
		Ref:           m.ref(),
		ChatName:      m.Chat.Title,
		SentAt:        unixTime(m.Date),
		Text:          said.text,
		Files:         said.files,
		Unread:        cmp.Or(said.unread, unreadField(m.fields)),
		Quotes:        m.quotes(me),
		Album:         m.Album,
		Addressed:     m.Chat.place().Direct || said.mentionsBot,
		Forwarded:     m.forwarded(),
		ForwardedFrom: m.forwardedFrom(),
	}
	if !m.anonymous() {
		e.Account = formatID(m.From.ID)
	}
	if original := m.answered(); original != nil {
		e.ReplyTo = formatID(original.ID)
		e.Addressed = e.Addressed || original.From.ID == me.id
	}
	if said.empty() && e.Unread == "" {
		e.Unread = unknownKind
	}
	if !stripBotName(&e, me) {
		return channel.Event{}, false
	}
	m.markPiece(&e)
	if m.damage != nil {
		// The field that was lost may be the one that gives the rest its meaning.
		e.Text, e.Files, e.Quotes, e.Unfinished, e.Unread = "", nil, nil, false, "a message in an unexpected format"
	}
	return e, true
}

// editEvent leaves out a live location's moves, and changes to what could not be read before either.
func (m *message) editEvent(me identity) (channel.Event, bool) {
	e, ok := m.event(me)
	if !ok || e.Kind != channel.Posted || m.Location != nil || (e.Text == "" && len(e.Files) == 0 && m.damage == nil) {
		return channel.Event{}, false
	}
	// An inline bot can edit what was sent through it.
	e.Edited, e.EditedBySender = true, e.Account != "" && !e.Forwarded && !m.openToOthers()
	e.SentAt = unixTime(cmp.Or(m.EditDate, m.Date))
	e.Album, e.Unfinished = "", false
	return e, true
}

// stripBotName takes the bot's name off the start of the text. It returns false for a command to another bot.
func stripBotName(e *channel.Event, me identity) bool {
	if found := leadingMention.FindStringSubmatch(e.Text); found != nil && strings.EqualFold(found[1], me.name) {
		e.Text, e.Addressed = e.Text[len(found[0]):], true
	}
	if found := namedCommand.FindStringSubmatch(e.Text); found != nil {
		if !strings.EqualFold(found[2], me.name) {
			return false
		}
		e.Text, e.Addressed = found[1]+e.Text[len(found[0]):], true
	}
	return true
}

// markPiece marks a text that the sender's app may have cut from a longer one. Each piece is trimmed, so a cut
// short of the limit has lost its white space. Some apps count the limit in UTF-16 units, and others in characters.
func (m *message) markPiece(e *channel.Event) {
	units := utf16Len(m.Text)
	if units < minPieceUnits || m.forwarded() {
		return
	}
	e.Unfinished = true
	if units != maxTextUnits && utf8.RuneCountInString(m.Text) != maxTextUnits {
		e.Text += "\n"
	}
}

func (m *envelope) anonymous() bool {
	return m.SenderChat != nil || m.From.ID == 0 || slices.Contains(standIns, m.From.ID)
}

func (m *envelope) forwarded() bool {
	return m.ForwardOrigin != nil || m.ViaBot != nil || m.AutoForward
}

func (m *envelope) forwardedFrom() string {
	switch {
	case m.ForwardOrigin != nil:
		return m.ForwardOrigin.name()
	case m.ViaBot != nil:
		return m.ViaBot.name()
	}
	return ""
}

func (o *origin) name() string {
	return cmp.Or(o.User.name(), o.HiddenUser, o.Group.Title, o.Channel.Title)
}

// place leaves out the thread id of a chain of replies, which is not a topic.
func (m *envelope) place() channel.Place {
	at := m.Chat.place()
	if m.InTopic && m.ThreadID != 0 {
		at.Thread = formatID(m.ThreadID)
	}
	return at
}

func (m *envelope) ref() channel.Ref {
	return channel.Ref{Chat: formatID(m.Chat.ID), ID: formatID(m.ID)}
}
