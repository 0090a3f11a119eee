package telegram

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"countersign/channel"
)

// Trouble with one chat. The core adds which chat it is.
var (
	botBlocked = channel.Problem{
		Code:   "telegram-bot-blocked",
		Cause:  "The person has blocked the bot in Telegram.",
		Remedy: "Ask them to open the chat with the bot and unblock or restart it.",
	}
	notStarted = channel.Problem{
		Code:   "telegram-not-started",
		Cause:  "The person has never started the bot, and Telegram lets no bot write first.",
		Remedy: "Ask them to open the bot in Telegram and send /start. If they have, check their account id.",
	}
	accountDeleted = channel.Problem{
		Code:   "telegram-account-deleted",
		Cause:  "The person's Telegram account was deleted.",
		Remedy: "Give the person their new account id in the configuration, or remove the old one.",
	}
	botKicked = channel.Problem{
		Code:   "telegram-bot-kicked",
		Cause:  "The bot was kicked from the group, or is not a member of it.",
		Remedy: "Add the bot to the group again.",
	}
	chatMissing = channel.Problem{
		Code:   "telegram-chat-missing",
		Cause:  "Telegram cannot find the chat: its id is wrong, it was deleted, or the bot was never in it.",
		Remedy: "Check the chat's id, with its minus sign, and add the bot to the chat.",
	}
	topicMissing = channel.Problem{
		Code:   "telegram-topic-missing",
		Cause:  "The topic does not exist or is closed.",
		Remedy: "Reopen the topic, or correct its number in the address.",
	}
	noRights = channel.Problem{
		Code:   "telegram-no-rights",
		Cause:  "The bot lacks the rights to post in the chat.",
		Remedy: "Ask an administrator of the chat to let the bot send messages and files.",
	}
	chatMoved = channel.Problem{
		Code:   "telegram-chat-moved",
		Cause:  "The group became a supergroup and has a new id.",
		Remedy: "Messages follow it. Put the new id in the configuration when convenient.",
	}
	fileTooBig = channel.Problem{
		Code:   "telegram-file-too-big",
		Cause:  "The file is too big: Telegram lets a bot fetch 20 MB and send 50 MB.",
		Remedy: "Use a smaller file, or split it.",
	}
)

// Trouble with receiving.
var (
	pollConflict = channel.Problem{
		Code:   "telegram-poll-conflict",
		Cause:  "Another program is polling this bot's updates (409 Conflict), so messages and button presses may be lost.",
		Remedy: "Stop the other program, or give Countersign a bot of its own.",
	}
	webhookSet = channel.Problem{
		Code:   "telegram-webhook",
		Cause:  "A webhook is set for this bot (409 Conflict), so Telegram sends its messages and button presses elsewhere.",
		Remedy: "Remove the webhook with the Bot API's deleteWebhook if nothing needs it, or give Countersign a bot of its own.",
	}
	pollStalled = channel.Problem{
		Code:   "telegram-poll-stalled",
		Cause:  "The poll for updates stalled: Telegram did not answer in time, so messages and button presses are not arriving.",
		Remedy: "If this lasts, look for a proxy or firewall that drops quiet connections, and lower poll_timeout.",
	}
)

// maxDetail is how much of someone else's error text a cause quotes, in UTF-16 units.
const maxDetail = 200

func failure(f channel.Failure, p channel.Problem) *channel.Error {
	return &channel.Error{Failure: f, Problem: p}
}

// An explainer turns the client's errors into words for an operator. What it returns
// wraps nothing, so the token cannot be reached through it.
type explainer struct {
	channelName string
	token       string
}

// request explains an error from any call.
func (x explainer) request(err error) *channel.Error {
	if answer, ok := errors.AsType[*answerError](err); ok {
		return x.answer(answer)
	}
	wire, ok := errors.AsType[*wireError](err)
	switch {
	case !ok:
		return x.unreadable(err)
	case wire.written:
		return failure(channel.Cut, channel.Problem{
			Code:   "telegram-connection-cut",
			Cause:  fmt.Sprintf("The connection to Telegram ended before an answer came (%s).", x.detail(wire)),
			Remedy: "If this keeps happening, check the network and any proxy on the way to Telegram.",
		})
	default:
		return failure(channel.NotSent, channel.Problem{
			Code:   "telegram-unreachable",
			Cause:  fmt.Sprintf("Telegram is unreachable (%s).", x.detail(wire)),
			Remedy: fmt.Sprintf("Check this machine's network and %s. Countersign keeps trying.", x.setting("api_url")),
		})
	}
}

// in explains an error from a call about one place.
func (x explainer) in(at channel.Place, err error) *channel.Error {
	if at.Direct && says(err, "chat not found", "peer_id_invalid") {
		return failure(channel.ChatClosed, notStarted)
	}
	return x.request(err)
}

func (x explainer) answer(e *answerError) *channel.Error {
	switch {
	case e.status >= http.StatusInternalServerError:
		return failure(channel.ServerError, channel.Problem{
			Code:   "telegram-server-error",
			Cause:  fmt.Sprintf("Telegram's server is failing (%s).", x.detail(e)),
			Remedy: "Wait; Countersign keeps trying. If you run your own Bot API server or proxy, read its log.",
		})
	case e.status < http.StatusMultipleChoices, e.status == http.StatusRequestTimeout:
		return x.unreadable(e)
	case e.status == http.StatusTooManyRequests:
		wait := max(e.retryAfter, time.Second)
		return &channel.Error{Failure: channel.NotSent, RetryAfter: wait, Problem: channel.Problem{
			Code:   "telegram-rate-limited",
			Cause:  fmt.Sprintf("Telegram's rate limit was reached (429), and it asked for a wait of %s.", wait),
			Remedy: fmt.Sprintf("Wait. If it happens often, keep %s on and let no other program use the bot.", x.setting("flood_pacing")),
		}}
	case e.status == http.StatusUnauthorized:
		return failure(channel.ChannelClosed, channel.Problem{
			Code:   "telegram-token-revoked",
			Cause:  "Telegram refuses the bot token (401 Unauthorized): it was revoked or is wrong.",
			Remedy: fmt.Sprintf("Get the current token from @BotFather and put it where %s points. Only an env: token needs a restart.", x.setting("token")),
		})
	case e.status == http.StatusRequestEntityTooLarge, says(e, "file is too big"):
		return failure(channel.Refused, fileTooBig)
	case says(e, "method not found"):
		return x.refused(e)
	case e.status == http.StatusConflict && says(e, "webhook"):
		return failure(channel.ChannelClosed, webhookSet)
	case e.status == http.StatusConflict:
		// Sends still work, and the other poller may be gone in a moment.
		return failure(channel.NotSent, pollConflict)
	case e.status == http.StatusNotFound, e.description == "":
		return failure(channel.ChannelClosed, channel.Problem{
			Code:   "telegram-wrong-address",
			Cause:  fmt.Sprintf("The server does not answer as Telegram's Bot API does (%s).", x.detail(e)),
			Remedy: fmt.Sprintf("Check %s, any proxy on the way, and that %s is a whole token.", x.setting("api_url"), x.setting("token")),
		})
	default:
		return x.chatAnswer(e)
	}
}

func (x explainer) chatAnswer(e *answerError) *channel.Error {
	switch {
	case e.movedTo != 0:
		return &channel.Error{Failure: channel.NotSent, Problem: chatMoved, MovedTo: formatID(e.movedTo)}
	case says(e, "blocked by the user"):
		return failure(channel.ChatClosed, botBlocked)
	case says(e, "can't initiate conversation"):
		return failure(channel.ChatClosed, notStarted)
	case says(e, "user is deactivated"):
		return failure(channel.ChatClosed, accountDeleted)
	case says(e, "was kicked", "is not a member"):
		return failure(channel.ChatClosed, botKicked)
	case says(e, "chat not found", "chat was deleted", "peer_id_invalid"):
		return failure(channel.ChatClosed, chatMissing)
	case says(e, "thread not found", "topic_closed", "topic_deleted"):
		// The chat's other topics are still open.
		return failure(channel.Refused, topicMissing)
	case says(e, "rights to send documents", "rights to send photos"):
		return failure(channel.Refused, noRights)
	case says(e, "not enough rights", "no rights", "need administrator rights", "chat_write_forbidden", "chat_restricted"):
		return failure(channel.ChatClosed, noRights)
	case e.status == http.StatusForbidden:
		return failure(channel.ChatClosed, channel.Problem{
			Code:   "telegram-forbidden",
			Cause:  fmt.Sprintf("Telegram forbids the bot to post in the chat (%s).", x.detail(e)),
			Remedy: "Check that the id is a person's or a group's, and that the bot may write there.",
		})
	default:
		return x.refused(e)
	}
}

func (x explainer) refused(err error) *channel.Error {
	return failure(channel.Refused, channel.Problem{
		Code:   "telegram-refused",
		Cause:  fmt.Sprintf("Telegram refused the request (%s).", x.detail(err)),
		Remedy: "Repeating it will not help; change what Telegram's answer names.",
	})
}

func (x explainer) unreadable(err error) *channel.Error {
	return failure(channel.Cut, channel.Problem{
		Code:   "telegram-unreadable-answer",
		Cause:  fmt.Sprintf("Telegram's answer could not be read (%s).", x.detail(err)),
		Remedy: fmt.Sprintf("If this keeps happening, check %s and any proxy on the way.", x.setting("api_url")),
	})
}

func (x explainer) setting(key string) string { return "channels." + x.channelName + "." + key }

// detail quotes an error on one short line, without the token. The token's second half
// is looked for alone too, as a server may echo the colon in any encoding.
func (x explainer) detail(err error) string {
	text := err.Error()
	_, secret, _ := strings.Cut(x.token, ":")
	for _, form := range []string{x.token, url.QueryEscape(x.token), secret} {
		if form != "" {
			text = strings.ReplaceAll(text, form, "[token]")
		}
	}
	return shorten(strings.Join(strings.Fields(text), " "), maxDetail)
}
