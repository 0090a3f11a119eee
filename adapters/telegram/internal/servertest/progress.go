package servertest

import (
	"encoding/json"
	"slices"
	"time"

	"countersign/channel"
)

// deletableFor is the age up to which a bot can delete a message.
const deletableFor = 48 * time.Hour

// reactionEmoji are some of the emoji that Telegram takes as a reaction.
var reactionEmoji = []string{"👍", "👎", "❤", "🔥", "🤔", "👌", "👀", "✍", "🫡"}

func (s *Server) deleteMessage(r *Request) reply {
	c, m, refused := s.target(r, "delete")
	if refused != nil {
		return *refused
	}
	// The bot is no administrator, so in a group it can delete only its own messages.
	if s.queue.now().Sub(m.date) > deletableFor || (!m.byBot && !c.direct()) {
		return *badRequest("message can't be deleted")
	}
	m.deleted = true
	return success(true)
}

func (s *Server) setMessageReaction(r *Request) reply {
	_, m, refused := s.target(r, "react")
	if refused != nil {
		return *refused
	}
	var reactions []struct{ Type, Emoji string }
	if list := r.Params["reaction"]; list != "" && json.Unmarshal([]byte(list), &reactions) != nil {
		return *badRequest("can't parse reaction types JSON object")
	}
	switch {
	case len(reactions) == 0:
		m.reaction = ""
	case len(reactions) > 1:
		return *badRequest("REACTIONS_TOO_MANY")
	case reactions[0].Type != "emoji" || !slices.Contains(reactionEmoji, reactions[0].Emoji):
		return *badRequest("REACTION_INVALID")
	default:
		m.reaction = reactions[0].Emoji
	}
	return success(true)
}

// target returns the message that a request names, or why the bot cannot do that verb to it.
func (s *Server) target(r *Request, verb string) (*chat, *stored, *reply) {
	c := s.chats[r.Params["chat_id"]]
	if refused := c.readRefusal(); refused != nil {
		return nil, nil, refused
	}
	if wait := time.Until(c.limitedUntil); wait > 0 {
		return nil, nil, tooManyRequests(wait)
	}
	m := c.find(r.Params["message_id"])
	if m == nil || m.deleted {
		return nil, nil, badRequest("message to " + verb + " not found")
	}
	return c, m, nil
}

// ReactedTo returns the texts of the messages at the place that have the bot's reaction, oldest first.
func (s *Server) ReactedTo(at channel.Place) []string {
	s.t.Helper()
	defer s.lock()()
	var texts []string
	for _, m := range s.mustChat(at.Chat).messages {
		if m.reaction != "" && m.thread == at.Thread && !m.deleted {
			texts = append(texts, m.content.text)
		}
	}
	return texts
}

// A Draft is one state of a draft.
type Draft struct {
	ID           int64
	Thread, Text string
	// Armed means that the text has a name or a command that can be tapped.
	Armed bool
}

func (s *Server) sendMessageDraft(r *Request) reply {
	c, refused := s.destination(r)
	if refused != nil {
		return *refused
	}
	text, refused := parseContent(r.Params["text"], r.Params["parse_mode"], r.Params["entities"])
	switch wait := time.Until(c.limitedUntil); {
	case refused != nil:
		return *refused
	case !c.direct():
		return *badRequest("TEXTDRAFT_PEER_INVALID")
	case r.number("draft_id") == 0:
		return *badRequest("RANDOM_ID_INVALID")
	case utf16Len(text.text) > 4096:
		return *badRequest("message is too long")
	case wait > 0:
		return *tooManyRequests(wait)
	}
	c.drafts = append(c.drafts, Draft{
		ID: r.number("draft_id"), Thread: r.Params["message_thread_id"], Text: text.text, Armed: text.pings || len(text.commands) > 0,
	})
	return success(true)
}

// Drafts returns each state that a draft in the chat has had, oldest first.
func (s *Server) Drafts(chatID string) []Draft {
	s.t.Helper()
	defer s.lock()()
	return slices.Clone(s.mustChat(chatID).drafts)
}

// Drafted returns each text that a draft at the place has had, oldest first.
func (s *Server) Drafted(at channel.Place) []string {
	s.t.Helper()
	var texts []string
	for _, d := range s.Drafts(at.Chat) {
		if d.Thread == at.Thread {
			texts = append(texts, d.Text)
		}
	}
	return texts
}
