package servertest

import (
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"countersign/channel"
)

const (
	answerDeadline   = 15 * time.Second
	maxDownloadBytes = 20 << 20
)

var commandName = regexp.MustCompile(`^[a-z0-9_]{1,32}$`)

// An Answer is the bot's answer to a button press.
type Answer struct {
	// Press is the id that [User.Press] returned.
	Press string
	Text  string
}

// Answers returns the answers to presses, oldest first.
func (s *Server) Answers() []Answer {
	defer s.lock()()
	return slices.Clone(s.answers)
}

// Typing returns the place of each chat action, oldest first.
func (s *Server) Typing() []channel.Place {
	defer s.lock()()
	return slices.Clone(s.typing)
}

// Menu returns the command menu.
func (s *Server) Menu() []channel.Command {
	defer s.lock()()
	return slices.Clone(s.menu)
}

func (s *Server) call(ctx context.Context, r *Request) reply {
	method := strings.ToLower(r.Method)
	if answer, ok := s.scriptedReply(method); ok {
		return answer
	}
	switch method {
	case "getupdates":
		return s.getUpdates(ctx, r)
	case "sendmessage":
		return s.sendWithFaults(r, s.sendMessage)
	case "sendrichmessage":
		return s.sendWithFaults(r, s.sendRichMessage)
	case "sendphoto":
		return s.sendWithFaults(r, s.sendPhoto)
	case "senddocument":
		return s.sendWithFaults(r, s.sendDocument)
	}
	defer s.lock()()
	switch method {
	case "getme":
		me := botUser()
		me["can_read_all_group_messages"] = true // privacy mode is off
		return success(me)
	case "editmessagetext":
		return s.edit(r, true)
	case "editmessagereplymarkup":
		return s.edit(r, false)
	case "deletemessage":
		return s.deleteMessage(r)
	case "setmessagereaction":
		return s.setMessageReaction(r)
	case "sendmessagedraft":
		return s.sendMessageDraft(r)
	case "answercallbackquery":
		return s.answerCallbackQuery(r)
	case "sendchataction":
		return s.sendChatAction(r)
	case "setmycommands":
		return s.setMyCommands(r)
	case "getchat":
		return s.describeChat(r, (*chat).object)
	case "getchatmember":
		return s.describeChat(r, (*chat).member)
	case "getfile":
		return s.getFile(r)
	case "file":
		return s.download(r)
	case "getwebhookinfo":
		return success(object{"url": s.queue.webhook, "pending_update_count": len(s.queue.pending)})
	case "deletewebhook":
		s.queue.webhook = ""
		return success(true)
	default:
		return *methodNotFound()
	}
}

func methodNotFound() *reply {
	return refusal(http.StatusNotFound, "Not Found: method not found", nil)
}

func botUser() object {
	return object{"id": int64(botID), "is_bot": true, "first_name": "Countersign", "username": BotName}
}

func (s *Server) answerCallbackQuery(r *Request) reply {
	id := r.Params["callback_query_id"]
	if pressed, ok := s.presses[id]; !ok || s.queue.now().Sub(pressed) > answerDeadline {
		return *badRequest("query is too old and response timeout expired or query ID is invalid")
	}
	if utf8.RuneCountInString(r.Params["text"]) > 200 {
		return *badRequest("MESSAGE_TOO_LONG")
	}
	delete(s.presses, id)
	s.answers = append(s.answers, Answer{Press: id, Text: r.Params["text"]})
	return success(true)
}

func (s *Server) sendChatAction(r *Request) reply {
	c, refused := s.destination(r)
	if refused != nil {
		return *refused
	}
	s.typing = append(s.typing, c.place(r.Params["message_thread_id"]))
	return success(true)
}

func (s *Server) setMyCommands(r *Request) reply {
	var commands []struct{ Command, Description string }
	if err := json.Unmarshal([]byte(r.Params["commands"]), &commands); err != nil {
		return *badRequest("can't parse commands JSON object")
	}
	if len(commands) > 100 {
		return *badRequest("BOT_COMMANDS_TOO_MUCH")
	}
	var menu []channel.Command
	for _, c := range commands {
		if !commandName.MatchString(c.Command) {
			return *badRequest("BOT_COMMAND_INVALID")
		}
		if n := utf8.RuneCountInString(c.Description); n < 1 || n > 256 {
			return *badRequest("BOT_COMMAND_DESCRIPTION_INVALID")
		}
		menu = append(menu, channel.Command{Name: c.Command, Description: c.Description})
	}
	s.menu = menu
	return success(true)
}

func (s *Server) describeChat(r *Request, describe func(*chat) object) reply {
	c := s.chats[r.Params["chat_id"]]
	if refused := c.readRefusal(); refused != nil {
		return *refused
	}
	return success(describe(c))
}

func (s *Server) getFile(r *Request) reply {
	id := r.Params["file_id"]
	data, ok := s.files[id]
	switch {
	case !ok:
		return *badRequest("invalid file_id")
	case len(data) > maxDownloadBytes:
		return *badRequest("file is too big")
	}
	return success(object{"file_id": id, "file_unique_id": id, "file_size": len(data), "file_path": "documents/" + id})
}

func (s *Server) download(r *Request) reply {
	data, ok := s.files[strings.TrimPrefix(r.Params["file_path"], "documents/")]
	if !ok {
		return *refusal(http.StatusNotFound, "Not Found", nil)
	}
	return reply{status: http.StatusOK, body: data}
}
