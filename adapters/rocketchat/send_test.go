package rocketchat

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/rocketchat/internal/servertest"
	"countersign/channel"
	"countersign/channel/channeltest"
)

func TestSendReachesEveryKindOfPlace(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		r.AddRoom("unjoined")
		for i, to := range []channel.Place{r.Room(), {Chat: "#ops"}, {Chat: "#unjoined"}, r.Thread(), r.alice, r.alice} {
			m := note(to, fmt.Sprint("note ", i))
			ref := r.send(m)
			posts := r.Posts(to)
			assert.Equal(t, channeltest.Post{Ref: ref, Text: m.Text.String()}, posts[len(posts)-1])
			assert.Equal(t, m.Key, ref.ID)
		}
		assert.Equal(t, 1, r.calls("users.info"))
	})
}

func TestKnownDirectChatNeedsNoLookUp(t *testing.T) {
	r := newRig(t, servertest.WithoutEndpoints("users.info", "dm.create", "im.create"))
	r.Say(r.alice, "hello")
	r.send(note(r.alice, "hi"))
	assert.Len(t, r.Posts(r.alice), 1)
	_, err := r.bot.Send(t.Context(), note(direct(r.AddUser("bob")), "hi"))
	failsWith(t, err, channel.ChatClosed, "forbidden")
}

func TestRecreatedRoomIsFoundByName(t *testing.T) {
	r := newRig(t)
	ops := channel.Place{Chat: "#ops"}
	r.send(note(ops, "one"))
	r.DeleteRoom(ops)
	again := r.AddRoom("ops", r.UserID)
	_, err := r.bot.Send(t.Context(), note(ops, "two"))
	failsWith(t, err, channel.ChatClosed, "room-missing")
	assert.Equal(t, again.Chat, r.send(note(ops, "two")).Chat)
}

func TestSendFaultsAndTheirRetries(t *testing.T) {
	for fault, want := range map[channeltest.Fault]struct {
		failure channel.Failure
		code    string
		posted  bool
	}{
		channeltest.RateLimit:     {channel.NotSent, "rate-limited", false},
		channeltest.Unavailable:   {channel.ServerError, "server-error", false},
		channeltest.CutBeforePost: {channel.Cut, "cut", false},
		channeltest.CutAfterPost:  {channel.Cut, "cut", true},
		servertest.Veto:           {channel.Refused, "refused", false},
		servertest.HookFails:      {posted: true},
	} {
		t.Run(string(fault), func(t *testing.T) {
			r := newRig(t)
			m := note(r.alice, "once")
			r.FailNextSend(fault)
			if _, err := r.bot.Send(t.Context(), m); want.code == "" {
				require.NoError(t, err)
			} else {
				failsWith(t, err, want.failure, want.code)
			}
			found, err := r.bot.Find(t.Context(), m)
			require.NoError(t, err)
			assert.Equal(t, want.posted, found != channel.Ref{})
			ref := r.send(m)
			assert.Equal(t, []channeltest.Post{{Ref: ref, Text: "once"}}, r.Posts(r.alice))
		})
	}
}

func TestVagueRefusalWithoutLookUpIsUnknown(t *testing.T) {
	r := newRig(t, servertest.WithoutEndpoints("chat.getMessage"))
	r.FailNextSend(servertest.HookFails)
	_, err := r.bot.Send(t.Context(), note(r.Room(), "x"))
	failsWith(t, err, channel.Cut, "cut")
}

func TestFindIgnoresAnotherSendersMessage(t *testing.T) {
	r := newRig(t)
	ref, err := r.bot.Find(t.Context(), channel.Message{Key: r.SayAs(r.Account(), r.Room(), "x"), To: r.Room()})
	require.NoError(t, err)
	assert.Zero(t, ref)
}

func TestRateLimitWaitFollowsTheServersClock(t *testing.T) {
	r := newRig(t, servertest.WithoutBotRole(), servertest.WithClockOffset(-time.Hour))
	for range 10 {
		r.send(note(r.Room(), "x"))
	}
	_, err := r.bot.Send(t.Context(), note(r.Room(), "x"))
	assert.InDelta(t, 55, failsWith(t, err, channel.NotSent, "rate-limited").RetryAfter.Seconds(), 7)
}

func TestClosedChatsAreExplained(t *testing.T) {
	for code, state := range map[string]servertest.RoomState{
		"room-archived": {Archived: true}, "room-read-only": {ReadOnly: true}, "room-encrypted": {Encrypted: true},
		"muted": {Muted: true}, "not-a-member": {Private: true},
	} {
		t.Run(code, func(t *testing.T) {
			r := newRig(t)
			require.NoError(t, r.bot.Reach(t.Context(), channel.Place{Chat: "#ops"}))
			r.SetRoomState(r.Room(), state)
			if state.Private {
				r.Leave(r.UserID, r.Room())
			}
			_, err := r.bot.Send(t.Context(), note(r.Room(), "x"))
			failsWith(t, err, channel.ChatClosed, code)
			failsWith(t, r.bot.Reach(t.Context(), r.Room()), channel.ChatClosed, code)
			r.SetRoomState(r.Room(), servertest.RoomState{})
			r.send(note(r.Room(), "x"))
		})
	}
}

func TestOtherRefusals(t *testing.T) {
	r := newRig(t, servertest.WithoutThreads(), servertest.WithMaxMessageSize(600), servertest.WithUnencryptedMessages())
	try := func(to channel.Place, text string) error {
		_, err := r.bot.Send(t.Context(), note(to, text))
		return err
	}
	secret := r.AddRoom("secret", r.UserID)
	r.SetRoomState(secret, servertest.RoomState{Encrypted: true})
	r.SetRoomState(r.alice, servertest.RoomState{Blocked: true})
	for to, code := range map[channel.Place]string{
		{Chat: "#nowhere"}: "room-missing", {Chat: "nowhere"}: "room-missing", direct("nobody"): "user-missing", {Chat: "#secret"}: "room-encrypted",
	} {
		failsWith(t, try(to, "x"), channel.ChatClosed, code)
		failsWith(t, r.bot.Reach(t.Context(), to), channel.ChatClosed, code)
	}
	failsWith(t, try(r.alice, "x"), channel.ChatClosed, "blocked")
	failsWith(t, try(r.Thread(), "x"), channel.Refused, "thread-refused")
	failsWith(t, try(r.Room(), strings.Repeat("x", 601)), channel.Refused, "message-too-long")
	r.SetRestricted(true)
	failsWith(t, try(r.Room(), "x"), channel.ChannelClosed, "workspace-read-only")
	r.SetRevoked(true)
	failsWith(t, try(r.Room(), "x"), channel.ChannelClosed, "token-refused")
	r.SetDown(true)
	failsWith(t, try(r.Room(), "x"), channel.NotSent, "unreachable")
}

func TestProbingChangesNothing(t *testing.T) {
	r := newRig(t)
	name, err := r.bot.Identify(t.Context())
	require.NoError(t, err)
	assert.Equal(t, servertest.BotName, name)
	require.NoError(t, r.bot.Reach(t.Context(), r.alice))
	failsWith(t, r.bot.Reach(t.Context(), r.AddRoom("public")), channel.NotSent, "not-a-member")
	for _, req := range r.Requests() {
		assert.Equal(t, http.MethodGet, req.Method, req.Path)
	}
}

func TestEdit(t *testing.T) {
	for name, c := range map[string]struct {
		options []servertest.Option
		left    []string
	}{
		"method":          {},
		"no method":       {[]servertest.Option{servertest.WithoutUpdateMessage()}, []string{"Approve", "Reject"}},
		"no method, 400":  {[]servertest.Option{servertest.WithoutUpdateMessage(), servertest.WithMethodErrorsAs400()}, []string{"Approve", "Reject"}},
		"no method route": {[]servertest.Option{servertest.WithoutEndpoints("method.call")}, []string{"Approve", "Reject"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.options...)
			ref := r.send(card(r.alice))
			assert.Equal(t, "Run file_write? Type !approve K7Q2", r.RawPosts(r.alice)[0].Msg)
			verdict := note(r.alice, "Approved: https://example.com")
			for range 2 {
				require.NoError(t, r.bot.Edit(t.Context(), ref, verdict))
				assert.Equal(t, []channeltest.Post{{Ref: ref, Text: verdict.Text.String(), Buttons: c.left}}, r.Posts(r.alice))
			}
			r.Delete(ref.ID)
			assert.Equal(t, channel.Refused, failure(r.bot.Edit(t.Context(), ref, verdict)))
		})
	}
}

func TestEditRefusedByTheServer(t *testing.T) {
	r := newRig(t, servertest.WithoutEditing())
	failsWith(t, r.bot.Edit(t.Context(), r.send(card(r.alice)), note(r.alice, "x")), channel.Refused, "edit-refused")
}

func TestRateLimitedEditWaitsForTheMethod(t *testing.T) {
	r := newRig(t)
	ref := r.send(card(r.alice))
	for range 10 {
		require.NoError(t, r.bot.Edit(t.Context(), ref, card(r.alice)))
	}
	e := failsWith(t, r.bot.Edit(t.Context(), ref, note(r.alice, "x")), channel.NotSent, "rate-limited")
	assert.Positive(t, e.RetryAfter)
	assert.Contains(t, e.Remedy, "DDP Rate Limiter")
	assert.NotContains(t, e.Remedy, "bot role")
	assert.Zero(t, r.calls("chat.update"))
}

func TestTyping(t *testing.T) {
	r := newRig(t)
	r.start()
	for _, on := range []bool{true, false} {
		require.NoError(t, r.bot.Typing(t.Context(), r.Thread(), on))
		r.await(func() bool { return r.Typing(r.Thread()) == on })
	}
}

func (r *rig) download(a channel.Attachment) []byte {
	r.t.Helper()
	body, err := r.bot.Download(r.t.Context(), a)
	require.NoError(r.t, err)
	defer body.Close()
	data, err := io.ReadAll(body)
	require.NoError(r.t, err)
	return data
}

func TestFilesBothWays(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		r.start()
		image := channel.File{Name: "../a b?#.png", Data: []byte("\x89PNG\r\n\x1a\nrest")}
		r.Upload(r.Room(), r.Mention()+"look", image)
		e := r.only()
		assert.Equal(t, "look", e.Text)
		assert.True(t, e.Addressed)
		require.Len(t, e.Files, 1, "the thumbnail is no file")
		assert.Equal(t, image.Data, r.download(e.Files[0]))
		_, err := r.bot.Download(t.Context(), channel.Attachment{ID: "../api/v1/me", Name: ".."})
		failsWith(t, err, channel.Refused, "file-refused")

		ref, err := r.bot.SendFile(t.Context(), r.Thread(), channel.File{Name: "a\"\r\nb.md", Data: []byte("text")})
		require.NoError(t, err)
		assert.Equal(t, []channeltest.Post{{Ref: ref, File: &channel.File{Name: `a"__b.md`, Data: []byte("text")}}}, r.Posts(r.Thread()))
		r.FailNextSend(servertest.HookFails)
		_, err = r.bot.SendFile(t.Context(), r.Room(), image)
		failsWith(t, err, channel.Cut, "cut")
	})
}

// Rocket.Chat shows an upload in the chat if its type is an image's.
func TestPictureIsUploadedAsAnImage(t *testing.T) {
	r := newRig(t)
	for name, kind := range map[string]string{"p1.png": "image/png", "p2.jpeg": "image/jpeg"} {
		_, err := r.bot.SendFile(t.Context(), r.alice, channel.File{Name: name, Data: []byte("pixels"), Inline: true})
		require.NoError(t, err)
		requests := r.Requests()
		assert.Contains(t, requests[len(requests)-2].Body, "Content-Type: "+kind+"\r\n")
	}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	srv := httptest.NewServer(handler)
	t.Cleanup(srv.Close)
	return srv.URL
}

func TestDownloadLeavesTheTokenAtHome(t *testing.T) {
	storage := serve(t, func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.WriteString(w, "stored"+req.Header.Get("X-Auth-Token")+req.Header.Get("X-User-Id"))
	})
	r := newRig(t, servertest.WithObjectStorage(storage))
	r.start()
	r.Upload(r.alice, "", channel.File{Name: "a.txt", Data: []byte("x")})
	assert.Equal(t, "stored", string(r.download(r.only().Files[0])))
}

func TestOddAnswersAreClassifiedAndHideTheToken(t *testing.T) {
	const token = "tok3n-tok3n-tok3n"
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	for _, c := range []struct {
		status  int
		body    string
		failure channel.Failure
		code    string
	}{
		{307, "", channel.ChannelClosed, "redirected"},
		{200, "<html>Sign in</html>", channel.Cut, "cut"},
		{200, `{"success":true}`, channel.Cut, "cut"},
		{400, `{"success":false,"error":"` + token + `"}`, channel.Cut, "cut"},
		{400, `{"success":false,"error":"[restricted-workspace]"}`, channel.ChannelClosed, "workspace-read-only"},
		{403, `{"success":false,"error":"unauthorized"}`, channel.ChatClosed, "forbidden"},
		{404, "", channel.NotSent, "api-not-found"},
		{413, "", channel.Refused, "refused"},
		{429, "", channel.NotSent, "rate-limited"},
		{502, `{"error":"` + strings.Repeat(token, 999) + `"}`, channel.ServerError, "server-error"},
	} {
		bot := open(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", elsewhere+"/"+token)
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}), "bot", token)
		_, err := bot.Send(t.Context(), note(channel.Place{Chat: "room"}, "x"))
		e := failsWith(t, err, c.failure, c.code)
		assert.Less(t, len(e.Cause), 500)
		runErr := bot.Run(t.Context(), &inbox{cursors: map[string]string{}})
		require.Error(t, runErr)
		assert.NotContains(t, fmt.Sprint(e, runErr), token)

		_, err = bot.Send(t.Context(), note(direct("alice"), "x"))
		assert.NotContains(t, []channel.Failure{"", channel.Cut, channel.ServerError}, failure(err), "a failed look-up posts nothing")
	}
}

func TestSettings(t *testing.T) {
	for i, c := range []struct {
		key   string
		spoil func(*settings)
	}{
		{"url", func(s *settings) { s.URL = "" }},
		{"url", func(s *settings) { s.URL = "chat.example.com" }},
		{"url", func(s *settings) { s.URL = "https://me:hunter2@chat.example.com" }},
		{"url", func(s *settings) { s.URL = "https://chat.example.com/?x" }},
		{"user_id", func(s *settings) { s.UserID = "@bot" }},
		{"token", func(s *settings) { s.Token = "" }},
		{"token", func(s *settings) { s.Token = "hunter2\nhunter2" }},
		{"max_message_size", func(s *settings) { s.MaxMessageSize = 0 }},
	} {
		s := &settings{URL: "https://chat.example.com/sub/", UserID: "id", Token: "t", MaxMessageSize: 5000}
		require.NoError(t, s.Check())
		c.spoil(s)
		_, err := s.Open(channel.Env{})
		var e *channel.SettingError
		require.ErrorAs(t, err, &e, i)
		assert.Equal(t, c.key, e.Key)
		assert.NotContains(t, e.Reason, "hunter2")
	}
	require.NoError(t, Kind.CheckAccount("Xq3bZk8sLm2Tn7vRw"))
	for _, id := range []string{"", "@alice", "Alice Smith"} {
		assert.ErrorContains(t, Kind.CheckAccount(id), "countersign pair")
	}
}
