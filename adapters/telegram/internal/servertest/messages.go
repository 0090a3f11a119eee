package servertest

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"countersign/channel"
	"countersign/channel/channeltest"
)

// A Message is a post of the bot, with what only Telegram has to tell about it.
type Message struct {
	channeltest.Post
	Thread string
	// Data is each button's callback_data.
	Data []string
	// Commands are the /commands in the text that can be tapped.
	Commands []string
}

// A stored message is one that the bot or a person has posted.
type stored struct {
	id       int
	thread   string
	from     object
	byBot    bool
	date     time.Time
	content  content
	buttons  []button
	file     *channel.File
	previews bool
	deleted  bool
	// reaction is the bot's emoji on it.
	reaction string
	// sent is a person's message as the Bot API gives it.
	sent object
	// everShown maps the label of each button, also a removed one, to its data.
	everShown map[string]string
}

func (m *stored) setButtons(buttons []button) {
	m.buttons = buttons
	for _, b := range buttons {
		m.everShown[b.Text] = b.Data
	}
}

type button struct {
	Text  string `json:"text"`
	Data  string `json:"callback_data"`
	Style string `json:"style"`
}

func (c *chat) store(thread string, from object) *stored {
	c.lastID++
	m := &stored{id: c.lastID, thread: thread, from: from, date: time.Now(), everShown: map[string]string{}}
	c.messages = append(c.messages, m)
	return m
}

func (c *chat) find(id string) *stored {
	for _, m := range slices.Backward(c.messages) {
		if strconv.Itoa(m.id) == id {
			return m
		}
	}
	return nil
}

func (c *chat) ref(m *stored) channel.Ref {
	return channel.Ref{Chat: c.place("").Chat, ID: strconv.Itoa(m.id)}
}

// envelope returns a Bot API message without its content.
func (c *chat) envelope(m *stored) object {
	o := object{"message_id": m.id, "date": m.date.Unix(), "from": m.from, "chat": c.object()}
	if topic, err := strconv.Atoi(m.thread); err == nil {
		o["message_thread_id"], o["is_topic_message"] = topic, true
		o["reply_to_message"] = object{
			"message_id": topic, "date": m.date.Unix(), "from": botUser(), "chat": c.object(),
			"forum_topic_created": object{"name": "Topic " + m.thread, "icon_color": 7322096},
		}
	}
	return o
}

// echo returns a Bot API message with its text as Telegram keeps it.
func (c *chat) echo(m *stored) object {
	if m.sent != nil {
		return maps.Clone(m.sent)
	}
	o := c.envelope(m)
	switch {
	case m.content.rich != nil:
		o["rich_message"] = m.content.rich
	case m.file == nil:
		o["text"] = clean.Replace(m.content.text)
	case m.file.Inline:
		o["photo"] = []object{{"file_id": "photo-" + strconv.Itoa(m.id), "file_size": len(m.file.Data)}}
	}
	return o
}

// Messages returns the bot's posts in every topic of a chat, oldest first.
func (s *Server) Messages(chatID string) []Message {
	defer s.lock()()
	c := s.chats[chatID]
	if c == nil {
		return nil
	}
	var all []Message
	for _, m := range c.messages {
		if !m.byBot || m.deleted {
			continue
		}
		out := Message{Thread: m.thread, Commands: slices.Clone(m.content.commands), Post: channeltest.Post{
			Ref: c.ref(m), Text: m.content.text, File: m.file, Pings: m.content.pings, Previews: m.previews,
		}}
		for _, b := range m.buttons {
			out.Buttons, out.Data = append(out.Buttons, b.Text), append(out.Data, b.Data)
		}
		all = append(all, out)
	}
	return all
}

// Posts returns the bot's posts at a place, oldest first. Without a thread, that leaves
// out the topics. The text is as sent, though Telegram would turn tabs into spaces.
func (s *Server) Posts(at channel.Place) []channeltest.Post {
	var posts []channeltest.Post
	for _, m := range s.Messages(at.Chat) {
		if m.Thread == at.Thread {
			posts = append(posts, m.Post)
		}
	}
	return posts
}

// Delete removes a message. It can no longer be edited, and a press on it, as from a
// screen that still shows it, arrives with an inaccessible message.
func (s *Server) Delete(ref channel.Ref) {
	s.t.Helper()
	defer s.lock()()
	_, m := s.mustMessage(ref)
	m.deleted = true
}

func (s *Server) mustMessage(ref channel.Ref) (*chat, *stored) {
	s.t.Helper()
	c := s.mustChat(ref.Chat)
	m := c.find(ref.ID)
	if m == nil {
		s.t.Fatalf("telegramtest: chat %s has no message %q", ref.Chat, ref.ID)
	}
	return c, m
}
