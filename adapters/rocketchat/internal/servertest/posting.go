package servertest

import (
	"encoding/json"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf16"
)

// missingResult is how the route trips over a message that was not inserted.
const missingResult = "Cannot read properties of undefined (reading 'starred')"

const maxUpload = 10 << 20

// postingRefusal says why the bot may not post in the room.
func (s *Server) postingRefusal(r *room, thread string) (refusal answer, bad bool) {
	switch {
	case s.faults.restricted:
		return plainError("restricted-workspace"), true
	case r == nil:
		return plainError("error-invalid-room"), true
	case !r.admits(s.UserID), r.Encrypted && !s.config.allowUnencrypted, thread != "" && s.config.noThreads:
		return plainError("error-not-allowed"), true
	case r.Archived:
		return plainError("room_is_archived"), true
	case r.Blocked:
		return plainError("room_is_blocked"), true
	case r.ReadOnly:
		return plainError("You can't send messages because the room is readonly."), true
	case r.Muted:
		return plainError("You_have_been_muted"), true
	}
	return answer{}, false
}

// textRefusal returns the error code for a text that the bot may not post, or "".
func (s *Server) textRefusal(text string) string {
	switch {
	case len(utf16.Encode([]rune(text))) > s.config.maxSize:
		return "error-message-size-exceeded"
	case mentionsEverybody(text):
		return "error-action-not-allowed"
	}
	return ""
}

func (s *Server) sendMessage(c call) answer {
	var body struct {
		Message struct {
			ID             string `json:"_id"`
			Rid, Msg, Tmid string
			Tshow          bool
			Attachments    []any
		}
		PreviewUrls []string
	}
	if refusal, bad := c.decode(&body); bad {
		return refusal
	}
	in := body.Message
	if in.Rid == "" || (in.Tshow && in.Tmid == "") {
		return codedError("invalid-params", "must have required property")
	}
	r := s.roomByID(in.Rid)
	if root := s.byID[in.Tmid]; root != nil {
		r = root.room
	}
	if refusal, bad := s.postingRefusal(r, in.Tmid); bad {
		return refusal
	}
	if code := s.textRefusal(in.Msg); code != "" {
		return codedError(code, "Not allowed")
	}
	if s.byID[in.ID] != nil {
		return plainError(missingResult)
	}
	m := &message{id: in.ID, room: r, thread: in.Tmid, sender: s.users[s.UserID], attachments: in.Attachments}
	s.setText(m, in.Msg, body.PreviewUrls == nil || len(body.PreviewUrls) > 0)
	return ok(object{"message": s.messageJSON(s.insert(m, 0), restDate)})
}

// editRefusal returns the error code for an edit that the bot may not make, or "".
func (s *Server) editRefusal(m *message, text string) string {
	switch {
	case s.faults.restricted:
		return "restricted-workspace"
	case s.config.noEdits || m.sender.id != s.UserID:
		return "error-action-not-allowed"
	case !m.room.admits(s.UserID):
		return "error-not-allowed"
	}
	return s.textRefusal(text)
}

func (s *Server) edit(m *message, by *user, text string, previews bool) {
	s.setText(m, text, previews)
	m.editor, m.edited = by, s.now()
	s.touch(m)
}

func (s *Server) chatUpdate(c call) answer {
	var body struct {
		RoomID, MsgID, Text string
		PreviewUrls         []string
	}
	if refusal, bad := c.decode(&body); bad {
		return refusal
	}
	m := s.byID[body.MsgID]
	switch {
	case m == nil:
		return plainError("No message found with that id.")
	case m.room.id != body.RoomID:
		return plainError("The room id provided does not match where the message is from.")
	}
	if code := s.editRefusal(m, body.Text); code != "" {
		return codedError(code, "Not allowed")
	}
	s.edit(m, m.sender, body.Text, body.PreviewUrls == nil || len(body.PreviewUrls) > 0)
	return ok(object{"message": s.messageJSON(m, restDate)})
}

func (s *Server) chatDelete(c call) answer {
	var body struct{ RoomID, MsgID string }
	if refusal, bad := c.decode(&body); bad {
		return refusal
	}
	m := s.byID[body.MsgID]
	switch {
	case m == nil:
		return plainError("No message found with that id.")
	case m.room.id != body.RoomID:
		return plainError("The room id provided does not match where the message is from.")
	case s.config.noDeletes || m.sender.id != s.UserID || !m.room.admits(s.UserID):
		return codedError("error-action-not-allowed", "Not allowed")
	}
	s.remove(m)
	return ok(object{"_id": m.id})
}

func (s *Server) remove(gone *message) {
	if gone.replies > 0 {
		gone.system, gone.text, gone.attachments = "rm", "", nil
		return
	}
	delete(s.byID, gone.id)
	s.messages = slices.DeleteFunc(s.messages, func(m *message) bool { return m == gone })
}

func (s *Server) chatReact(c call) answer {
	var body struct {
		MessageID, Emoji string
		ShouldReact      *bool
	}
	if refusal, bad := c.decode(&body); bad {
		return refusal
	}
	m := s.byID[body.MessageID]
	switch {
	case m == nil:
		return codedError("error-message-not-found", "The id does not match any existing message.")
	case body.Emoji == "":
		return codedError("error-emoji-param-not-provided", "The emoji is missing.")
	case !m.room.admits(s.UserID):
		return codedError("not-authorized", "Not Authorized")
	case m.room.Muted:
		return codedError("error-not-allowed", "You have been muted")
	case m.room.ReadOnly:
		return plainError("You can't send messages because the room is readonly.")
	}
	emoji := ":" + strings.Trim(body.Emoji, ":") + ":"
	on := !slices.Contains(m.reactions[emoji], BotName)
	if body.ShouldReact != nil {
		on = *body.ShouldReact
	}
	s.react(m, s.users[s.UserID], emoji, on)
	return ok(object{})
}

func (s *Server) react(m *message, by *user, emoji string, on bool) {
	if m.reactions == nil {
		m.reactions = map[string][]string{}
	}
	names := slices.DeleteFunc(m.reactions[emoji], func(name string) bool { return name == by.name })
	if on {
		names = append(names, by.name)
	}
	if m.reactions[emoji] = names; len(names) == 0 {
		delete(m.reactions, emoji)
	}
	s.touch(m)
}

func (s *Server) methodCall(c call) answer {
	var body struct{ Message string }
	if refusal, bad := c.decode(&body); bad {
		return refusal
	}
	var f clientFrame
	if json.Unmarshal([]byte(body.Message), &f) != nil || !slices.Equal(c.args, []string{f.Method}) {
		return codedError("invalid-params", "The message is not a call of this method")
	}
	result := s.runMethod(f)
	text, _ := json.Marshal(result)
	if result["error"] != nil && s.config.newMethodErrors {
		return answer{status: http.StatusBadRequest, body: object{"success": false, "message": string(text)}}
	}
	return ok(object{"message": string(text)})
}

// runMethod returns the result frame for a call by the bot.
func (s *Server) runMethod(f clientFrame) object {
	result := object{"msg": "result", "id": f.ID}
	if f.Method != "updateMessage" || s.config.noUpdateMessage {
		result["error"] = object{"error": 404, "reason": "Method '" + f.Method + "' not found"}
	} else if reset, over := s.overLimit("method "+f.Method, 10, 10*time.Second); over && !s.config.noMethodLimit {
		result["error"] = object{"error": "too-many-requests", "details": object{"timeToReset": reset.Sub(s.now()).Milliseconds()}}
	} else if code := s.updateMessage(f); code != "" {
		result["error"] = object{"error": code, "reason": "Not allowed", "errorType": "Meteor.Error"}
	}
	return result
}

func (s *Server) updateMessage(f clientFrame) (errorCode string) {
	var (
		fields   object
		previews []string
	)
	f.param(0, &fields)
	f.param(1, &previews)
	id, _ := fields["_id"].(string)
	text, _ := fields["msg"].(string)
	m := s.byID[id]
	if m == nil || (text == m.text && previews == nil) {
		return ""
	}
	for key := range fields {
		if !slices.Contains([]string{"_id", "rid", "msg", "attachments", "alias", "avatar", "emoji", "tshow"}, key) {
			return "error-invalid-update-key"
		}
	}
	if fields["rid"] != m.room.id {
		return "error-invalid-room"
	}
	if code := s.editRefusal(m, text); code != "" {
		return code
	}
	if len(m.attachments) > 0 {
		if first, _ := m.attachments[0].(object); first["description"] != nil {
			first["description"] = text
			s.edit(m, m.sender, m.text, false)
			return ""
		}
	}
	if attachments, given := fields["attachments"].([]any); given {
		m.formerButtons = append(m.formerButtons, buttonsIn(m.attachments)...)
		m.attachments = attachments
	}
	s.edit(m, m.sender, text, previews == nil || len(previews) > 0)
	return ""
}

func (s *Server) media(c call) answer {
	r := s.roomByID(strings.Join(c.args, "/"))
	if r == nil || !r.admits(s.UserID) {
		return answer{status: http.StatusForbidden, body: object{"success": false, "error": "unauthorized"}}
	}
	_, params, _ := mime.ParseMediaType(c.Header.Get("Content-Type"))
	part, err := multipart.NewReader(strings.NewReader(c.Body), params["boundary"]).NextPart()
	if err != nil || part.FormName() != "file" {
		return codedError("invalid-field", "Invalid field")
	}
	data, _ := io.ReadAll(part)
	if len(data) > maxUpload {
		return codedError("error-file-too-large", "File is too large")
	}
	f := &file{id: newID(), room: r.id, name: part.FileName(), kind: part.Header.Get("Content-Type"), data: data}
	s.files[f.id] = f
	return ok(object{"file": object{"_id": f.id, "url": f.link()}})
}

func (f *file) link() string { return "/file-upload/" + f.id + "/" + url.PathEscape(f.name) }

func (f *file) attachments(caption string) []any {
	a := object{"type": "file", "title": f.name, "title_link": f.link()}
	if caption != "" {
		a["description"] = caption
	}
	return []any{a}
}

func (s *Server) mediaConfirm(c call) answer {
	var body struct{ Msg, Description, Tmid string }
	if refusal, bad := c.decode(&body); bad {
		return refusal
	}
	if len(c.args) != 2 || s.files[c.args[1]] == nil || s.files[c.args[1]].room != c.args[0] {
		return codedError("invalid-file", "Invalid file")
	}
	r, f := s.roomByID(c.args[0]), s.files[c.args[1]]
	if refusal, bad := s.postingRefusal(r, body.Tmid); bad {
		return refusal
	}
	m := &message{room: r, thread: body.Tmid, sender: s.users[s.UserID], file: f, attachments: f.attachments(body.Description)}
	s.setText(m, body.Msg, true)
	return ok(object{"message": s.messageJSON(s.insert(m, 0), restDate)})
}

func (s *Server) download(path string, authorized bool) answer {
	id, _, _ := strings.Cut(path, "/")
	switch f := s.files[id]; {
	case f == nil:
		return page(http.StatusNotFound)
	case !authorized:
		return page(http.StatusForbidden)
	case s.config.storage != "":
		return answer{status: http.StatusFound, body: []byte{}, header: map[string]string{"Location": s.config.storage + "/" + id}}
	default:
		return answer{status: http.StatusOK, body: f.data, header: map[string]string{"Content-Type": f.kind}}
	}
}
