package servertest_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/telegram/internal/servertest"
)

type answer struct {
	Description string
	Result      json.RawMessage
}

// call takes the parameters as names and values in turn.
func call(t *testing.T, srv *servertest.Server, method string, params ...string) answer {
	t.Helper()
	form := url.Values{}
	for i := 0; i < len(params); i += 2 {
		form.Set(params[i], params[i+1])
	}
	resp, err := http.PostForm(srv.URL+"/bot"+srv.Token+"/"+method, form)
	require.NoError(t, err)
	defer resp.Body.Close()
	var a answer
	require.NoError(t, json.NewDecoder(resp.Body).Decode(&a))
	return a
}

func poll(t *testing.T, srv *servertest.Server, params ...string) []int64 {
	t.Helper()
	var updates []struct {
		ID int64 `json:"update_id"`
	}
	require.NoError(t, json.Unmarshal(call(t, srv, "getUpdates", params...).Result, &updates))
	var ids []int64
	for _, u := range updates {
		ids = append(ids, u.ID)
	}
	return ids
}

func keyboard(data, style string) string {
	return fmt.Sprintf(`{"inline_keyboard":[[{"text":"Go","callback_data":%q,"style":%q}]]}`, data, style)
}

func TestBadSendsAreRefused(t *testing.T) {
	srv := servertest.NewServer(t)
	for description, params := range map[string][]string{
		`Unsupported start tag "br" at byte offset 1`:       {"text", "a<br>"},
		"Unclosed start tag":                                {"text", "<b"},
		"Unmatched end tag":                                 {"text", "<b>x</i>"},
		`Can't find end tag corresponding to start tag "b"`: {"text", "<b>x"},
		"message text is empty":                             {"text", "<b> </b>"},
		"message thread not found":                          {"chat_id", srv.Room().Chat, "message_thread_id", "1"},
		"message to be replied not found":                   {"reply_parameters", `{"message_id":99}`},
		"BUTTON_DATA_INVALID":                               {"reply_markup", keyboard(strings.Repeat("é", 33), "")},
		"button style":                                      {"reply_markup", keyboard("x", "pink")},
		"must be of type Array":                             {"reply_markup", `{"inline_keyboard":null}`},
	} {
		params = append([]string{"chat_id", "1001", "text", "x", "parse_mode", "HTML"}, params...)
		assert.Contains(t, call(t, srv, "sendMessage", params...).Description, description)
	}
	assert.Empty(t, srv.Messages("1001"))
}

func TestPingsPreviewsAndCommandsAreNoticed(t *testing.T) {
	srv := servertest.NewServer(t)
	for _, text := range []string{
		"<b>@</b>alice /stop https://example.com",
		"<code>@alice /stop https://example.com</code>",
		strings.Repeat("<code>@alice</code> ", 101),
	} {
		call(t, srv, "sendMessage", "chat_id", "1001", "parse_mode", "HTML", "text", text)
	}
	m := srv.Messages("1001")
	assert.True(t, m[0].Pings && m[0].Previews)
	assert.Equal(t, []string{"/stop"}, m[0].Commands)
	assert.False(t, m[1].Pings || m[1].Previews)
	assert.Empty(t, m[1].Commands)
	assert.True(t, m[2].Pings)
}

func TestAnEditWithoutAKeyboardRemovesIt(t *testing.T) {
	srv := servertest.NewServer(t)
	call(t, srv, "sendMessage", "chat_id", "1001", "text", "x", "reply_markup", keyboard("go", ""))
	before := srv.Messages("1001")[0]
	edit := []string{"chat_id", "1001", "message_id", before.Ref.ID, "text", "x"}
	assert.Empty(t, call(t, srv, "editMessageText", edit...).Description)
	assert.Empty(t, srv.Messages("1001")[0].Buttons)
	assert.Contains(t, call(t, srv, "editMessageText", edit...).Description, "message is not modified")

	srv.Press(before.Post, "Go")
	assert.Contains(t, string(call(t, srv, "getUpdates").Result), `"data":"go"`)
}

func TestUpdatesStayUntilConfirmedOrExpired(t *testing.T) {
	srv := servertest.NewServer(t)
	me := srv.Person()
	me.Say(me.Place(), "one")
	me.PressData(me.Say(me.Place(), "two"), "x")
	assert.Equal(t, []int64{100, 101, 102}, poll(t, srv))
	assert.Equal(t, []int64{100, 101, 102}, poll(t, srv, "offset", "5000"), "a stale offset is ignored")
	assert.Equal(t, []int64{101, 102}, poll(t, srv, "offset", "101"))
	srv.Elapse(151 * time.Second)
	assert.Equal(t, []int64{101}, poll(t, srv))
	srv.Elapse(24 * time.Hour)
	assert.Empty(t, poll(t, srv))
}

func TestAllowedUpdatesIsRemembered(t *testing.T) {
	srv := servertest.NewServer(t)
	poll(t, srv, "allowed_updates", `["callback_query"]`)
	poll(t, srv)
	srv.Say(srv.Room(), "unseen")
	assert.Empty(t, poll(t, srv))
}

func TestAFloodIsRefused(t *testing.T) {
	srv := servertest.NewServer(t)
	send := func() string { return call(t, srv, "sendMessage", "chat_id", "1001", "text", "x").Description }
	var refusal string
	for i := 0; i < 100 && refusal == ""; i++ {
		refusal = send()
	}
	assert.Contains(t, refusal, "Too Many Requests: retry after")
	assert.GreaterOrEqual(t, len(srv.Messages("1001")), 4)
	srv.SetFloodLimits(false)
	assert.Empty(t, send())
}

func TestAClientMayVanish(t *testing.T) {
	srv := servertest.NewServer(t)
	conn, err := net.Dial("tcp", strings.TrimPrefix(srv.URL, "http://"))
	require.NoError(t, err)
	fmt.Fprintf(conn, "POST /bot%s/sendMessage?chat_id=1001&text=x HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\nhalf", srv.Token)
	conn.Close()

	ctx, kill := context.WithCancel(t.Context())
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, srv.URL+"/bot"+srv.Token+"/getUpdates?timeout=50", nil)
	require.NoError(t, err)
	go func() {
		if resp, err := http.DefaultClient.Do(req); err == nil {
			resp.Body.Close()
		}
	}()
	require.Eventually(t, srv.Polling, 10*time.Second, time.Millisecond)
	kill()
	require.Eventually(t, func() bool { return !srv.Polling() }, 10*time.Second, time.Millisecond)

	srv.Say(srv.Room(), "still here")
	assert.Equal(t, []int64{100}, poll(t, srv))
	assert.Empty(t, srv.Messages("1001"))
}

// A child process holds a copy of the old listener from its fork to its exec.
func TestComingUpWaitsOutAnotherHolderOfThePort(t *testing.T) {
	srv := servertest.NewServer(t)
	srv.SetDown(true)
	child, err := net.Listen("tcp4", strings.TrimPrefix(srv.URL, "http://"))
	require.NoError(t, err)
	go child.Close()
	srv.SetDown(false)
	assert.Empty(t, call(t, srv, "getMe").Description)
}
