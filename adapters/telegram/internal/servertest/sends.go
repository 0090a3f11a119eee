package servertest

import (
	"bytes"
	"encoding/json"
	"image"
	_ "image/jpeg" // for image.DecodeConfig
	_ "image/png"  // likewise
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

func (s *Server) sendMessage(r *Request) reply {
	text, refused := messageText(r)
	if refused != nil {
		return *refused
	}
	return s.post(r, text)
}

func (s *Server) sendPhoto(r *Request) reply {
	switch {
	case r.File == nil:
		return *badRequest("there is no photo in the request")
	case len(r.File.Data) > 10<<20:
		return *badRequest("file of size " + strconv.Itoa(len(r.File.Data)) + " bytes is too big for a photo")
	}
	size, _, err := image.DecodeConfig(bytes.NewReader(r.File.Data))
	switch {
	case err != nil:
		return *badRequest("IMAGE_PROCESS_FAILED")
	case size.Width+size.Height > 10000, max(size.Width, size.Height) > 20*min(size.Width, size.Height):
		return *badRequest("PHOTO_INVALID_DIMENSIONS")
	}
	r.File.Inline = true
	return s.postFile(r)
}

func (s *Server) sendDocument(r *Request) reply {
	switch {
	case r.File == nil:
		return *badRequest("there is no document in the request")
	case len(r.File.Data) == 0:
		return *badRequest("file must be non-empty")
	}
	return s.postFile(r)
}

func (s *Server) postFile(r *Request) reply {
	caption, refused := parseContent(r.Params["caption"], r.Params["parse_mode"], r.Params["caption_entities"])
	if refused != nil {
		return *refused
	}
	if utf8.RuneCountInString(caption.text) > 1024 {
		return *badRequest("message caption is too long")
	}
	return s.post(r, caption)
}

func (s *Server) post(r *Request, text content) reply {
	c, refused := s.destination(r)
	if refused != nil {
		return *refused
	}
	buttons, refused := parseKeyboard(r.Params["reply_markup"])
	if refused != nil {
		return *refused
	}
	if repliesToNothing(c, r) {
		return *badRequest("message to be replied not found")
	}
	if refused := s.flood.admit(c); refused != nil {
		return *refused
	}
	m := c.store(r.Params["message_thread_id"], botUser())
	m.byBot, m.content, m.file = true, text, r.File
	m.setButtons(buttons)
	m.previews = text.links && previewsOn(r)
	return success(c.echo(m))
}

func (s *Server) edit(r *Request, withText bool) reply {
	if s.faults.unavailable {
		return unavailable()
	}
	c, refused := s.destination(r)
	if refused != nil {
		return *refused
	}
	m := c.find(r.Params["message_id"])
	switch {
	case m == nil || m.deleted:
		return *badRequest("message to edit not found")
	case !m.byBot:
		return *badRequest("message can't be edited")
	case withText && m.file != nil:
		return *badRequest("there is no text in the message to edit")
	}
	text := m.content
	if withText {
		if text, refused = messageText(r); refused != nil {
			return *refused
		}
	}
	// An edit without a keyboard removes the one that was there.
	buttons, refused := parseKeyboard(r.Params["reply_markup"])
	if refused != nil {
		return *refused
	}
	if text.text == m.content.text && slices.Equal(text.marks, m.content.marks) && slices.Equal(buttons, m.buttons) {
		return *badRequest("message is not modified: specified new message content and reply markup are exactly the same as a current content and reply markup of the message")
	}
	if refused := s.flood.admit(c); refused != nil {
		return *refused
	}
	m.content = text
	m.setButtons(buttons)
	m.previews = m.previews || (withText && text.links && previewsOn(r))
	return success(c.echo(m))
}

func messageText(r *Request) (content, *reply) {
	text, refused := parseContent(r.Params["text"], r.Params["parse_mode"], r.Params["entities"])
	switch {
	case refused != nil:
		return text, refused
	case strings.TrimSpace(text.text) == "":
		return text, badRequest("message text is empty")
	case utf16Len(text.text) > 4096: // the stricter of the two ways that Telegram may count
		return text, badRequest("message is too long")
	}
	return text, nil
}

func parseKeyboard(markup string) ([]button, *reply) {
	if markup == "" {
		return nil, nil
	}
	var keyboard struct {
		Rows [][]button `json:"inline_keyboard"`
	}
	if err := json.Unmarshal([]byte(markup), &keyboard); err != nil {
		return nil, badRequest("can't parse reply keyboard markup JSON object")
	}
	if keyboard.Rows == nil {
		return nil, badRequest(`field "inline_keyboard" must be of type Array`)
	}
	buttons := slices.Concat(keyboard.Rows...)
	for _, b := range buttons {
		switch {
		case b.Text == "" || b.Data == "":
			return nil, badRequest("can't parse inline keyboard button: Text buttons are unallowed in the inline keyboard")
		case len(b.Data) > 64:
			return nil, badRequest("BUTTON_DATA_INVALID")
		case !slices.Contains([]string{"", "success", "danger", "primary"}, b.Style):
			return nil, badRequest("can't parse inline keyboard button: Invalid button style specified")
		}
	}
	return buttons, nil
}

func previewsOn(r *Request) bool {
	var options struct {
		Disabled bool `json:"is_disabled"`
	}
	return json.Unmarshal([]byte(r.Params["link_preview_options"]), &options) != nil || !options.Disabled
}

func repliesToNothing(c *chat, r *Request) bool {
	var to struct {
		ID       int  `json:"message_id"`
		Optional bool `json:"allow_sending_without_reply"`
	}
	if json.Unmarshal([]byte(r.Params["reply_parameters"]), &to) != nil || to.Optional {
		return false
	}
	m := c.find(strconv.Itoa(to.ID))
	return m == nil || m.deleted
}
