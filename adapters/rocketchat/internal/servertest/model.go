package servertest

import (
	"maps"
	"slices"
	"strings"
	"time"
)

type object = map[string]any

type user struct{ id, name string }

func (u *user) json() object { return object{"_id": u.id, "username": u.name, "name": u.name} }

// A RoomState is what a room's owner or an administrator can change about it.
type RoomState struct {
	Private, Archived, ReadOnly, Encrypted bool
	// Muted and Blocked apply to the bot.
	Muted, Blocked bool
	// SyncFails makes chat.syncMessages answer 500 for the room.
	SyncFails bool
}

type room struct {
	RoomState
	id, name string
	direct   bool
	joined   map[string]time.Time // by user id
}

func (r *room) kind() string {
	switch {
	case r.direct:
		return "d"
	case r.Private:
		return "p"
	}
	return "c"
}

func (r *room) has(userID string) bool {
	_, ok := r.joined[userID]
	return ok
}

func (r *room) admits(userID string) bool { return r.kind() == "c" || r.has(userID) }

type file struct {
	id, room, name, kind string
	data                 []byte
}

type message struct {
	id, text, thread, system string
	room                     *room
	sender, editor           *user
	sent, updated, edited    time.Time
	attachments              []any
	visible                  string
	linked                   []string
	formerButtons            []button
	file                     *file
	mentions                 []*user
	reactions                map[string][]string // user names by emoji
	replies                  int
	pings, previews          bool
	extra                    object // further fields, as their sender gave them
}

// A dateFormat writes a time for REST or for DDP.
type dateFormat func(time.Time) any

func restDate(t time.Time) any { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
func ddpDate(t time.Time) any  { return object{"$date": t.UnixMilli()} }

func (s *Server) messageJSON(m *message, date dateFormat) object {
	o := object{
		"_id": m.id, "rid": m.room.id, "msg": m.text, "u": m.sender.json(),
		"ts": date(m.sent), "_updatedAt": date(m.updated), "channels": []any{}, "md": []any{},
	}
	urls, mentions := []any{}, []any{}
	for _, link := range urlPattern.FindAllString(m.text, -1) {
		meta := object{}
		if m.previews {
			meta["pageTitle"] = "A page"
		}
		urls = append(urls, object{"url": link, "meta": meta})
	}
	for _, u := range m.mentions {
		mentions = append(mentions, u.json())
	}
	if !s.config.bare {
		o["urls"], o["mentions"] = urls, mentions
	}
	put := func(key string, value any, present bool) {
		if present {
			o[key] = value
		}
	}
	put("t", m.system, m.system != "")
	put("tmid", m.thread, m.thread != "")
	put("attachments", m.attachments, m.attachments != nil)
	reactions := object{}
	for emoji, names := range m.reactions {
		reactions[emoji] = object{"usernames": names}
	}
	put("reactions", reactions, len(reactions) > 0)
	put("tcount", m.replies, m.replies > 0)
	if m.editor != nil {
		o["editedAt"], o["editedBy"] = date(m.edited), m.editor.json()
	}
	if f := m.file; f != nil {
		original := object{"_id": f.id, "name": f.name, "type": f.kind, "size": len(f.data)}
		files := []any{original}
		if strings.HasPrefix(f.kind, "image/") {
			files = append(files, object{"_id": "thumb" + f.id, "name": "thumb-" + f.name, "type": f.kind, "size": 1})
		}
		o["file"], o["files"] = original, files
	}
	maps.Copy(o, m.extra)
	return o
}

func (s *Server) roomJSON(r *room) object {
	o := object{"_id": r.id, "t": r.kind(), "ro": r.ReadOnly, "archived": r.Archived, "encrypted": r.Encrypted}
	if r.Muted {
		o["muted"] = []string{BotName}
	}
	if !r.direct {
		o["name"] = r.name
	} else if !s.config.bare {
		o["uids"], o["usernames"], o["usersCount"] = slices.Sorted(maps.Keys(r.joined)), s.names(r, ""), len(r.joined)
	}
	return o
}

func (s *Server) subscriptionJSON(r *room) object {
	o := object{"_id": "sub" + r.id, "rid": r.id, "t": r.kind(), "name": r.name, "u": s.users[s.UserID].json()}
	if r.direct {
		o["name"] = strings.Join(s.names(r, s.UserID), ", ")
	}
	if !s.config.bare {
		o["ts"] = restDate(r.joined[s.UserID])
	}
	return o
}

func (s *Server) names(r *room, except string) []string {
	var names []string
	for id := range r.joined {
		if id != except {
			names = append(names, s.users[id].name)
		}
	}
	slices.Sort(names)
	return names
}

func (s *Server) findRoom(match func(*room) bool) *room {
	if i := slices.IndexFunc(s.rooms, match); i >= 0 {
		return s.rooms[i]
	}
	return nil
}

func (s *Server) roomByID(id string) *room {
	return s.findRoom(func(r *room) bool { return r.id == id })
}

func (s *Server) roomByName(name string) *room {
	return s.findRoom(func(r *room) bool { return !r.direct && r.name == name })
}

func (s *Server) userByName(name string) *user {
	for _, u := range s.users {
		if u.name == name {
			return u
		}
	}
	return nil
}

// directWith returns the bot's direct chat with the user, or nil.
func (s *Server) directWith(userID string) *room {
	return s.findRoom(func(r *room) bool { return r.direct && len(r.joined) == 2 && r.has(userID) && r.has(s.UserID) })
}

func (s *Server) openDirect(userID string) *room {
	if r := s.directWith(userID); r != nil {
		return r
	}
	return s.newRoom("", true, []string{s.UserID, userID})
}

func (s *Server) newRoom(name string, direct bool, members []string) *room {
	r := &room{id: newID(), name: name, direct: direct, joined: map[string]time.Time{}}
	at := s.tick()
	for _, id := range members {
		r.joined[id] = at
	}
	s.rooms = append(s.rooms, r)
	return r
}

// insert stores and streams a new message, whose sender's clock is off by skew.
func (s *Server) insert(m *message, skew time.Duration) *message {
	if m.id == "" {
		m.id = newID()
	}
	root := s.byID[m.thread]
	if root != nil && root.thread != "" {
		root = s.byID[root.thread]
	}
	if root != nil {
		m.thread, m.room = root.id, root.room
	}
	m.sent = s.now().Truncate(time.Millisecond).Add(skew)
	s.messages = append(s.messages, m)
	s.byID[m.id] = m
	s.touch(m)
	if root != nil {
		root.replies++
		s.touch(root)
	}
	return m
}

// touch marks m as changed, which streams all of it again.
func (s *Server) touch(m *message) {
	m.updated = s.tick()
	if !m.room.admits(s.UserID) {
		return
	}
	args := []any{s.messageJSON(m, ddpDate)}
	if !s.config.bare {
		about := object{"roomParticipant": m.room.has(s.UserID), "roomType": m.room.kind()}
		if !m.room.direct {
			about["roomName"] = m.room.name
		}
		args = append(args, about)
	}
	for sock := range s.sockets {
		if sock.loggedIn && sock.subscribed {
			s.send(sock, object{
				"msg": "changed", "collection": "stream-room-messages", "id": "id",
				"fields": object{"eventName": "__my_messages__", "args": args},
			})
		}
	}
}
