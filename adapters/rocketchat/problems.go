package rocketchat

import (
	"errors"
	"strings"

	"countersign/channel"
)

// A trouble is one way to fail. In its words, {table} stands for the channel's table
// in the configuration, and {detail} for what the server or the network said.
type trouble struct {
	failure             channel.Failure
	code, cause, remedy string
}

var (
	tokenRefused = trouble{channel.ChannelClosed, "token-refused",
		"Rocket.Chat refuses the bot's token: it was revoked or mistyped, it belongs to another user id, or the account was deactivated.",
		"Create a new personal access token as the bot, put it where {table}.token points, and check {table}.user_id. Only an env: token needs a restart."}
	wrongUserID = trouble{channel.ChannelClosed, "wrong-user-id",
		"The token belongs to the Rocket.Chat user id {detail}, not to the configured one.",
		"Put that id in {table}.user_id, or use the configured account's own token. Only an env: token needs a restart."}
	workspaceReadOnly = trouble{channel.ChannelClosed, "workspace-read-only",
		"The Rocket.Chat workspace is read-only, which happens when an unlicensed server cannot reach the vendor's cloud.",
		"Have an administrator restore the server's connection to Rocket.Chat Cloud, or apply a license."}
	redirected = trouble{channel.ChannelClosed, "redirected",
		"The server answers with a redirect to {detail}, which is not followed with the token.",
		"Put the server's final address in {table}.url, and exempt /api and /websocket from any sign-in proxy."}

	unreachable = trouble{channel.NotSent, "unreachable",
		"Rocket.Chat cannot be reached ({detail}).",
		"Check that the server runs, and that {table}.url is right and can be reached from this machine."}
	notFound = trouble{channel.NotSent, "api-not-found",
		"The server has no Rocket.Chat API at the configured address ({detail}).",
		"Check {table}.url, including the path of a sub-path install, and that the server is version 6.10 or later."}
	rateLimited = trouble{channel.NotSent, "rate-limited",
		"Rocket.Chat is limiting the bot's requests.",
		"Give the bot's account the bot role, which is exempt. Meanwhile messages wait their turn."}
	socketRefused = trouble{channel.NotSent, "socket-refused",
		"The realtime connection to Rocket.Chat was refused ({detail}).",
		"Check {table}.url, and that any proxy in front of the server passes WebSocket upgrades on /websocket."}
	socketClosed = trouble{channel.NotSent, "socket-closed",
		"The realtime connection to Rocket.Chat ended ({detail}).",
		"It reconnects by itself. If this goes on, check the server and the timeouts of any proxy in front of it."}
	socketSilent = trouble{channel.NotSent, "silent-socket",
		"The realtime connection to Rocket.Chat is open, but the server has stopped answering on it.",
		"It reconnects by itself. If this goes on, check the server's load and any proxy or firewall on the way."}
	catchUpFailed = trouble{channel.NotSent, "catch-up-failed",
		"Rocket.Chat does not hand over missed messages. {detail}",
		"Check the server's log, and that any proxy passes /api/v1/subscriptions.get and /api/v1/chat.syncMessages."}
	roomsStuck = trouble{channel.NotSent, "rooms-stuck",
		"Rocket.Chat does not hand over what was written in some chats while the bot was away ({detail}). New messages there are handled.",
		"Check the server's log, and that any proxy passes /api/v1/chat.syncMessages. The missed messages follow once that works."}

	cut = trouble{channel.Cut, "cut",
		"A request went out to Rocket.Chat, but no usable answer came ({detail}).",
		"If this goes on, check the network, {table}.url and any proxy in front of the server."}
	serverError = trouble{channel.ServerError, "server-error",
		"Rocket.Chat, or a proxy in front of it, is failing ({detail}).",
		"Requests are retried. If this goes on, look at the server's log."}

	roomMissing = trouble{channel.ChatClosed, "room-missing",
		"The room does not exist.",
		"Correct the room's name or id in the configuration, or create the room and add the bot."}
	userMissing = trouble{channel.ChatClosed, "user-missing",
		"No active Rocket.Chat account has this user id.",
		"Activate the account or correct the person's id; " + findUserID + "."}
	notMember = trouble{channel.ChatClosed, "not-a-member",
		"The bot is not a member of the room.", "Add the bot to the room."}
	roomArchived = trouble{channel.ChatClosed, "room-archived",
		"The room is archived.", "Unarchive the room, or use another."}
	roomReadOnly = trouble{channel.ChatClosed, "room-read-only",
		"The room is read-only.", "Have the room's owner unmute the bot there or make the room writable."}
	roomEncrypted = trouble{channel.ChatClosed, "room-encrypted",
		"The chat is end-to-end encrypted, so the bot can read neither messages nor button clicks in it.",
		"Turn encryption off for this chat, or use another."}
	muted = trouble{channel.ChatClosed, "muted",
		"The bot is muted in the room.", "Have a moderator of the room unmute the bot."}
	blocked = trouble{channel.ChatClosed, "blocked",
		"The person has blocked the bot.", "Ask them to unblock the bot in their direct chat with it."}
	forbidden = trouble{channel.ChatClosed, "forbidden",
		"The bot's account lacks a permission that this chat needs ({detail}).",
		"Give the account both the bot and the user role, and add it to the room."}

	tooLong = trouble{channel.Refused, "message-too-long",
		"The message is longer than the server allows.",
		"Set {table}.max_message_size to the server's Message_MaxAllowedSize."}
	threadRefused = trouble{channel.Refused, "thread-refused",
		"The server refuses replies in threads.", "Turn on Threads_enabled, or write to the bot outside threads."}
	messageGone = trouble{channel.Refused, "message-gone",
		"The message to be rewritten has been deleted.", "Nothing needs doing: the new text comes as a message of its own."}
	editRefused = trouble{channel.Refused, "edit-refused",
		"The server does not let the bot edit its message ({detail}).",
		"Turn on Message_AllowEditing, and give the account the bot role."}
	fileRefused = trouble{channel.Refused, "file-refused",
		"The server refuses the file ({detail}).",
		"Check that the file exists, and the server's File Upload settings for size and type."}
	refused = trouble{channel.Refused, "refused",
		"Rocket.Chat refuses the request ({detail}).",
		"Look at the server's log, and at any App or proxy that filters messages."}
)

// troubleByCode holds the server's error codes that prove that nothing was posted.
var troubleByCode = map[string]trouble{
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
	public  *channel.Error
	trouble trouble
	detail  string
	status  int  // of the HTTP answer, if one came
	vague   bool // a 400 without a known code, which does not prove that the request failed
	bare    bool // the answer was {"success":false} and gave no reason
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

func is(err error, t trouble) bool { return faultOf(err).trouble == t }

func failure(err error) channel.Failure { return faultOf(err).public.Failure }

// closesChannel reports whether err needs a person before anything can work.
func closesChannel(err error) bool { return failure(err) == channel.ChannelClosed }

// transient reports whether err says nothing about the request itself.
func transient(err error) bool {
	f := failure(err)
	return err != nil && f != channel.Refused && f != channel.ChatClosed && !is(err, notFound)
}

// beforePosting marks the failure of a step that posts nothing, however it ended.
func beforePosting(err error) error {
	if f := faultOf(err).public; f.Failure == channel.Cut || f.Failure == channel.ServerError {
		f.Failure = channel.NotSent
	}
	return err
}

const maxDetail = 300

// fail words a trouble. All foreign text enters errors here, and loses the token.
func (c *client) fail(t trouble, detail string) *fault {
	detail = strings.Join(strings.Fields(strings.ReplaceAll(detail, c.token, "[secret]")), " ")
	if len(detail) > maxDetail {
		detail = strings.ToValidUTF8(detail[:maxDetail], "") + "…"
	}
	words := strings.NewReplacer("{table}", c.table, "{detail}", detail)
	return &fault{trouble: t, detail: detail, public: &channel.Error{
		Failure: t.failure,
		Problem: channel.Problem{Code: "rocketchat-" + t.code, Cause: words.Replace(t.cause), Remedy: words.Replace(t.remedy)},
	}}
}
