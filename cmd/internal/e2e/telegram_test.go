package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/telegram/telegramtest"
	"countersign/channel"
	"countersign/channel/channeltest"
	"countersign/engine/model/modeltest"
)

// telegramSends returns the attempts to send text to a chat, oldest first.
func (in *instance) telegramSends(chatID string) []telegramtest.Request {
	return slices.DeleteFunc(in.tg.Requests("sendMessage"), func(r telegramtest.Request) bool { return r.Params["chat_id"] != chatID })
}

func TestTelegramSplitsALongCodeBlock(t *testing.T) {
	var lines []string
	for i := range 300 {
		lines = append(lines, fmt.Sprintf("%03d <b>a_b</b> && 😀 x < y; 🚀 ok", i))
	}
	code := strings.Join(lines, "\n")
	require.GreaterOrEqual(t, len([]rune(code)), 9000)
	in := start(t)
	in.model.Respond(modeltest.Sequence(modeltest.Say("```\n" + code + "\n```")))

	direct := in.carol.telegram()
	direct.say("show the code")
	direct.waitForText(lines[len(lines)-1])
	in.settle()

	var joined []string
	for _, part := range texts(direct.posts()) {
		joined = append(joined, strings.TrimSuffix(part, "\n"))
	}
	assert.Equal(t, code, strings.Join(joined, "\n"))
	sends := in.telegramSends(in.carol.tg.Account())
	assert.Len(t, sends, 3)
	for _, r := range sends {
		assert.Equal(t, http.StatusOK, r.Status, "the server parsed the part, and it fit")
	}
}

func TestTelegramAnswersInTheTopicOfTheQuestion(t *testing.T) {
	in := start(t)
	general, seventh := in.carol.inTelegram(in.tg.Room()), in.carol.inTelegram(in.tg.Thread())

	general.say(in.tg.Mention() + "in general")
	seventh.say(in.tg.Mention() + "in seven")
	general.waitForText("Re:")
	seventh.waitForText("Re:")
	in.settle()

	assert.Equal(t, []string{"Re: in general"}, texts(general.posts()))
	assert.Equal(t, []string{"Re: in seven"}, texts(seventh.posts()))
}

func TestTelegramRetryAfterIsHonoured(t *testing.T) {
	const retryAfter = 8 * time.Second
	for name, restart := range map[string]bool{"running": false, "across a restart": true} {
		t.Run(name, func(t *testing.T) {
			in := start(t)
			limited, other := in.carol.telegram(), in.bob.telegram()
			in.tg.AnswerNext("sendMessage", http.StatusTooManyRequests, fmt.Sprintf(
				`{"ok":false,"error_code":429,"description":"Too Many Requests","parameters":{"retry_after":%.0f}}`, retryAfter.Seconds()))

			limited.say("limited")
			in.waitForChannel("telegram", channel.Degraded)
			if restart {
				in.kill()
				in.boot()
			}
			other.say("free")
			other.waitForText("Re: free")
			limited.waitForText("Re: limited")
			in.settle()

			sends := in.telegramSends(in.carol.tg.Account())
			require.Len(t, sends, 2, "the refused send and one more")
			assert.GreaterOrEqual(t, sends[1].At.Sub(sends[0].At), retryAfter)
			assert.Equal(t, []string{"Re: limited"}, texts(limited.posts()))
			assert.True(t, in.telegramSends(in.bob.tg.Account())[0].At.Before(sends[1].At), "the other chat went on")
		})
	}
}

func TestTelegramHungPollIsReplacedAndAnnouncedOnce(t *testing.T) {
	in := start(t, withConfig("channels.telegram", set("poll_timeout", "1s")), withGrace("2s"))
	polls := len(in.tg.Requests("getUpdates"))

	in.tg.SetPollsHang(true)
	const warning = "Channel telegram is degraded"
	in.alice.rocketchat().waitForText(warning)
	waitFor(t, "three new polls", func() bool { return len(in.tg.Requests("getUpdates")) >= polls+3 })
	state := in.waitForChannel("telegram", channel.Degraded)
	assert.NotEmpty(t, state.Cause)
	assert.NotEmpty(t, state.Remedy)

	in.carol.telegram().say("anyone there")
	in.tg.SetPollsHang(false)
	in.carol.telegram().waitForText("Re: anyone there")
	in.waitForChannel("telegram", channel.OK)
	for _, p := range []*person{in.alice, in.bob} {
		assert.Len(t, p.rocketchat().with(warning), 1, "warnings for %s", p.name)
	}
}

func TestTelegramUpdateOfferedAgainIsIgnored(t *testing.T) {
	in := start(t)
	direct := in.carol.telegram()
	direct.say("first")
	direct.waitForText("Re: first")
	in.settle()

	in.kill()
	waitFor(t, "the server to see the hang-up", func() bool { return !in.tg.Polling() })
	in.tg.ReofferLast()
	in.start()
	// Updates are handled in order, so an answer to this shows that the old one is past.
	direct.say("/agents")
	direct.waitForText("ops")
	in.settle()

	assert.Len(t, in.model.Requests(), 1)
	assert.Len(t, in.tg.Requests("sendMessage"), 2)
}

func TestTelegramConfirmedUpdateSurvivesACrash(t *testing.T) {
	in := start(t)
	in.model.Respond(func(r modeltest.Request) modeltest.Response {
		<-r.Gone
		return modeltest.Say("too late")
	})
	topic := in.carol.inTelegram(in.tg.Thread())
	topic.say(in.tg.Mention() + "still there")
	waitFor(t, "the update to be confirmed and the model asked", func() bool { return in.tg.Unconfirmed() == 0 && len(in.model.Requests()) == 1 })

	in.kill()
	in.model.Respond(echo)
	in.start()
	topic.waitForText("Re:")
	in.settle()

	assert.Equal(t, []string{"Re: still there"}, texts(topic.posts()))
	assert.Empty(t, in.tg.Posts(in.tg.Room()), "messages in the rest of the forum")
}

func TestTelegramCutSendIsUnknownAndItsRepeatMarked(t *testing.T) {
	in := start(t)
	direct := in.carol.telegram()
	in.tg.FailNextSend(channeltest.CutAfterPost)

	direct.say("hello")
	repeat := direct.waitForText(repeatMark)
	in.settle()

	assert.Equal(t, []string{"Re: hello", repeat.Text}, texts(direct.posts()))
	assert.Contains(t, repeat.Text, "Re: hello")
	assert.Equal(t, 1, in.status().Deliveries.Unknown)
	listed := cliJSON[[]delivery](in, "deliveries", "list")
	require.Len(t, listed, 1)
	assert.Equal(t, 1, listed[0].UnknownSends)
	assert.Equal(t, repeat.Ref.ID, listed[0].MessageID)
}

func TestTelegramRefusedConnectionIsSimplyRetried(t *testing.T) {
	in := start(t)
	answer := in.holdModel()
	direct := in.carol.telegram()
	direct.say("hello")
	waitFor(t, "the model to be asked", func() bool { return len(in.model.Requests()) == 1 })
	in.tg.SetDown(true)
	in.waitForChannel("telegram", channel.Degraded)

	answer()
	waitFor(t, "a send to be refused", func() bool {
		waiting := in.deliveries()
		return len(waiting) == 1 && waiting[0].Cause != ""
	})
	in.tg.SetDown(false)
	direct.waitForText("Re: hello")
	in.settle()

	assert.Equal(t, []string{"Re: hello"}, texts(direct.posts()))
	assert.Zero(t, in.status().Deliveries)
}
