package servertest

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"countersign/channel"
)

// A Standing is the bot's position in a chat.
type Standing int

// The standings of [Server.SetStanding].
const (
	// Member may post.
	Member Standing = iota
	// Blocked is for a direct chat.
	Blocked
	// Kicked is for a group.
	Kicked
	// Left means that the bot is not in the group, though it is not banned.
	Left
	// Muted is a member of a group without the right to post.
	Muted
	// Deleted means that the account or the group is gone.
	Deleted

	unmet // the person has never written anywhere that the bot is
	met   // the person has written in a group, but has not started the bot
)

type chat struct {
	id       int64
	kind     string // private, group or supergroup
	topics   []string
	standing Standing
	movedTo  int64
	lastID   int
	messages []*stored
	drafts   []Draft

	sent         []time.Time
	limitedUntil time.Time
}

func (c *chat) direct() bool { return c.kind == "private" }

func (c *chat) place(thread string) channel.Place {
	return channel.Place{Chat: strconv.FormatInt(c.id, 10), Direct: c.direct(), Thread: thread}
}

func (c *chat) object() object {
	o := object{"id": c.id, "type": c.kind, "is_forum": len(c.topics) > 0}
	if !c.direct() {
		o["title"] = GroupTitle
	}
	return o
}

// member describes the bot's membership.
func (c *chat) member() object {
	m := object{"user": botUser(), "status": "member"}
	switch c.standing {
	case Blocked, Kicked:
		m["status"] = "kicked"
	case Left:
		m["status"] = "left"
	case Muted:
		m["status"], m["is_member"], m["can_send_messages"] = "restricted", true, false
	}
	return m
}

// readRefusal says why the bot cannot look the chat up. The chat may be nil.
func (c *chat) readRefusal() *reply {
	switch {
	case c == nil || c.standing == unmet:
		return badRequest("chat not found")
	case c.movedTo != 0:
		return refusal(http.StatusBadRequest, "Bad Request: group chat was upgraded to a supergroup chat", object{"migrate_to_chat_id": c.movedTo})
	case c.standing == Kicked:
		return forbidden("bot was kicked from the " + c.kind + " chat")
	case c.standing == Left:
		return forbidden("bot is not a member of the " + c.kind + " chat")
	case c.standing == Deleted && !c.direct():
		return forbidden("the group chat was deleted")
	}
	return nil
}

// destination returns the chat that a request writes to, or why it cannot.
func (s *Server) destination(r *Request) (*chat, *reply) {
	c := s.chats[r.Params["chat_id"]]
	if refused := c.readRefusal(); refused != nil {
		return nil, refused
	}
	switch c.standing {
	case met:
		return nil, forbidden("bot can't initiate conversation with a user")
	case Blocked:
		return nil, forbidden("bot was blocked by the user")
	case Deleted:
		return nil, forbidden("user is deactivated")
	case Muted:
		return nil, badRequest("not enough rights to send text messages to the chat")
	}
	if thread := r.Params["message_thread_id"]; thread != "" && (thread == "1" || !slices.Contains(c.topics, thread)) {
		return nil, badRequest("message thread not found")
	}
	return c, nil
}

// AddGroup adds a group with the bot and everyone in it. Its id is a negative number.
func (s *Server) AddGroup(id string) channel.Place {
	s.t.Helper()
	defer s.lock()()
	return s.addChat(id, "group").place("")
}

// addForum adds a supergroup with numbered topics.
func (s *Server) addForum(id string, topics ...string) {
	s.t.Helper()
	defer s.lock()()
	c := s.addChat(id, "supergroup")
	c.topics = topics
	for _, topic := range topics {
		// A topic's number is the id of the message that created it.
		c.lastID = max(c.lastID, int(s.parseID(topic)))
	}
}

// SetStanding changes the bot's position in a chat, with the update that Telegram sends.
func (s *Server) SetStanding(chatID string, standing Standing) {
	s.t.Helper()
	defer s.lock()()
	s.changeStanding(s.mustChat(chatID), standing)
}

func (s *Server) changeStanding(c *chat, standing Standing) {
	before := c.member()
	c.standing = standing
	if standing == Deleted {
		return
	}
	by := s.person.id
	if c.direct() {
		by = c.id
	}
	s.queue.add("my_chat_member", object{
		"chat": c.object(), "from": userObject(by), "date": time.Now().Unix(),
		"old_chat_member": before, "new_chat_member": c.member(),
	})
}

// Migrate turns a group into a supergroup with a new id, and returns that.
func (s *Server) Migrate(oldID, newID string) channel.Place {
	s.t.Helper()
	defer s.lock()()
	old, next := s.mustChat(oldID), s.addChat(newID, "supergroup")
	old.movedTo = next.id
	announce := func(c *chat, field string, id int64) {
		m := c.envelope(c.store("", userObject(s.person.id)))
		m[field] = id
		s.queue.add("message", m)
	}
	announce(old, "migrate_to_chat_id", next.id)
	announce(next, "migrate_from_chat_id", old.id)
	return next.place("")
}

func (s *Server) addChat(id, kind string) *chat {
	s.t.Helper()
	c := &chat{id: s.parseID(id), kind: kind}
	if s.chats[id] != nil || c.direct() != (c.id > 0) {
		s.t.Fatalf("telegramtest: id %s is taken or has the wrong sign; people are positive and groups negative", id)
	}
	s.chats[id] = c
	return c
}

func (s *Server) mustChat(id string) *chat {
	s.t.Helper()
	c := s.chats[id]
	if c == nil {
		s.t.Fatalf("telegramtest: there is no chat %q; add the user or group first", id)
	}
	return c
}

func (s *Server) parseID(id string) int64 {
	s.t.Helper()
	n, err := strconv.ParseInt(id, 10, 64)
	if err != nil {
		s.t.Fatalf("telegramtest: id %q is not a number", id)
	}
	return n
}
