package telegram

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf16"

	"countersign/channel"
)

// The types below hold only the fields in use. The library's own refuse a whole update
// over one unknown variant of a field that does not matter here.

type update struct {
	ID           int64         `json:"update_id"`
	Message      *message      `json:"message"`
	Press        *press        `json:"callback_query"`
	MemberChange *memberChange `json:"my_chat_member"`
}

type message struct {
	ID       int64 `json:"message_id"`
	Date     int64 `json:"date"`
	From     user  `json:"from"`
	Chat     chat  `json:"chat"`
	ThreadID int64 `json:"message_thread_id"`
	InTopic  bool  `json:"is_topic_message"`

	Text            string   `json:"text"`
	Entities        []entity `json:"entities"`
	Caption         string   `json:"caption"`
	CaptionEntities []entity `json:"caption_entities"`
	Photo           []file   `json:"photo"`
	Document        *file    `json:"document"`
	Audio           *file    `json:"audio"`
	Video           *file    `json:"video"`
	Voice           *file    `json:"voice"`

	ReplyTo       *message  `json:"reply_to_message"`
	SenderChat    *struct{} `json:"sender_chat"`
	ForwardOrigin *struct{} `json:"forward_origin"`
	AutoForward   bool      `json:"is_automatic_forward"`
	ViaBot        *struct{} `json:"via_bot"`
	TopicCreated  *struct{} `json:"forum_topic_created"`
	MovedTo       int64     `json:"migrate_to_chat_id"`
}

type user struct {
	ID    int64 `json:"id"`
	IsBot bool  `json:"is_bot"`
}

type chat struct {
	ID   int64  `json:"id"`
	Type string `json:"type"`
}

type entity struct {
	Type   string `json:"type"`
	Offset int    `json:"offset"`
	Length int    `json:"length"`
	User   user   `json:"user"`
}

type file struct {
	ID     string `json:"file_id"`
	Name   string `json:"file_name"`
	Type   string `json:"mime_type"`
	Size   int64  `json:"file_size"`
	Width  int64  `json:"width"`
	Height int64  `json:"height"`
}

type press struct {
	ID   string `json:"id"`
	From user   `json:"from"`
	Data string `json:"data"`
	// Card has only its chat and id if the message is inaccessible.
	Card *message `json:"message"`
}

type memberChange struct {
	Chat chat  `json:"chat"`
	Date int64 `json:"date"`
	Now  struct {
		Status   string `json:"status"`
		IsMember bool   `json:"is_member"`
		CanSend  bool   `json:"can_send_messages"`
	} `json:"new_chat_member"`
}

// An identity is the bot's own account.
type identity struct {
	id   int64
	name string
}

// standIns are the accounts that Telegram shows for anonymous administrators, for
// people who post as a channel, and for posts from a linked channel.
var standIns = []int64{1087968824, 136817688, 777000}

var (
	leadingMention = regexp.MustCompile(`^\s*@(\w+)[,:]?\s*`)
	namedCommand   = regexp.MustCompile(`^(/\w+)@(\w+)`)
)

// event returns what the update means, or false if it is not to be reported.
func (u update) event(me identity) (e channel.Event, ok bool) {
	switch {
	case u.Message != nil:
		e, ok = u.Message.event(me)
	case u.Press != nil:
		e, ok = u.Press.event()
	case u.MemberChange != nil:
		e, ok = u.MemberChange.event(), true
	}
	// Update ids are unique per bot, and a channel's token may change to another bot's.
	e.ID = fmt.Sprintf("%d:%d", me.id, u.ID)
	return e, ok
}

func (m *message) event(me identity) (channel.Event, bool) {
	if m.MovedTo != 0 {
		return channel.Event{Kind: channel.Moved, Place: m.Chat.place(), MovedTo: formatID(m.MovedTo), SentAt: unixTime(m.Date)}, true
	}
	e := channel.Event{
		Kind:      channel.Posted,
		Place:     m.place(),
		Ref:       m.ref(),
		Text:      cmp.Or(m.Text, m.Caption),
		Files:     m.attachments(),
		SentAt:    unixTime(m.Date),
		Forwarded: m.ForwardOrigin != nil || m.ViaBot != nil || m.AutoForward,
	}
	anonymous := m.SenderChat != nil || m.From.ID == 0 || slices.Contains(standIns, m.From.ID)
	if (m.From.IsBot && !anonymous) || (e.Text == "" && len(e.Files) == 0) {
		return channel.Event{}, false
	}
	if !anonymous {
		e.Account = formatID(m.From.ID)
	}
	e.Addressed = e.Place.Direct || m.mentions(me)
	if original := m.answered(); original != nil {
		e.ReplyTo = formatID(original.ID)
		e.Addressed = e.Addressed || original.From.ID == me.id
	}
	if found := leadingMention.FindStringSubmatch(e.Text); found != nil && strings.EqualFold(found[1], me.name) {
		e.Text, e.Addressed = e.Text[len(found[0]):], true
	}
	if found := namedCommand.FindStringSubmatch(e.Text); found != nil {
		if !strings.EqualFold(found[2], me.name) {
			return channel.Event{}, false
		}
		e.Text, e.Addressed = found[1]+e.Text[len(found[0]):], true
	}
	return e, true
}

// answered returns the message that m replies to. Telegram presents a topic message
// that answers nothing as a reply to the topic's creation.
func (m *message) answered() *message {
	if m.ReplyTo == nil || m.ReplyTo.TopicCreated != nil || (m.InTopic && m.ReplyTo.ID == m.ThreadID) {
		return nil
	}
	return m.ReplyTo
}

func (m *message) mentions(me identity) bool {
	units := utf16.Encode([]rune(cmp.Or(m.Text, m.Caption)))
	return slices.ContainsFunc(slices.Concat(m.Entities, m.CaptionEntities), func(e entity) bool {
		if e.Type == "text_mention" {
			return e.User.ID == me.id
		}
		if e.Type != "mention" || e.Offset < 0 || e.Length < 0 || e.Length > len(units)-e.Offset {
			return false
		}
		return strings.EqualFold(string(utf16.Decode(units[e.Offset:e.Offset+e.Length])), "@"+me.name)
	})
}

func (m *message) attachments() []channel.Attachment {
	var all []channel.Attachment
	add := func(f *file, name, mediaType string) {
		if f != nil {
			all = append(all, channel.Attachment{ID: f.ID, Name: cmp.Or(f.Name, name), Type: cmp.Or(f.Type, mediaType), Size: f.Size})
		}
	}
	if len(m.Photo) > 0 {
		largest := slices.MaxFunc(m.Photo, func(a, b file) int { return cmp.Compare(a.Width*a.Height, b.Width*b.Height) })
		add(&largest, "photo.jpg", "image/jpeg")
	}
	add(m.Document, "file", "")
	add(m.Audio, "audio", "")
	add(m.Video, "video.mp4", "video/mp4")
	add(m.Voice, "voice.ogg", "audio/ogg")
	return all
}

// place leaves out the thread id of a chain of replies, which is not a topic.
func (m *message) place() channel.Place {
	at := m.Chat.place()
	if m.InTopic && m.ThreadID != 0 {
		at.Thread = formatID(m.ThreadID)
	}
	return at
}

func (m *message) ref() channel.Ref {
	return channel.Ref{Chat: formatID(m.Chat.ID), ID: formatID(m.ID)}
}

func (c chat) place() channel.Place {
	return channel.Place{Chat: formatID(c.ID), Direct: c.Type == "private"}
}

func (p *press) event() (channel.Event, bool) {
	if p.Card == nil || p.From.IsBot {
		return channel.Event{}, false
	}
	return channel.Event{
		Kind:      channel.Pressed,
		Account:   formatID(p.From.ID),
		Place:     p.Card.place(),
		Ref:       p.Card.ref(),
		Text:      p.Data,
		Addressed: true,
		Token:     p.ID,
	}, true
}

func (c *memberChange) event() channel.Event {
	e := channel.Event{Kind: channel.Closed, Place: c.Chat.place(), SentAt: unixTime(c.Date)}
	restricted := c.Now.Status == "restricted"
	gone := c.Now.Status == "kicked" || c.Now.Status == "left" || (restricted && !c.Now.IsMember)
	switch {
	case gone && e.Place.Direct:
		e.Problem = botBlocked
	case gone:
		e.Problem = botKicked
	case restricted && !c.Now.CanSend:
		e.Problem = noRights
	default:
		e.Kind = channel.Opened
	}
	return e
}

func unixTime(seconds int64) time.Time {
	if seconds == 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}
