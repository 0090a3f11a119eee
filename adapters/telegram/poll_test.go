package telegram

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/telegram/internal/servertest"
	"countersign/channel"
)

func texts(events []channel.Event) []string {
	var all []string
	for _, e := range events {
		all = append(all, e.Text)
	}
	return all
}

func TestRunStartsWithAQuickPoll(t *testing.T) {
	srv, a := start(t)
	srv.RemoveMethods("getWebhookInfo", "deleteWebhook", "setMyCommands", "getChat")
	r := listen(t, a)
	eventually(t, "a second poll", func() bool { return len(srv.Requests("getUpdates")) >= 2 })

	polls := srv.Requests("getUpdates")
	assert.Equal(t, 1, r.proofs())
	assert.Equal(t, "0", polls[0].Params["timeout"])
	assert.Equal(t, "20", polls[1].Params["timeout"])
	assert.JSONEq(t, `["message","edited_message","callback_query","my_chat_member"]`, polls[1].Params["allowed_updates"])
	r.cancel()
	assert.ErrorIs(t, r.result(), context.Canceled)
}

func TestNothingIsConfirmedUntilStored(t *testing.T) {
	srv, a := start(t)
	srv.Say(direct, "one")
	srv.Say(direct, "two")
	full := errors.New("disk full")
	require.ErrorIs(t, (&run{t: t, refuse: full}).start(a).result(), full)
	assert.Equal(t, 2, srv.Unconfirmed())
	assert.Equal(t, []string{"one", "two"}, texts(listen(t, a).drained(srv)))
}

func TestABacklogArrivesInOrder(t *testing.T) {
	srv, a := start(t)
	var want []string
	for i := range 250 {
		want = append(want, strconv.Itoa(i))
		srv.Say(direct, want[i])
	}
	assert.Equal(t, want, texts(listen(t, a).drained(srv)))
}

func TestABurstAnnouncesMoreUntilAQuickPollFindsItsEnd(t *testing.T) {
	for waiting, want := range map[int][]int{9: {9}, 10: {-10, 0}, 103: {-100, 3}, 200: {-100, -100, 0}} {
		t.Run(strconv.Itoa(waiting), func(t *testing.T) {
			srv, a := start(t)
			for range waiting {
				srv.Say(direct, "hello")
			}
			r := listen(t, a)
			eventually(t, "a long poll", func() bool { return r.proofs() >= len(want) && srv.Polling() })
			r.mu.Lock()
			defer r.mu.Unlock()
			assert.Equal(t, want, r.batches)
		})
	}
}

func TestARepeatedUpdateKeepsItsID(t *testing.T) {
	srv, a := start(t)
	srv.Say(direct, "once")
	first := listen(t, a)
	original := first.drained(srv)
	first.cancel()
	require.Error(t, first.result())
	// Until then, the abandoned poll would be handed the repeat.
	eventually(t, "the server sees the hang-up", func() bool { return !srv.Polling() })

	srv.Reoffer(100)
	second := listen(t, open(t, srv))
	eventually(t, "the repeat", func() bool { return len(second.seen()) > 0 })
	assert.Equal(t, original, second.seen())
	assert.Equal(t, "7000000001:100", original[0].ID)
}

func TestUpdateIDsMayStartAfresh(t *testing.T) {
	srv, a := start(t, shortPolls)
	srv.Say(direct, "before")
	r := listen(t, a)
	r.drained(srv)
	eventually(t, "the offset is dropped", func() bool {
		polls := srv.Requests("getUpdates")
		return polls[len(polls)-1].Params["offset"] == "0"
	})
	srv.ResetUpdateIDs(95)
	srv.Say(direct, "after")
	assert.Equal(t, []string{"before", "after"}, texts(r.drained(srv)))
}

func TestUnreadableUpdatesAreSkipped(t *testing.T) {
	srv, a := start(t)
	srv.AnswerNext("getUpdates", http.StatusOK, `{"ok":true,"result":[7,null,{"update_id":"x"}]}`)
	srv.Inject("message", `{"message_id":"x","chat":7}`)
	srv.Say(direct, "readable")
	srv.Inject("a_new_kind", `{}`)
	srv.Inject("callback_query", `[]`)
	assert.Equal(t, []string{"readable"}, texts(listen(t, a).drained(srv)))
}

func TestAfterAConflictOnlyALongPollIsProof(t *testing.T) {
	srv, a := start(t, shortPolls)
	srv.SetPollMode(servertest.PollsContested)
	requireFailure(t, srv, listen(t, a).result(), channel.NotSent, "telegram-poll-conflict")

	again := listen(t, a)
	requireFailure(t, srv, again.result(), channel.NotSent, "telegram-poll-conflict")
	assert.Zero(t, again.proofs())

	srv.SetPollMode(servertest.PollsNormal)
	recovered := listen(t, a)
	eventually(t, "proof", func() bool { return recovered.proofs() > 0 })
	assert.Equal(t, "1", srv.Requests("getUpdates")[3].Params["timeout"])
}

func TestASecondPollerDisplacesTheFirst(t *testing.T) {
	srv, a := start(t)
	first := listen(t, a)
	eventually(t, "a long poll", func() bool { return first.proofs() > 0 && srv.Polling() })
	listen(t, open(t, srv))
	requireFailure(t, srv, first.result(), channel.NotSent, "telegram-poll-conflict")
}

func TestAWebhookIsReportedAndLeftAlone(t *testing.T) {
	srv, a := start(t)
	r := listen(t, a)
	eventually(t, "a poll", srv.Polling)
	srv.SetWebhook("https://example.com/hook")
	requireFailure(t, srv, r.result(), channel.ChannelClosed, "telegram-webhook")
	requireFailure(t, srv, listen(t, a).result(), channel.ChannelClosed, "telegram-webhook")
	assert.Empty(t, srv.Requests("deleteWebhook"))
}

func TestRunNamesWhatStoppedIt(t *testing.T) {
	srv, a := start(t)
	r := listen(t, a)
	eventually(t, "a poll", srv.Polling)
	srv.SetRevoked(true)
	failed := requireFailure(t, srv, r.result(), channel.ChannelClosed, "telegram-token-revoked")
	assert.Contains(t, failed.Cause, "401")
	assert.Contains(t, failed.Remedy, "channels.tg.token")
	assert.Contains(t, failed.Remedy, "Only an env: token needs a restart.")
	srv.SetRevoked(false)

	srv.AnswerNext("getUpdates", http.StatusBadGateway, "<html>")
	requireFailure(t, srv, listen(t, a).result(), channel.ServerError, "telegram-server-error")

	srv.SetDown(true)
	requireFailure(t, srv, listen(t, a).result(), channel.NotSent, "telegram-unreachable")
	srv.Say(direct, "meanwhile")
	srv.SetDown(false)
	assert.Equal(t, []string{"meanwhile"}, texts(listen(t, a).drained(srv)))
}

func TestAHungPollIsAbandoned(t *testing.T) {
	srv, a := start(t, shortPolls)
	srv.SetPollMode(servertest.PollsHang)
	r := listen(t, a)
	requireFailure(t, srv, r.result(), channel.Cut, "telegram-poll-stalled")
	assert.Zero(t, r.proofs(), "a working getMe is no proof")
}

func TestAPollThatTelegramProlongsIsNotStalled(t *testing.T) {
	srv, a := start(t, shortPolls)
	srv.SetPollMode(servertest.PollsThrottled)
	r := listen(t, a)
	eventually(t, "the prolonged poll ends well", func() bool { return r.proofs() >= 2 })
}

func TestInstantEmptyAnswersDoNotMakeItSpin(t *testing.T) {
	srv, a := start(t)
	srv.SetPollMode(servertest.PollsInstant)
	began := time.Now()
	r := listen(t, a)
	eventually(t, "four polls", func() bool { return r.proofs() >= 4 })
	assert.GreaterOrEqual(t, time.Since(began), 2*minPollGap)
}
