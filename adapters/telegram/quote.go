package telegram

import (
	"cmp"

	"countersign/channel"
)

// pointers are what a message answers or quotes.
type pointers struct {
	ReplyTo *original `json:"reply_to_message"`
	// External is a message in another chat or topic. Telegram gives its media, and of its text only Passage.
	External *struct {
		content
		Origin origin `json:"origin"`
	} `json:"external_reply"`
	Story   *struct{} `json:"reply_to_story"`
	Passage struct {
		Text     string   `json:"text"`
		Entities []entity `json:"entities"`
	} `json:"quote"`
}

// An original is a message that another one answers. Telegram does not say what it answers in turn.
type original struct {
	envelope
	content
	TopicCreated *struct{} `json:"forum_topic_created"`
}

// answered returns the message that m replies to. Telegram presents a topic message
// that answers nothing as a reply to the topic's creation.
func (m *message) answered() *original {
	if m.ReplyTo == nil || m.ReplyTo.TopicCreated != nil || (m.InTopic && m.ReplyTo.ID == m.ThreadID) {
		return nil
	}
	return m.ReplyTo
}

func (m *message) quotes(me identity) []channel.Quote {
	var q channel.Quote
	var said reading
	switch original := m.answered(); {
	case m.External != nil:
		q.Author, said = m.External.Origin.name(), m.External.read(me)
	case original != nil:
		q.Account, q.Author, said = original.account(me), original.author(), original.read(me)
		if original.Chat.ID == m.Chat.ID {
			q.Ref = original.ref()
		}
	case m.Story != nil:
		said.unread = "a story"
	default:
		return nil
	}
	q.Text, q.Files, q.Part = said.text, said.files, withAddresses(m.Passage.Text, m.Passage.Entities)
	if said.empty() && q.Part == "" {
		q.Text = placeholder(cmp.Or(said.unread, unknownKind))
	}
	return []channel.Quote{q}
}

// account returns the sender's id if they wrote all of the message themselves.
func (o *original) account(me identity) string {
	if o.anonymous() || o.forwarded() || o.openToOthers() || (o.From.IsBot && o.From.ID != me.id) {
		return ""
	}
	return formatID(o.From.ID)
}

func (o *original) author() string {
	switch {
	case o.forwarded():
		return o.forwardedFrom()
	case o.SenderChat != nil:
		return o.SenderChat.Title
	}
	return o.From.name()
}
