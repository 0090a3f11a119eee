package servertest

import (
	"encoding/json"
	"slices"

	"countersign/channel"
	"countersign/channel/channeltest"
)

// Typing reports whether the bot is shown as typing at the place.
func (s *Server) Typing(at channel.Place) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.roomAt(at)
	return r != nil && s.typing[[2]string{r.id, at.Thread}]
}

// A RawPost is a message from the bot together with what the server stores of it.
type RawPost struct {
	channeltest.Post
	// Msg is the markup.
	Msg    string
	Edited bool
}

// Posts returns what the bot has posted at the place. A room's posts exclude its threads'.
func (s *Server) Posts(at channel.Place) []channeltest.Post {
	var posts []channeltest.Post
	for _, raw := range s.RawPosts(at) {
		posts = append(posts, raw.Post)
	}
	return posts
}

// RawPosts is Posts with the stored form of each.
func (s *Server) RawPosts(at channel.Place) []RawPost {
	s.mu.Lock()
	defer s.mu.Unlock()
	var posts []RawPost
	r := s.roomAt(at)
	for _, m := range s.messages {
		if m.room != r || m.thread != at.Thread || m.sender.id != s.UserID || m.system != "" {
			continue
		}
		p := RawPost{
			Post: channeltest.Post{Ref: channel.Ref{Chat: r.id, ID: m.id}, Text: m.visible, Pings: m.pings, Previews: m.previews},
			Msg:  m.text, Edited: m.editor != nil,
		}
		for _, b := range buttonsIn(m.attachments) {
			p.Buttons = append(p.Buttons, b.Text)
		}
		if m.file != nil {
			p.File = &channel.File{Name: m.file.name, Data: slices.Clone(m.file.data)}
		}
		posts = append(posts, p)
	}
	return posts
}

type button struct {
	Type, Text, Msg string
	InChat          bool   `json:"msg_in_chat_window"`
	Processing      string `json:"msg_processing_type"`
}

// buttonsIn returns the buttons that the web client draws, and that send when clicked.
func buttonsIn(attachments []any) []button {
	if len(attachments) == 0 {
		return nil
	}
	var rows []struct{ Actions []button }
	data, _ := json.Marshal(attachments)
	_ = json.Unmarshal(data, &rows)
	var buttons []button
	for _, row := range rows {
		for _, b := range row.Actions {
			if b.Type == "button" && b.Text != "" && b.InChat && (b.Processing == "" || b.Processing == "sendMessage") {
				buttons = append(buttons, b)
			}
		}
	}
	return buttons
}
