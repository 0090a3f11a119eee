package servertest

import (
	"cmp"
	"mime"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/channeltest"
)

// A User is a person on the server. Everyone is in every group.
type User struct {
	server *Server
	id     int64
}

// Incoming is a message from a person, with everything that can be special about it.
type Incoming struct {
	// Text is the caption if there is a file.
	Text string
	File *channel.File
	// Photo sends the file as a photo in several sizes, and not as a document.
	Photo bool
	// ReplyTo is a message id.
	ReplyTo string
	// SentAt is the message's date. Zero means now.
	SentAt time.Time
	// Anonymous posts as an anonymous administrator, and FromBot as another bot.
	Forwarded, ViaBot, Anonymous, FromBot bool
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
	o := c.envelope(m)
	s.addContent(o, in)
	addOrigin(o, c, in)
	if in.ReplyTo != "" {
		_, original := s.mustMessage(channel.Ref{Chat: at.Chat, ID: in.ReplyTo})
		quoted := c.echo(original)
		delete(quoted, "reply_to_message")
		o["reply_to_message"] = quoted
		if c.kind == "supergroup" && at.Thread == "" {
			o["message_thread_id"] = original.id // a chain of replies, not a topic
		}
	}
	if c.standing == Member || c.standing == Muted {
		s.queue.add("message", o)
	}
	return c.ref(m)
}

func (s *Server) addContent(o object, in Incoming) {
	if in.File == nil {
		o["text"], o["entities"] = in.Text, detect(in.Text)
		return
	}
	if in.Text != "" {
		o["caption"], o["caption_entities"] = in.Text, detect(in.Text)
	}
	file := s.addFile(in.File.Data)
	if in.Photo {
		thumbnail := s.addFile([]byte("thumbnail"))
		thumbnail["width"], thumbnail["height"], file["width"], file["height"] = 90, 60, 1280, 853
		o["photo"] = []object{thumbnail, file}
		return
	}
	mediaType, _, _ := strings.Cut(mime.TypeByExtension(path.Ext(in.File.Name)), ";")
	file["file_name"], file["mime_type"] = in.File.Name, cmp.Or(mediaType, "application/octet-stream")
	o["document"] = file
}

func (s *Server) addFile(data []byte) object {
	s.serial++
	id := "file_" + strconv.Itoa(s.serial)
	s.files[id] = data
	return object{"file_id": id, "file_unique_id": id, "file_size": len(data)}
}

func addOrigin(o object, c *chat, in Incoming) {
	otherBot := object{"id": 5000001, "is_bot": true, "first_name": "Other", "username": "other_bot"}
	if in.Forwarded {
		o["forward_origin"] = object{"type": "hidden_user", "sender_user_name": "Someone", "date": o["date"]}
	}
	if in.ViaBot {
		o["via_bot"] = otherBot
	}
	if in.FromBot {
		o["from"] = otherBot
	}
	if in.Anonymous {
		o["from"] = object{"id": 1087968824, "is_bot": true, "first_name": "Group", "username": "GroupAnonymousBot"}
		o["sender_chat"] = c.object()
	}
}

// Edit changes the text of the person's message.
func (u *User) Edit(ref channel.Ref, text string) {
	s := u.server
	s.t.Helper()
	defer s.lock()()
	c, m := s.mustMessage(ref)
	m.content.text = text
	o := c.envelope(m)
	o["edit_date"] = time.Now().Unix()
	s.addContent(o, Incoming{Text: text})
	s.queue.add("edited_message", o)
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
