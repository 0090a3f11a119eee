package telegram

import (
	"bytes"
	"errors"
	"image"
	"image/png"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/telegram/internal/servertest"
	"countersign/channel"
)

func TestAcknowledgeShortensAndForgivesLateness(t *testing.T) {
	srv, a := start(t)
	ref := mustSend(t, a, card(direct))
	prompt, late := srv.Person().PressData(ref, "a"), srv.Person().PressData(ref, "b")
	require.NoError(t, a.Acknowledge(t.Context(), channel.Event{Token: prompt}, strings.Repeat("😀", 300)))
	srv.Elapse(time.Minute)
	require.NoError(t, a.Acknowledge(t.Context(), channel.Event{Token: late}, "Too late."))
	assert.Equal(t, []servertest.Answer{{Press: prompt, Text: strings.Repeat("😀", 99) + "…"}}, srv.Answers())
}

func TestTyping(t *testing.T) {
	srv, a := start(t)
	require.NoError(t, a.Typing(t.Context(), srv.Thread(), true))
	require.NoError(t, a.Typing(t.Context(), srv.Thread(), false))
	assert.Equal(t, []channel.Place{srv.Thread()}, srv.Typing())
}

func TestTheMenuTakesWhatItCan(t *testing.T) {
	srv, a := start(t)
	require.NoError(t, a.SetCommands(t.Context(), []channel.Command{
		{Name: "help", Description: strings.Repeat("x", 300)}, {Name: "with-hyphen", Description: "x"}, {Name: "stop"},
	}))
	assert.Equal(t, []channel.Command{
		{Name: "help", Description: strings.Repeat("x", 255) + "…"}, {Name: "stop", Description: "stop"},
	}, srv.Menu())
}

func TestOptionalMethodsMayBeMissing(t *testing.T) {
	srv, a := start(t)
	srv.RemoveMethods("setMyCommands", "sendChatAction", "getChat")
	assert.NoError(t, a.SetCommands(t.Context(), []channel.Command{{Name: "help"}}))
	assert.NoError(t, a.Typing(t.Context(), direct, true))
	assert.ErrorIs(t, a.Reach(t.Context(), direct), errors.ErrUnsupported)
}

func TestIdentifyDoesNotPoll(t *testing.T) {
	srv, a := start(t)
	name, err := a.Identify(t.Context())
	require.NoError(t, err)
	assert.Equal(t, servertest.BotName, name)
	assert.Empty(t, srv.Requests("getUpdates"))

	_, err = open(t, srv, func(s *settings) { s.APIURL += "/wrong" }).Identify(t.Context())
	requireFailure(t, srv, err, channel.ChannelClosed, "telegram-wrong-address")
}

func TestSendFile(t *testing.T) {
	srv, a := start(t)
	ref, err := a.SendFile(t.Context(), srv.Thread(), channel.File{Name: "a\r\n\"b\".txt", Data: []byte("content")})
	require.NoError(t, err)
	post := srv.Posts(srv.Thread())[0]
	assert.Equal(t, ref, post.Ref)
	assert.Equal(t, &channel.File{Name: `a__"b".txt`, Data: []byte("content")}, post.File)

	_, err = a.SendFile(t.Context(), direct, channel.File{Name: "big", Data: make([]byte, maxUploadBytes+1)})
	requireFailure(t, srv, err, channel.Refused, "telegram-file-too-big")
	srv.RefuseNext("sendDocument", http.StatusBadRequest, "Bad Request: not enough rights to send documents to the chat")
	_, err = a.SendFile(t.Context(), srv.Room(), channel.File{Name: "a", Data: []byte("a")})
	requireFailure(t, srv, err, channel.Refused, "telegram-no-rights")
}

func TestInlineFileIsAPhotoIfTelegramTakesItAsOne(t *testing.T) {
	for name, c := range map[string]struct {
		width, height int
		inline, photo bool
	}{
		"a picture": {40, 30, true, true}, "an attachment": {40, 30, false, false},
		"too narrow": {10, 201, true, false}, "too large": {9500, 501, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			srv, a := start(t)
			var data bytes.Buffer
			require.NoError(t, png.Encode(&data, image.NewGray(image.Rect(0, 0, c.width, c.height))))
			ref, err := a.SendFile(t.Context(), srv.Thread(), channel.File{Name: "p1.png", Data: data.Bytes(), Inline: c.inline, Silent: true})
			require.NoError(t, err)
			posts := srv.Posts(srv.Thread())
			require.Len(t, posts, 1)
			assert.Equal(t, ref, posts[0].Ref)
			assert.Equal(t, &channel.File{Name: "p1.png", Data: data.Bytes(), Inline: c.photo}, posts[0].File)
			for _, r := range srv.Requests("sendPhoto", "sendDocument") {
				assert.Equal(t, "true", r.Params["disable_notification"])
			}
		})
	}
}

func TestABanOnPhotosDoesNotCloseTheChat(t *testing.T) {
	srv, a := start(t)
	srv.RefuseNext("sendPhoto", http.StatusBadRequest, "Bad Request: not enough rights to send photos to the chat")
	_, err := a.SendFile(t.Context(), srv.Room(), channel.File{Name: "p1.png", Data: []byte("a"), Inline: true})
	requireFailure(t, srv, err, channel.Refused, "telegram-no-rights")
}

func fetch(t *testing.T, a *adapter, attachment channel.Attachment) ([]byte, error) {
	body, err := a.Download(t.Context(), attachment)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func TestDocumentsAndPhotosCanBeFetchedAfterARestart(t *testing.T) {
	srv, a := start(t)
	srv.Upload(srv.Room(), "see this, "+srv.Mention(), channel.File{Name: "notes.pdf", Data: []byte("notes")})
	srv.Person().Post(direct, incoming{File: &channel.File{Data: []byte("full size")}, Photo: true})
	events := listen(t, a).drained(srv)
	require.Len(t, events, 2)
	assert.Equal(t, "see this, "+srv.Mention(), events[0].Text)
	assert.True(t, events[0].Addressed)

	for i, want := range []struct{ name, mediaType, content string }{
		{"notes.pdf", "application/pdf", "notes"}, {"photo.jpg", "image/jpeg", "full size"},
	} {
		require.Len(t, events[i].Files, 1)
		got := events[i].Files[0]
		assert.Equal(t, channel.Attachment{ID: got.ID, Name: want.name, Type: want.mediaType, Size: int64(len(want.content))}, got)
		data, err := fetch(t, open(t, srv), got)
		require.NoError(t, err)
		assert.Equal(t, want.content, string(data))
	}
}

func TestDownloadFailures(t *testing.T) {
	srv, a := start(t)
	srv.Upload(direct, "", channel.File{Name: "small", Data: []byte("x")})
	srv.Upload(direct, "", channel.File{Name: "big", Data: make([]byte, maxDownloadBytes+1)})
	events := listen(t, a).drained(srv)
	small, big := events[0].Files[0], events[1].Files[0]

	for _, attachment := range []channel.Attachment{big, {ID: big.ID}} {
		_, err := fetch(t, a, attachment)
		requireFailure(t, srv, err, channel.Refused, "telegram-file-too-big")
	}
	srv.AnswerNext("file", http.StatusOK, strings.Repeat("x", maxDownloadBytes+1))
	_, err := fetch(t, a, small)
	requireFailure(t, srv, err, channel.Refused, "telegram-file-too-big")

	srv.AnswerNext("file", http.StatusNotFound, "no /file/bot"+srv.Token)
	_, err = fetch(t, a, small)
	requireFailure(t, srv, err, channel.Refused, "telegram-refused")
}

func TestAnInviteLinkStartsTheBotWithTheCode(t *testing.T) {
	_, a := start(t)
	link, err := a.InviteLink(t.Context(), "K7Q2K7Q2K7Q2")
	require.NoError(t, err)
	assert.Equal(t, "https://t.me/"+servertest.BotName+"?start=K7Q2K7Q2K7Q2", link)
}
