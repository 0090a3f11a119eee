package telegram

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/telegram/internal/servertest"
	"countersign/channel"
	"countersign/channel/channeltest"
)

func TestACardIsPostedAndRewritten(t *testing.T) {
	srv, a := start(t)
	ref := mustSend(t, a, card(direct))
	assert.JSONEq(t, `{"inline_keyboard":[[
		{"text":"Approve","callback_data":"approve K7Q2","style":"success"},
		{"text":"Reject","callback_data":"reject K7Q2","style":"danger"}]]}`,
		srv.Requests("sendMessage")[0].Params["reply_markup"])

	verdict := channel.Message{To: direct, Text: channel.Plain("Approved: https://example.com")}
	for range 2 {
		require.NoError(t, a.Edit(t.Context(), ref, verdict))
	}
	assert.Equal(t, []channeltest.Post{{Ref: ref, Text: "Approved: https://example.com"}}, srv.Posts(direct))

	srv.Delete(ref)
	requireFailure(t, srv, a.Edit(t.Context(), ref, verdict), channel.Refused, "telegram-refused")
}

func TestTopics(t *testing.T) {
	srv, a := start(t)
	for _, thread := range []string{"", "1", "7"} {
		mustSend(t, a, hello(channel.Place{Chat: srv.Room().Chat, Thread: thread}))
	}
	assert.Len(t, srv.Posts(srv.Room()), 2)
	assert.Len(t, srv.Posts(srv.Thread()), 1)
	for _, thread := range []string{"8", "0", "x"} {
		_, err := a.Send(t.Context(), hello(channel.Place{Chat: srv.Room().Chat, Thread: thread}))
		requireFailure(t, srv, err, channel.Refused, "telegram-topic-missing")
	}
}

func TestClosedChatsAreToldApartBySendAndReach(t *testing.T) {
	srv, a := start(t)
	person := func(id string, standing servertest.Standing) channel.Place {
		at := srv.AddUser(id, true).Place()
		srv.SetStanding(id, standing)
		return at
	}
	group := func(id string, standing servertest.Standing) channel.Place {
		at := srv.AddGroup(id)
		srv.SetStanding(id, standing)
		return at
	}
	onlyInGroup := srv.AddUser("2", false)
	onlyInGroup.Say(srv.Room(), "hi")
	for at, code := range map[channel.Place]string{
		srv.AddUser("1", false).Place(): "telegram-not-started",
		onlyInGroup.Place():             "telegram-not-started",
		person("3", servertest.Blocked): "telegram-bot-blocked",
		person("4", servertest.Deleted): "telegram-account-deleted",
		group("-1", servertest.Kicked):  "telegram-bot-kicked",
		group("-2", servertest.Left):    "telegram-bot-kicked",
		group("-3", servertest.Muted):   "telegram-no-rights",
		group("-4", servertest.Deleted): "telegram-chat-missing",
		{Chat: "-5"}:                    "telegram-chat-missing",
	} {
		_, err := a.Send(t.Context(), hello(at))
		requireFailure(t, srv, err, channel.ChatClosed, code)
		requireFailure(t, srv, a.Reach(t.Context(), at), channel.ChatClosed, code)
	}
	for _, at := range []channel.Place{direct, srv.Room(), srv.Thread()} {
		assert.NoError(t, a.Reach(t.Context(), at))
		assert.Empty(t, srv.Posts(at))
	}
}

func TestMigrationMovesSendsButNotEdits(t *testing.T) {
	srv, a := start(t)
	group := srv.AddGroup("-42")
	ref := mustSend(t, a, card(group))
	srv.Migrate(group.Chat, "-1009999999999")

	_, err := a.Send(t.Context(), hello(group))
	assert.Equal(t, "-1009999999999", requireFailure(t, srv, err, channel.NotSent, "telegram-chat-moved").MovedTo)
	requireFailure(t, srv, a.Edit(t.Context(), ref, hello(group)), channel.Refused, "telegram-chat-moved")
}

func TestRateLimitCarriesItsWait(t *testing.T) {
	srv, a := start(t)
	srv.AnswerNext("sendMessage", 429, `{"ok":false,"error_code":429,"description":"Too Many Requests: retry after 30","parameters":{"retry_after":30}}`)
	_, err := a.Send(t.Context(), hello(direct))
	assert.Equal(t, 30*time.Second, requireFailure(t, srv, err, channel.NotSent, "telegram-rate-limited").RetryAfter)

	srv.RateLimit(direct.Chat, time.Hour)
	_, err = a.Send(t.Context(), hello(direct))
	assert.Greater(t, requireFailure(t, srv, err, channel.NotSent, "telegram-rate-limited").RetryAfter, 59*time.Minute)
	mustSend(t, a, hello(srv.Room()))
}

func TestOddAnswers(t *testing.T) {
	srv, a := start(t)
	apiError := func(status int, description string) string {
		return fmt.Sprintf(`{"ok":false,"error_code":%d,"description":%q}`, status, description)
	}
	for _, c := range []struct {
		status  int
		body    string
		failure channel.Failure
		code    string
	}{
		{500, apiError(500, "Internal Server Error: restart"), channel.ServerError, "server-error"},
		{502, "no route to /bot" + srv.Token, channel.ServerError, "server-error"},
		{429, "slow down", channel.NotSent, "rate-limited"},
		{404, apiError(404, "Not Found"), channel.ChannelClosed, "wrong-address"},
		{403, "<html>", channel.ChannelClosed, "wrong-address"},
		{302, "", channel.ChannelClosed, "wrong-address"},
		{413, "<html>", channel.Refused, "file-too-big"},
		{403, apiError(403, "Forbidden: bot can't send messages to bots"), channel.ChatClosed, "forbidden"},
		{400, apiError(400, "Bad Request: TOPIC_CLOSED"), channel.Refused, "topic-missing"},
		{400, apiError(400, srv.Token+"\n"+url.QueryEscape(srv.Token)+strings.Repeat("x", 9000)), channel.Refused, "refused"},
		{200, "echo /bot" + srv.Token, channel.Cut, "unreadable-answer"},
		{200, `{"ok":true,"result":{}}`, channel.Cut, "unreadable-answer"},
		{200, `{"ok":true,"result":"x"}`, channel.Cut, "unreadable-answer"},
		{200, `{"ok":true,"result":{"message_id":1}}` + strings.Repeat(" ", maxAnswerBytes), channel.Cut, "unreadable-answer"},
	} {
		srv.AnswerNext("sendMessage", c.status, c.body)
		_, err := a.Send(t.Context(), hello(direct))
		assert.Less(t, len(requireFailure(t, srv, err, c.failure, "telegram-"+c.code).Cause), 400)
	}
}

func TestACutSendIsNotRepeatedEvenOnAKeptAliveConnection(t *testing.T) {
	for fault, posts := range map[channeltest.Fault]int{channeltest.CutAfterPost: 2, channeltest.CutBeforePost: 1} {
		t.Run(string(fault), func(t *testing.T) {
			srv, a := start(t)
			mustSend(t, a, hello(direct))
			srv.FailNextSend(fault)
			_, err := a.Send(t.Context(), hello(direct))
			requireFailure(t, srv, err, channel.Cut, "telegram-connection-cut")
			assert.Len(t, srv.Posts(direct), posts)
			assert.Len(t, srv.Requests("sendMessage"), 2)
		})
	}
}

func TestARefusedConnectionIsNotSent(t *testing.T) {
	srv, a := start(t)
	for range 20 {
		mustSend(t, a, hello(direct)) // leaves a kept-alive connection for the outage to break
		srv.SetDown(true)
		_, err := a.Send(t.Context(), hello(direct))
		requireFailure(t, srv, err, channel.NotSent, "telegram-unreachable")
		srv.SetDown(false)
	}
	assert.Len(t, srv.Posts(direct), 20)
}

func TestCancelingIsCutOnlyAfterWriting(t *testing.T) {
	srv, a := start(t)
	ctx, cancel := context.WithCancel(t.Context())
	srv.OnSend(func(servertest.Request) channeltest.Fault {
		cancel()
		<-t.Context().Done()
		return ""
	})
	_, err := a.Send(ctx, hello(direct))
	requireFailure(t, srv, err, channel.Cut, "telegram-connection-cut")
	_, err = a.Send(ctx, hello(direct))
	requireFailure(t, srv, err, channel.NotSent, "telegram-unreachable")
}

func TestConcurrentSendsReuseConnections(t *testing.T) {
	const senders = 64
	srv, a := start(t)
	for range 3 {
		var arrived atomic.Int32
		allHere := make(chan struct{})
		srv.OnSend(func(servertest.Request) channeltest.Fault {
			if arrived.Add(1) == senders {
				close(allHere)
			}
			<-allHere
			return ""
		})
		var wg sync.WaitGroup
		for range senders {
			wg.Go(func() {
				_, err := a.Send(t.Context(), hello(direct))
				assert.NoError(t, err)
			})
		}
		wg.Wait()
	}
	assert.Len(t, srv.Posts(direct), 3*senders)
	assert.Equal(t, senders, srv.Connections())
}

func TestUnparsableFormattingGoesAsPlainText(t *testing.T) {
	srv, a := start(t)
	const description = `Bad Request: can't parse entities: Unsupported start tag "x" at byte offset 0`
	m := card(direct)
	m.Text = channel.Text{
		channel.Paragraph(channel.Span{Text: "😀 @alice <b> ", Style: channel.Bold}, channel.Span{Text: "docs", Link: "https://example.com"}),
		channel.Code("sh", "/stop @bob"),
	}
	srv.RefuseNext("sendMessage", http.StatusBadRequest, description)
	ref := mustSend(t, a, m)
	assert.Equal(t, []channeltest.Post{{Ref: ref, Text: m.Text.String(), Buttons: []string{"Approve", "Reject"}}}, srv.Posts(direct))
	assert.Empty(t, srv.Messages(direct.Chat)[0].Commands)
	assert.NotContains(t, srv.Requests("sendMessage")[1].Params, "parse_mode")

	srv.RefuseNext("editMessageText", http.StatusBadRequest, description)
	require.NoError(t, a.Edit(t.Context(), ref, hello(direct)))
	assert.Equal(t, "hello", srv.Posts(direct)[0].Text)
}

func TestASilentMessageDisablesTheNotification(t *testing.T) {
	srv, a := start(t)
	m := card(direct)
	mustSend(t, a, m)
	m.Silent = true
	mustSend(t, a, m)
	sent := srv.Requests("sendMessage")
	assert.Empty(t, sent[0].Params["disable_notification"])
	assert.Equal(t, "true", sent[1].Params["disable_notification"])
}
