package telegram

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/telegram/internal/servertest"
	"countersign/channel"
)

func TestProgressTroubleClosesNoChat(t *testing.T) {
	srv, a := start(t)
	ref := mustSend(t, a, hello(direct))
	for method, call := range map[string]func() error{
		"deleteMessage":      func() error { return a.Delete(t.Context(), ref) },
		"setMessageReaction": func() error { return a.React(t.Context(), ref) },
		"sendMessageDraft":   func() error { return a.Draft(t.Context(), hello(direct)) },
	} {
		srv.RateLimit(direct.Chat, time.Hour)
		assert.Positive(t, requireFailure(t, srv, call(), channel.NotSent, "telegram-rate-limited").RetryAfter, method)
		srv.RefuseNext(method, http.StatusBadRequest, "Bad Request: not enough rights")
		requireFailure(t, srv, call(), channel.Refused, "telegram-refused")
		srv.RefuseNext(method, http.StatusNotFound, "Not Found")
		requireFailure(t, srv, call(), channel.Refused, "telegram-refused")
		srv.RemoveMethods(method)
		requireFailure(t, srv, call(), channel.Refused, "telegram-refused")
	}
}

func TestDeletingIsRefusedAfterTwoDaysAndAfterAMove(t *testing.T) {
	srv, a := start(t)
	group := srv.AddGroup("-42")
	inGroup, old := mustSend(t, a, hello(group)), mustSend(t, a, hello(direct))
	srv.Migrate(group.Chat, "-1009999999999")
	assert.Empty(t, requireFailure(t, srv, a.Delete(t.Context(), inGroup), channel.Refused, "telegram-refused").MovedTo)
	srv.Elapse(49 * time.Hour)
	requireFailure(t, srv, a.Delete(t.Context(), old), channel.Refused, "telegram-refused")
	assert.Len(t, srv.Posts(direct), 1)
}

func TestTheReactionIsAPairOfEyes(t *testing.T) {
	srv, a := start(t)
	require.NoError(t, a.React(t.Context(), srv.Person().Say(srv.Thread(), "hi")))
	assert.JSONEq(t, `[{"type":"emoji","emoji":"👀"}]`, srv.Requests("setMessageReaction")[0].Params["reaction"])
	assert.Equal(t, []string{"hi"}, srv.ReactedTo(srv.Thread()))
}

func TestDraftsAreDisarmedAndKeepTheirID(t *testing.T) {
	srv, a := start(t)
	for i, key := range []string{"first", "first", ""} {
		if i == 1 {
			srv.RefuseNext("sendMessageDraft", http.StatusBadRequest, "Bad Request: can't parse entities: x")
		}
		require.NoError(t, a.Draft(t.Context(), channel.Message{Key: key, To: direct, Text: channel.Plain("ask @alice to /stop")}))
	}
	drafts := srv.Drafts(direct.Chat)
	require.Len(t, drafts, 3)
	same := servertest.Draft{ID: drafts[0].ID, Text: "ask @alice to /stop"}
	assert.Equal(t, []servertest.Draft{same, same}, drafts[:2])
	assert.NotEqual(t, drafts[0].ID, drafts[2].ID)

	requireFailure(t, srv, a.Draft(t.Context(), hello(srv.Room())), channel.Refused, "telegram-refused")
	assert.Len(t, srv.Requests("sendMessageDraft"), 4, "a group is not even asked")
}
