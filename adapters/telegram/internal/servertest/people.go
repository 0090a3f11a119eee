package servertest

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"countersign/channel"
	"countersign/channel/channeltest"
)

// A User is a person on the server. Everyone is in every group.
type User struct {
	server *Server
	id     int64
}

// AddUser adds a person. The bot cannot write to one who has not started it, until they
// say something in their direct chat.
func (s *Server) AddUser(account string, started bool) *User {
	s.t.Helper()
	defer s.lock()()
	c := s.addChat(account, "private")
	if !started {
		c.standing = unmet
	}
	return &User{server: s, id: c.id}
}

func userObject(id int64) object {
	return object{"id": id, "is_bot": false, "first_name": "User " + strconv.FormatInt(id, 10)}
}

// Account returns the person's account id.
func (u *User) Account() string { return strconv.FormatInt(u.id, 10) }

// Place returns the person's direct chat with the bot.
func (u *User) Place() channel.Place { return channel.Place{Chat: u.Account(), Direct: true} }

// Say posts text.
func (u *User) Say(at channel.Place, text string) channel.Ref {
	u.server.t.Helper()
	return u.Post(at, Incoming{Text: text})
}

// Post posts a message. In the direct chat, that starts or unblocks the bot.
func (u *User) Post(at channel.Place, in Incoming) channel.Ref {
	s := u.server
	s.t.Helper()
	defer s.lock()()
	c, own := s.mustChat(at.Chat), s.mustChat(u.Account())
	switch {
	case c.direct() && c != own, c.movedTo != 0, at.Thread != "" && !slices.Contains(c.topics, at.Thread):
		s.t.Fatalf("telegramtest: account %d cannot post at %+v", u.id, at)
	case c == own && c.standing == Blocked:
		s.changeStanding(c, Member)
	case c == own:
		c.standing = Member
	case own.standing == unmet:
		own.standing = met
	}
	m := c.store(at.Thread, userObject(u.id))
	m.content.text, m.file, m.date = in.Text, in.File, cmp.Or(in.SentAt, m.date)
	m.sent = c.envelope(m)
	s.addContent(m.sent, in)
	addOrigin(m.sent, c, in)
	s.addReply(m.sent, c, at, in)
	if c.standing == Member || c.standing == Muted {
		s.queue.add("message", m.sent)
	}
	return c.ref(m)
}

// Edit changes the text of the person's message.
func (u *User) Edit(ref channel.Ref, text string) {
	s := u.server
	s.t.Helper()
	defer s.lock()()
	_, m := s.mustMessage(ref)
	if m.byBot {
		s.t.Fatalf("telegramtest: message %v is the bot's", ref)
	}
	m.content.text = text
	m.sent["edit_date"] = time.Now().Unix()
	addText(m.sent, Incoming{Text: text, File: m.file})
	s.queue.add("edited_message", m.sent)
}

func (u *User) latest(at channel.Place) channel.Ref {
	s := u.server
	s.t.Helper()
	defer s.lock()()
	c := s.mustChat(at.Chat)
	for _, m := range slices.Backward(c.messages) {
		if m.sent != nil && m.from["id"] == u.id && m.thread == at.Thread {
			return c.ref(m)
		}
	}
	s.t.Fatalf("telegramtest: account %d has said nothing at %+v", u.id, at)
	return channel.Ref{}
}

// Press presses a button and returns the press's id. A button that an edit has removed
// can be pressed through a Post from before the edit, as on a screen that lags.
func (u *User) Press(on channeltest.Post, label string) string {
	s := u.server
	s.t.Helper()
	defer s.lock()()
	c, m := s.mustMessage(on.Ref)
	data, ok := m.everShown[label]
	if !ok || !slices.Contains(on.Buttons, label) {
		s.t.Fatalf("telegramtest: message %v has no button %q, only %q", on.Ref, label, on.Buttons)
	}
	return u.press(c, m, data)
}

// PressData sends any callback data as a press on a message, as a modified client can.
func (u *User) PressData(on channel.Ref, data string) string {
	s := u.server
	s.t.Helper()
	defer s.lock()()
	c, m := s.mustMessage(on)
	return u.press(c, m, data)
}

func (u *User) press(c *chat, m *stored, data string) string {
	s := u.server
	card := c.echo(m)
	if m.deleted {
		card = object{"message_id": m.id, "chat": c.object(), "date": 0}
	}
	s.serial++
	id := strconv.Itoa(s.serial)
	s.presses[id] = s.queue.now()
	s.queue.add("callback_query", object{"id": id, "from": userObject(u.id), "chat_instance": "1", "data": data, "message": card})
	return id
}
