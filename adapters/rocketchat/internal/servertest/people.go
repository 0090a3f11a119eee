package servertest

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/channeltest"
)

// Account returns the user id of the default person, alice.
func (s *Server) Account() string { return s.person }

// Room returns the default room, ops.
func (s *Server) Room() channel.Place { return channel.Place{Chat: s.ops.id} }

// Thread returns a thread in the default room. Its root is an old message of alice's.
func (s *Server) Thread() channel.Place {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.thread == "" {
		old := s.now().Add(-time.Hour)
		root := &message{id: newID(), room: s.ops, sender: s.users[s.person], text: "A topic", sent: old, updated: old}
		s.messages, s.byID[root.id], s.thread = append(s.messages, root), root, root.id
	}
	return channel.Place{Chat: s.ops.id, Thread: s.thread}
}

// Mention returns what addresses the bot in front of a text.
func (s *Server) Mention() string { return "@" + BotName + " " }

// AddUser creates an account and returns its user id. It joins no room.
func (s *Server) AddUser(username string) string {
	u := &user{id: newID(), name: username}
	s.change(func() { s.users[u.id] = u })
	return u.id
}

// AddRoom creates a public room. The bot is in it only if its UserID is among the members.
func (s *Server) AddRoom(name string, members ...string) channel.Place {
	s.mu.Lock()
	defer s.mu.Unlock()
	return channel.Place{Chat: s.newRoom(name, false, members).id}
}

// AddGroupChat creates a direct room of the bot and several people.
func (s *Server) AddGroupChat(people ...string) channel.Place {
	s.mu.Lock()
	defer s.mu.Unlock()
	return channel.Place{Chat: s.newRoom("", true, append([]string{s.UserID}, people...)).id}
}

// roomAt finds a place by id, by "#name", or by the person in a direct chat.
func (s *Server) roomAt(at channel.Place) *room {
	if at.Direct {
		return s.directWith(at.Chat)
	}
	if name, named := strings.CutPrefix(at.Chat, "#"); named {
		return s.roomByName(name)
	}
	return s.roomByID(at.Chat)
}

// mustRoom is roomAt, but opens a direct chat, and fails the test for want of a room.
func (s *Server) mustRoom(at channel.Place) *room {
	if at.Direct {
		return s.openDirect(s.mustUser(at.Chat).id)
	}
	r := s.roomAt(at)
	if r == nil {
		s.t.Fatalf("rocketchattest: there is no room %q", at.Chat)
	}
	return r
}

func (s *Server) mustUser(id string) *user {
	if s.users[id] == nil {
		s.t.Fatalf("rocketchattest: there is no user with the id %q", id)
	}
	return s.users[id]
}

func (s *Server) mustMessage(id string) *message {
	if s.byID[id] == nil {
		s.t.Fatalf("rocketchattest: there is no message with the id %q", id)
	}
	return s.byID[id]
}

// SetRoomState replaces the state of a room or direct chat.
func (s *Server) SetRoomState(at channel.Place, state RoomState) {
	s.change(func() { s.mustRoom(at).RoomState = state })
}

// DeleteRoom removes a room.
func (s *Server) DeleteRoom(at channel.Place) {
	s.change(func() {
		gone := s.mustRoom(at)
		s.rooms = slices.DeleteFunc(s.rooms, func(r *room) bool { return r == gone })
	})
}

// Rename has alice give a room a new name.
func (s *Server) Rename(at channel.Place, name string) {
	s.change(func() { s.mustRoom(at).name = name })
	s.SystemMessage(s.person, at, "r", name)
}

// Join has alice add the user, who may be the bot, to a room.
func (s *Server) Join(userID string, at channel.Place) {
	s.change(func() {
		r := s.mustRoom(at)
		r.joined[userID] = s.tick()
		s.insert(&message{room: r, system: "au", sender: s.users[s.person], text: s.mustUser(userID).name}, 0)
	})
}

// Leave has alice remove the user, who may be the bot, from a room.
func (s *Server) Leave(userID string, at channel.Place) {
	s.change(func() {
		r := s.mustRoom(at)
		delete(r.joined, userID)
		s.insert(&message{room: r, system: "ru", sender: s.users[s.person], text: s.mustUser(userID).name}, 0)
	})
}

// Say posts as alice.
func (s *Server) Say(at channel.Place, text string) { s.SayAs(s.person, at, text) }

// SayAs posts as the user and returns the message's id. Posting joins a public room.
func (s *Server) SayAs(userID string, at channel.Place, text string) string {
	return s.SaySkewed(userID, at, text, 0)
}

// SaySkewed is SayAs from a client whose clock is off by skew, up to ten seconds.
func (s *Server) SaySkewed(userID string, at channel.Place, text string, skew time.Duration) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if skew.Abs() > 10*time.Second {
		skew = 0
	}
	return s.insert(s.compose(userID, s.mustRoom(at), at.Thread, text), skew).id
}

func (s *Server) compose(userID string, r *room, thread, text string) *message {
	m := &message{room: r, thread: thread, sender: s.mustUser(userID)}
	if !r.admits(userID) {
		s.t.Fatalf("rocketchattest: %s is not in the room", m.sender.name)
	}
	if !r.has(userID) {
		r.joined[userID] = s.now()
	}
	if r.Encrypted {
		m.system, m.text = "e2e", newID()
	} else {
		s.setText(m, text, false)
	}
	return m
}

// Permalink returns the address of a message.
func (s *Server) Permalink(messageID string) string {
	return s.URL + "/channel/ops?msg=" + messageID
}

// Quote returns what a client puts in front of a text to quote the message. On its
// own, it forwards the message.
func (s *Server) Quote(messageID string) string { return "[ ](" + s.Permalink(messageID) + ") " }

// Press clicks a button as alice.
func (s *Server) Press(on channeltest.Post, label string) { s.PressAs(s.person, on, label) }

// PressAs clicks a button as the user, and returns the id of the message that this posts.
// A button that an edit has removed still works, as in a client that lags behind.
func (s *Server) PressAs(userID string, on channeltest.Post, label string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	card := s.mustMessage(on.Ref.ID)
	for _, b := range append(buttonsIn(card.attachments), card.formerButtons...) {
		if b.Text == label {
			return s.insert(s.compose(userID, card.room, card.thread, b.Msg), 0).id
		}
	}
	s.t.Fatalf("rocketchattest: the message has no button %q", label)
	return ""
}

// Upload sends a file as alice.
func (s *Server) Upload(at channel.Place, caption string, f channel.File) {
	s.UploadAs(s.person, at, caption, f)
}

// UploadAs sends a file as the user, and returns the message's id.
func (s *Server) UploadAs(userID string, at channel.Place, caption string, f channel.File) string {
	kind, _, _ := strings.Cut(http.DetectContentType(f.Data), ";")
	return s.UploadTyped(userID, at, caption, kind, f)
}

// RecordAs sends audio as the web client sends a recording, and returns the message's id.
func (s *Server) RecordAs(userID string, at channel.Place, audio []byte) string {
	return s.UploadTyped(userID, at, "", "audio/mpeg", channel.File{Name: "Audio record.mp3", Data: audio})
}

// UploadTyped is UploadAs with the media type that the client declares.
func (s *Server) UploadTyped(userID string, at channel.Place, caption, kind string, f channel.File) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.compose(userID, s.mustRoom(at), at.Thread, "")
	m.file = &file{id: newID(), room: m.room.id, name: f.Name, kind: kind, data: slices.Clone(f.Data)}
	m.attachments = m.file.attachments(caption)
	s.files[m.file.id] = m.file
	return s.insert(m, 0).id
}

// EditAs rewrites a message. A moderator may do so to anyone's, which keeps its sender.
func (s *Server) EditAs(userID, messageID, text string) {
	s.change(func() { s.edit(s.mustMessage(messageID), s.mustUser(userID), text, false) })
}

// React adds a reaction such as ":eyes:", which streams the message again.
func (s *Server) React(userID, messageID, emoji string) {
	s.change(func() { s.react(s.mustMessage(messageID), s.mustUser(userID), emoji, true) })
}

// AddPreview finishes fetching a message's links, which streams the message again.
func (s *Server) AddPreview(messageID string) {
	s.change(func() {
		m := s.mustMessage(messageID)
		m.previews = true
		s.touch(m)
	})
}

// DeletePost removes one of the bot's messages.
func (s *Server) DeletePost(p channeltest.Post) { s.Delete(p.Ref.ID) }

// Delete removes a message. The root of a thread leaves a system message, which holds the replies.
func (s *Server) Delete(messageID string) {
	s.change(func() { s.remove(s.mustMessage(messageID)) })
}

// SystemMessage posts a message of a type such as "room_changed_topic" in the user's name.
func (s *Server) SystemMessage(userID string, at channel.Place, kind, text string) {
	s.change(func() {
		s.insert(&message{room: s.mustRoom(at), system: kind, sender: s.mustUser(userID), text: text}, 0)
	})
}
