package servertest

import (
	"cmp"
	"encoding/json"
	"mime"
	"path"
	"strconv"
	"strings"
	"time"

	"countersign/channel"
)

// Incoming is a message from a person, with everything that can be special about it.
type Incoming struct {
	// Text is the caption if there is a file.
	Text string
	File *channel.File
	// Photo sends the file as a photo in several sizes, and not as a document.
	Photo bool
	// VoiceSeconds, if it is not zero, sends the file as a voice note of that length.
	VoiceSeconds int
	// Album is equal in the messages of one album.
	Album string
	// Links hides an address behind the first occurrence of each key in Text.
	Links map[string]string
	// Latitude and Longitude, unless both are zero, send a location.
	Latitude, Longitude float64
	// RichBlocks is the JSON list of a rich message's blocks.
	RichBlocks string
	// Fields is a JSON object whose fields are added to the message as they are.
	Fields string
	// ReplyTo is a message id.
	ReplyTo string
	// SentAt is the message's date. Zero means now.
	SentAt time.Time
	// Anonymous posts as an anonymous administrator, and FromBot as another bot.
	Forwarded, ViaBot, Anonymous, FromBot bool
}

func (s *Server) addContent(o object, in Incoming) {
	s.t.Helper()
	for words := range in.Links {
		if !strings.Contains(in.Text, words) {
			s.t.Fatalf("telegramtest: the text has no %q to hide a link behind", words)
		}
	}
	addText(o, in)
	if in.File != nil {
		s.addMedia(o, in)
	}
	if in.Album != "" {
		o["media_group_id"] = in.Album
	}
	if in.Latitude != 0 || in.Longitude != 0 {
		o["location"] = object{"latitude": in.Latitude, "longitude": in.Longitude}
	}
	if in.RichBlocks != "" {
		s.addFields(o, `{"rich_message":{"blocks":`+in.RichBlocks+`}}`)
	}
	if in.Fields != "" {
		s.addFields(o, in.Fields)
	}
}

func (s *Server) addFields(o object, encoded string) {
	s.t.Helper()
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(encoded), &fields); err != nil {
		s.t.Fatalf("telegramtest: %s is not a JSON object: %v", encoded, err)
	}
	for name, value := range fields {
		o[name] = value
	}
}

func addText(o object, in Incoming) {
	text, entities := "text", "entities"
	if in.File != nil {
		text, entities = "caption", "caption_entities"
	}
	if in.Text == "" {
		delete(o, text)
		delete(o, entities)
		return
	}
	marks := detect(in.Text)
	for words, address := range in.Links {
		before, _, _ := strings.Cut(in.Text, words)
		marks = append(marks, mark{Type: "text_link", Offset: utf16Len(before), Length: utf16Len(words), URL: address})
	}
	o[text], o[entities] = in.Text, marks
}

func (s *Server) addMedia(o object, in Incoming) {
	file := s.addFile(in.File.Data)
	switch {
	case in.Photo:
		thumbnail := s.addFile([]byte("thumbnail"))
		thumbnail["width"], thumbnail["height"], file["width"], file["height"] = 90, 60, 1280, 853
		o["photo"] = []object{thumbnail, file}
	case in.VoiceSeconds != 0:
		file["duration"], file["mime_type"] = in.VoiceSeconds, "audio/ogg"
		o["voice"] = file
	default:
		mediaType, _, _ := strings.Cut(mime.TypeByExtension(path.Ext(in.File.Name)), ";")
		file["file_name"], file["mime_type"] = in.File.Name, cmp.Or(mediaType, "application/octet-stream")
		o["document"] = file
	}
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

func (s *Server) addReply(o object, c *chat, at channel.Place, in Incoming) {
	s.t.Helper()
	if in.ReplyTo == "" {
		return
	}
	_, original := s.mustMessage(channel.Ref{Chat: at.Chat, ID: in.ReplyTo})
	quoted := c.echo(original)
	delete(quoted, "reply_to_message")
	o["reply_to_message"] = quoted
	if c.kind == "supergroup" && at.Thread == "" {
		o["message_thread_id"] = original.id // a chain of replies, not a topic
	}
}
