package servertest

import (
	"maps"
	"slices"

	"countersign/channel"
)

// attachQuote adds the attachment that the server makes of a permalink, in place of an earlier one.
func (m *message) attachQuote(quoted *message, link string) {
	m.attachments = slices.DeleteFunc(m.attachments, func(a any) bool {
		fields, _ := a.(object)
		return fields["message_link"] == link
	})
	author := any(quoted.sender.name)
	if alias := quoted.extra["alias"]; alias != nil {
		author = alias
	}
	m.attachments = append(m.attachments, object{
		"text": quoted.text, "author_name": author, "message_link": link, "attachments": append([]any{}, quoted.attachments...),
	})
}

// account returns the id of the user with that name, who is created if need be.
func (s *Server) account(name string) (id string) {
	s.change(func() {
		u := s.userByName(name)
		if u == nil {
			u = &user{id: newID(), name: name}
			s.users[u.id] = u
		}
		id = u.id
	})
	return id
}

// PostAs posts as a client of the API can: with further fields of a message, such as "attachments" or "location".
func (s *Server) PostAs(userID string, at channel.Place, text string, fields map[string]any) channel.Ref {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.compose(userID, s.mustRoom(at), at.Thread, text)
	m.extra = maps.Clone(fields)
	if attachments, given := fields["attachments"].([]any); given {
		m.attachments = slices.Concat(attachments, m.attachments)
		delete(m.extra, "attachments")
	}
	s.insert(m, 0)
	return channel.Ref{Chat: m.room.id, ID: m.id}
}

// SayAsStranger posts in a public room as a user named stranger.
func (s *Server) SayAsStranger(at channel.Place, text string) channel.Ref {
	return s.PostAs(s.account("stranger"), at, text, nil)
}

// Alert posts in a public room as an incoming webhook with the alias Monitoring.
func (s *Server) Alert(at channel.Place, title, text string, fields map[string]string) channel.Ref {
	var list []any
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		list = append(list, object{"title": name, "value": fields[name], "short": true})
	}
	return s.PostAs(s.account("rocket.cat"), at, "", object{
		"alias": "Monitoring", "bot": object{"i": newID()},
		"attachments": []any{object{"title": title, "text": text, "fields": list, "color": "danger"}},
	})
}

// Reply quotes a message as alice.
func (s *Server) Reply(at channel.Place, to channel.Ref, text string) {
	s.ReplyAs(s.person, at, to, text)
}

// ReplyAs quotes a message as the user.
func (s *Server) ReplyAs(userID string, at channel.Place, to channel.Ref, text string) channel.Ref {
	return s.PostAs(userID, at, s.Quote(to.ID)+text, nil)
}

// Forward has alice pass on what the stranger wrote in a private room that the bot is not in.
func (s *Server) Forward(at channel.Place, text string) {
	elsewhere := s.AddRoom("private-"+newID(), s.person, s.account("stranger"))
	s.SetRoomState(elsewhere, RoomState{Private: true})
	s.Reply(at, s.SayAsStranger(elsewhere, text), "")
}

// EditLast rewrites alice's latest message at the place.
func (s *Server) EditLast(at channel.Place, text string) {
	s.change(func() {
		r := s.mustRoom(at)
		for _, m := range slices.Backward(s.messages) {
			if m.room == r && m.thread == at.Thread && m.sender.id == s.person && m.system == "" {
				s.edit(m, m.sender, text, false)
				return
			}
		}
		s.t.Fatalf("rocketchattest: alice has said nothing at %+v", at)
	})
}

// SendUnknown has alice send a message of a type that Rocket.Chat does not have.
func (s *Server) SendUnknown(at channel.Place) { s.SystemMessage(s.person, at, "hologram", "") }

// ReactedTo returns the texts of the messages at the place to which the bot has reacted, oldest first.
func (s *Server) ReactedTo(at channel.Place) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var texts []string
	r := s.roomAt(at)
	for _, m := range s.messages {
		names := slices.Concat(slices.Collect(maps.Values(m.reactions))...)
		if m.room == r && m.thread == at.Thread && slices.Contains(names, BotName) {
			texts = append(texts, m.text)
		}
	}
	return texts
}
