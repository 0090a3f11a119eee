package rocketchat

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"countersign/channel"
)

// An errorKind is one way to fail. In its texts, {table} stands for the channel's table in the
// configuration, and {detail} for what the server or the network said.
type errorKind struct {
	failure             channel.Failure
	code, cause, remedy string
}

var (
	tokenRefused = errorKind{channel.ChannelClosed, "token-refused",
		"Rocket.Chat refuses the bot's token: it was revoked or mistyped, it belongs to another user id, or the account was deactivated.",
		"Create a new personal access token as the bot, put it where {table}.token points, and check {table}.user_id. Only an env: token needs a restart."}
	wrongUserID = errorKind{channel.ChannelClosed, "wrong-user-id",
		"The token belongs to the Rocket.Chat user id {detail}, not to the configured one.",
		"Put that id in {table}.user_id, or use the configured account's own token. Only an env: token needs a restart."}
	workspaceReadOnly = errorKind{channel.ChannelClosed, "workspace-read-only",
		"The Rocket.Chat workspace is read-only, which happens when an unlicensed server cannot reach the vendor's cloud.",
		"Have an administrator restore the server's connection to Rocket.Chat Cloud, or apply a license."}
	redirected = errorKind{channel.ChannelClosed, "redirected",
		"The server answers with a redirect to {detail}, which is not followed with the token.",
		"Put the server's final address in {table}.url, and exempt /api and /websocket from any sign-in proxy."}

	unreachable = errorKind{channel.NotSent, "unreachable",
		"Rocket.Chat cannot be reached ({detail}).",
		"Check that the server runs, and that {table}.url is right and can be reached from this machine."}
	notFound = errorKind{channel.NotSent, "api-not-found",
		"The server has no Rocket.Chat API at the configured address ({detail}).",
		"Check {table}.url, including the path of a sub-path install, and that the server is version 6.10 or later."}
	rateLimited = errorKind{channel.NotSent, "rate-limited",
		"Rocket.Chat is limiting the bot's requests.",
		"Give the bot's account the bot role, which is exempt from this limit. Meanwhile messages wait their turn."}
	socketRefused = errorKind{channel.NotSent, "socket-refused",
		"The realtime connection to Rocket.Chat was refused ({detail}).",
		"Check {table}.url, and that any proxy in front of the server passes WebSocket upgrades on /websocket."}
	socketClosed = errorKind{channel.NotSent, "socket-closed",
		"The realtime connection to Rocket.Chat ended ({detail}).",
		"It reconnects by itself. If this goes on, check the server and the timeouts of any proxy in front of it."}
	socketSilent = errorKind{channel.NotSent, "silent-socket",
		"The realtime connection to Rocket.Chat is open, but the server has stopped answering on it.",
		"It reconnects by itself. If this goes on, check the server's load and any proxy or firewall on the way."}
	catchUpFailed = errorKind{channel.NotSent, "catch-up-failed",
		"Rocket.Chat does not hand over missed messages. {detail}",
		"Check the server's log, and that any proxy passes /api/v1/subscriptions.get and /api/v1/chat.syncMessages."}
	roomsStuck = errorKind{channel.NotSent, "rooms-stuck",
		"Rocket.Chat does not hand over what was written in some chats while the bot was away ({detail}). New messages there are handled.",
		"Check the server's log, and that any proxy passes /api/v1/chat.syncMessages. The missed messages follow once that works."}

	cut = errorKind{channel.Cut, "cut",
		"A request went out to Rocket.Chat, but no usable answer came ({detail}).",
		"If this goes on, check the network, {table}.url and any proxy in front of the server."}
	serverError = errorKind{channel.ServerError, "server-error",
		"Rocket.Chat, or a proxy in front of it, is failing ({detail}).",
		"Requests are retried. If this goes on, look at the server's log."}

	roomMissing = errorKind{channel.ChatClosed, "room-missing",
		"The room does not exist.",
		"Correct the room's name or id in the configuration, or create the room and add the bot."}
	userMissing = errorKind{channel.ChatClosed, "user-missing",
		"No active Rocket.Chat account has this user id.",
		"Activate the account or correct the person's id; " + findUserID + "."}
	notMember = errorKind{channel.ChatClosed, "not-a-member",
		"The bot is not a member of the room.", "Add the bot to the room."}
	roomArchived = errorKind{channel.ChatClosed, "room-archived",
		"The room is archived.", "Unarchive the room, or use another."}
	roomReadOnly = errorKind{channel.ChatClosed, "room-read-only",
		"The room is read-only.", "Have the room's owner unmute the bot there or make the room writable."}
	roomEncrypted = errorKind{channel.ChatClosed, "room-encrypted",
		"The chat is end-to-end encrypted, so the bot can read neither messages nor button clicks in it.",
		"Turn encryption off for this chat, or use another."}
	muted = errorKind{channel.ChatClosed, "muted",
		"The bot is muted in the room.", "Have a moderator of the room unmute the bot."}
	blocked = errorKind{channel.ChatClosed, "blocked",
		"The person has blocked the bot.", "Ask them to unblock the bot in their direct chat with it."}
	forbidden = errorKind{channel.ChatClosed, "forbidden",
		"The bot's account lacks a permission that this chat needs ({detail}).",
		"Give the account both the bot and the user role, and add it to the room."}

	tooLong = errorKind{channel.Refused, "message-too-long",
		"The message is longer than the server allows.",
		"Set {table}.max_message_size to the server's Message_MaxAllowedSize."}
	threadRefused = errorKind{channel.Refused, "thread-refused",
		"The server refuses replies in threads.", "Turn on Threads_enabled, or write to the bot outside threads."}
	messageGone = errorKind{channel.Refused, "message-gone",
		"The message to be rewritten has been deleted.", "Nothing needs doing: the new text comes as a message of its own."}
	editRefused = errorKind{channel.Refused, "edit-refused",
		"The server does not let the bot edit its message ({detail}).",
		"Turn on Message_AllowEditing, and give the account the bot role."}
	deleteRefused = errorKind{channel.Refused, "delete-refused",
		"The server does not let the bot delete its message ({detail}).",
		"Turn on Message_AllowDeleting, and give the account the user role."}
	fileRefused = errorKind{channel.Refused, "file-refused",
		"The server refuses the file ({detail}).",
		"Check that the file exists, and the server's File Upload settings for size and type."}
	refused = errorKind{channel.Refused, "refused",
		"Rocket.Chat refuses the request ({detail}).",
		"Look at the server's log, and at any App or proxy that filters messages."}
)

// kindByCode holds the server's error codes that prove that nothing was posted.
var kindByCode = map[string]errorKind{
	"restricted-workspace":          workspaceReadOnly,
	"error-invalid-room":            roomMissing,
	"error-room-not-found":          roomMissing,
	"room_is_archived":              roomArchived,
	"error-room-archived":           roomArchived,
	"room_is_blocked":               blocked,
	"You_have_been_muted":           muted,
	"error-not-allowed":             notMember,
	"not-allowed":                   notMember,
	"error-message-size-exceeded":   tooLong,
	"error-message-editing-blocked": editRefused,
	"error-file-too-large":          fileRefused,
	"error-invalid-file-type":       fileRefused,
	"error-file-upload-disabled":    fileRefused,
	"error-action-not-allowed":      refused,
	"invalid-params":                refused,
	"error-invalid-params":          refused,
	"too-many-requests":             rateLimited,
	"error-too-many-requests":       rateLimited,
}

// A fault is a [channel.Error] together with the facts that it was judged by.
type fault struct {
	public *channel.Error
	kind   errorKind
	detail string
	status int  // of the HTTP answer, if one came
	vague  bool // a 400 without a known code, which does not prove that the request failed
	bare   bool // the answer was {"success":false} and gave no reason
}

func (f *fault) Error() string { return f.public.Error() }
func (f *fault) Unwrap() error { return f.public }

// faultOf returns err's fault, or a blank one.
func faultOf(err error) *fault {
	var f *fault
	if errors.As(err, &f) {
		return f
	}
	return &fault{public: &channel.Error{}}
}

func is(err error, t errorKind) bool { return faultOf(err).kind == t }

func failure(err error) channel.Failure { return faultOf(err).public.Failure }

// closesChannel reports whether err needs a person before anything can work.
func closesChannel(err error) bool { return failure(err) == channel.ChannelClosed }

// transient reports whether err lies with the connection or the server, and not with the request.
func transient(err error) bool {
	f := failure(err)
	return err != nil && f != channel.Refused && f != channel.ChatClosed && !is(err, notFound)
}

// beforePosting marks an error as NotSent, for a step that cannot have posted anything.
func beforePosting(err error) error {
	if f := faultOf(err).public; f.Failure == channel.Cut || f.Failure == channel.ServerError {
		f.Failure = channel.NotSent
	}
	return err
}

// onlyRefused keeps a request that posts nothing from closing a chat. The server's code for a room that is
// out of reach also stands for a feature that is off.
func (c *client) onlyRefused(err error) error {
	if err == nil || transient(err) {
		return err
	}
	return c.fail(refused, faultOf(err).detail)
}

const maxDetail = 300

// fail returns an error of that kind. All text from the server enters errors here, so this is where the
// token is masked.
func (c *client) fail(t errorKind, detail string) *fault {
	detail = strings.Join(strings.Fields(strings.ReplaceAll(detail, c.token, "[secret]")), " ")
	if len(detail) > maxDetail {
		detail = strings.ToValidUTF8(detail[:maxDetail], "") + "…"
	}
	words := strings.NewReplacer("{table}", c.table, "{detail}", detail)
	return &fault{kind: t, detail: detail, public: &channel.Error{
		Failure: t.failure,
		Problem: channel.Problem{Code: "rocketchat-" + t.code, Cause: words.Replace(t.cause), Remedy: words.Replace(t.remedy)},
	}}
}

const (
	maxRefusal    = 64 << 10
	maxRetryAfter = 10 * time.Minute
	// unknownReset is the wait after a rate limit that names none.
	unknownReset = 10 * time.Second
)

// refusal returns the error that an unsuccessful answer stands for.
func (c *client) refusal(resp *http.Response) *fault {
	data, _ := io.ReadAll(io.LimitReader(resp.Body, maxRefusal))
	return c.classify(resp.StatusCode, resp.Header, data)
}

var bracketedCode = regexp.MustCompile(`\[([\w-]+)\]$`)

func (c *client) classify(status int, h http.Header, data []byte) *fault {
	var body struct {
		Success   *bool
		Error     loose[string]
		ErrorType loose[string]
		Message   loose[string]
	}
	_ = json.Unmarshal(data, &body) // a proxy's page has none of these
	said := body.Error.value
	detail := strings.TrimSuffix(fmt.Sprintf("HTTP %d: %s", status, said), ": ")
	t, known := kindByCode[body.ErrorType.value]
	if !known {
		code := said
		if m := bracketedCode.FindStringSubmatch(said); m != nil {
			code = m[1]
		}
		t, known = kindByCode[code]
	}
	methodErr := methodErrorIn(body.Message.value)

	var f *fault
	switch {
	case status == http.StatusUnauthorized:
		f = c.loginRefused()
	case status == http.StatusTooManyRequests || t == rateLimited:
		f = c.fail(rateLimited, "")
		f.public.RetryAfter = c.retryAfter(h)
	case status >= 500:
		f = c.fail(serverError, detail)
	case status/100 == 3:
		target, _, _ := strings.Cut(h.Get("Location"), "?")
		f = c.fail(redirected, target)
	case methodErr != nil:
		f = c.methodFault(methodErr)
	case known:
		f = c.fail(t, detail)
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		f = c.fail(notFound, detail)
	case status == http.StatusRequestTimeout:
		f = c.fail(cut, detail)
	case status == http.StatusForbidden && body.Success != nil:
		f = c.fail(forbidden, detail)
	default:
		f = c.fail(refused, detail)
		f.vague = status == http.StatusBadRequest
		f.bare = f.vague && body.Success != nil && said == "" && body.ErrorType.value == ""
	}
	f.status = status
	return f
}

func (c *client) loginRefused() *fault {
	if owner := c.tokenOwner.Load(); owner != nil {
		return c.fail(wrongUserID, *owner)
	}
	return c.fail(tokenRefused, "")
}

func (c *client) retryAfter(h http.Header) time.Duration {
	if reset, err := strconv.ParseInt(h.Get("X-RateLimit-Reset"), 10, 64); err == nil {
		return boundedWait(reset - int64(c.serverTime(time.Now())))
	}
	if seconds, err := strconv.ParseInt(h.Get("Retry-After"), 10, 32); err == nil { // from a proxy
		return boundedWait(seconds * 1000)
	}
	return unknownReset
}

func boundedWait(ms int64) time.Duration {
	return time.Duration(min(max(ms, 100), maxRetryAfter.Milliseconds())) * time.Millisecond
}

func (c *client) methodFault(e *methodError) *fault {
	t, known := kindByCode[e.Code.value]
	if !known {
		t = refused
	}
	f := c.fail(t, e.Code.value+" "+e.Reason.value)
	if t == rateLimited {
		f.public.RetryAfter = boundedWait(int64(e.Details.value.TimeToReset))
		f.public.Remedy = "Nothing is lost: requests wait their turn. No role is exempt from this limit; " +
			"an administrator can raise it under Settings > Rate Limiter > DDP Rate Limiter."
	}
	return f
}
