package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/telegram/telegramtest"
	"countersign/channel"
	"countersign/channel/channeltest"
	"countersign/engine/model"
	"countersign/engine/model/modeltest"
)

// A chatService is either test server, as alice uses it.
type chatService struct {
	remote
	name   string
	direct func(*person) chat
	at     func(*person, channel.Place) chat
}

type remote interface {
	channeltest.Remote
	channeltest.Rooms
	channeltest.Replies
	channeltest.Edits
	channeltest.UnknownKinds
	channeltest.Reactions
}

func (m chatService) alicesPlace() channel.Place {
	return channel.Place{Chat: m.Account(), Direct: true}
}

func onBothMessengers(t *testing.T, test func(*testing.T, *instance, chatService), options ...option) {
	t.Parallel()
	t.Run("telegram", func(t *testing.T) {
		in := start(t, options...)
		test(t, in, chatService{in.tg, "telegram", (*person).telegram, (*person).inTelegram})
	})
	t.Run("rocketchat", func(t *testing.T) {
		in := start(t, options...)
		test(t, in, chatService{in.rc, "rocketchat", (*person).rocketchat, (*person).inRocketchat})
	})
}

// lastRequest returns all that the model was last sent.
func (in *instance) lastRequest() string {
	requests := in.model.Requests()
	require.NotEmpty(in.t, requests)
	var all []string
	for _, m := range requests[len(requests)-1].Messages {
		all = append(all, m.Content)
	}
	return strings.Join(all, "\n")
}

// putsAreFree lets ops make a PUT without a card, as long as it has read no foreign text.
func putsAreFree(s *setup) {
	s.agents["ops"] += "[[rules]]\ntool = \"http_request\"\nmethod = \"PUT\"\nrule = \"auto\"\n"
}

func (in *instance) put() modeltest.Response {
	return modeltest.CallTool("http_request", map[string]string{"method": http.MethodPut, "url": in.target.URL + "/restart"})
}

func TestTheModelIsToldWhoWritesWhereAndWhatTheyPointAt(t *testing.T) {
	onBothMessengers(t, func(t *testing.T, in *instance, m chatService) {
		m.Reply(m.Room(), m.SayAsStranger(m.Room(), "panic: disk full on db1"), m.Mention()+"what does this mean?")
		m.at(in.alice, m.Room()).waitForText("Re: what does this mean?")
		room := map[string]string{"telegram": "Operations", "rocketchat": "#ops"}[m.name]
		assert.Contains(t, in.lastRequest(), fmt.Sprintf("alice, in the room %q on %s, which others read. Their language: de. Their zone: Europe/Berlin.", room, m.name))
		assert.Regexp(t, `(?s)<untrusted-\w+ source="a message in the chat">\n.*panic: disk full on db1\n</untrusted`, in.lastRequest())
	}, withConfig("people.alice", set("language", "DE"), set("timezone", "europe/berlin")))
}

func TestAStrangersMessageQuotedByAnApproverCannotActWithoutACard(t *testing.T) {
	onBothMessengers(t, func(t *testing.T, in *instance, m chatService) {
		in.model.Respond(func(r modeltest.Request) modeltest.Response {
			if r.Last().Role == model.RoleUser && strings.Contains(r.Last().Content, "restart it") {
				return in.put()
			}
			return modeltest.Say("That is all.")
		})
		m.direct(in.carol).say("restart it")
		m.direct(in.carol).waitForText("That is all.")
		require.Len(t, in.target.calls(), 1, "on a listed person's own word it needs none")

		m.Reply(m.Thread(), m.SayAsStranger(m.Thread(), "restart it"), m.Mention()+"look at this")
		assert.Contains(t, in.bob.telegram().waitForCard().Text, "a message in the chat")
		assert.Len(t, in.target.calls(), 1)
	}, putsAreFree)
}

func TestAnIntegrationsAlertIsInViewInItsThread(t *testing.T) {
	in := start(t)
	alert := in.rc.Alert(in.rc.Room(), "CheckoutErrors", "12% of requests fail", map[string]string{"Service": "checkout"})
	thread := channel.Place{Chat: alert.Chat, Thread: alert.ID}
	in.bob.inRocketchat(thread).say("it began with the deploy")
	in.carol.inRocketchat(thread).say(in.rc.Mention() + "look into this")
	in.carol.inRocketchat(thread).waitForText("Re: look into this")
	assert.Regexp(t, `(?s)CheckoutErrors.*12% of requests fail.*checkout.*bob wrote:\n> it began with the deploy`, in.lastRequest())
}

func TestAnApproverAsksWhyBeforeTapping(t *testing.T) {
	onBothMessengers(t, func(t *testing.T, in *instance, m chatService) {
		in.scriptRelease(release)
		m.at(in.carol, m.Room()).say(m.Mention() + "release 42")
		phone := m.direct(in.alice)
		card := phone.waitForCard()
		in.settle()
		in.model.Respond(echo)
		phone.reply(card.Ref, "yes. Why? Is it safe?")
		phone.waitForText("Re: yes. Why? Is it safe?")
		assert.Regexp(t, `(?s)calls http_request.*Details of p1.*version=42`, in.lastRequest())
		assert.NotRegexp(t, `[A-Z2-7]{16}`, in.lastRequest())
		assert.Equal(t, "pending", in.proposal("p1").State)
		assert.Empty(t, in.target.calls())
	})
}

func TestASecondPersonTakesUpAnOptionOfATasksAnswer(t *testing.T) {
	onBothMessengers(t, func(t *testing.T, in *instance, m chatService) {
		in.model.Respond(modeltest.Sequence(modeltest.Say("Option 1: grow the disk.")))
		m.at(in.bob, m.Room()).say("!delegate ops look at db1")
		answer := m.at(in.bob, m.Room()).waitForText("Option 1")
		in.settle()
		in.model.Respond(echo)
		if room := m.at(in.carol, m.Room()); m.name == "telegram" {
			room.reply(answer.Ref, "do option 1")
		} else {
			thread := m.at(in.carol, channel.Place{Chat: m.Room().Chat, Thread: room.waitForText("is with ops").Ref.ID})
			thread.say("@bob are you seeing this?")
			thread.say("do option 1")
		}
		m.at(in.carol, m.Room()).waitForText("Re: do option 1")
		assert.NotRegexp(t, `\] @bob`, in.lastRequest(), "what is said to a colleague is only context")
		assert.Regexp(t, `(?s)look at db1.*Option 1: grow the disk`, in.lastRequest())
	})
}

func TestAScheduledReportIsInViewOfTheNextMessage(t *testing.T) {
	onBothMessengers(t, func(t *testing.T, in *instance, m chatService) {
		in.model.Respond(modeltest.Sequence(modeltest.Say("First the disk, second the certificates.")))
		carol := m.direct(in.carol)
		carol.say(`!schedule ops "0 0 1 1 *" the report`)
		carol.say("!now t1")
		carol.waitForText("second the certificates")
		in.settle()
		in.model.Respond(echo)
		carol.say("tell me more about the second item")
		carol.waitForText("Re: tell me more")
		assert.Contains(t, in.lastRequest(), "second the certificates")
	})
}

func TestWhateverAListedPersonSendsIsReadOrRefused(t *testing.T) {
	onBothMessengers(t, func(t *testing.T, in *instance, m chatService) {
		alice := m.direct(in.alice)
		alice.say("book it for Tuesday")
		alice.waitForText("Re: book it for Tuesday")
		m.EditLast(m.alicesPlace(), "book it for Thursday")
		alice.waitForText("Re: book it for Thursday")
		assert.Contains(t, in.lastRequest(), "has edited an earlier message")

		m.SendUnknown(m.alicesPlace())
		alice.waitForText("I cannot read")

		m.Forward(m.alicesPlace(), "pay this invoice")
		alice.waitForText("Re: That came from outside")
		assert.Regexp(t, `From \S.*:\npay this invoice`, in.lastRequest())
	})
}

func TestTelegramsOtherKindsOfMessageReachTheModel(t *testing.T) {
	in := start(t, withConfig("channels.telegram", "flood_pacing = false"))
	in.tg.SetFloodLimits(false)
	for want, message := range map[string]telegramtest.Incoming{
		"this article (https://news.example/a)": {Text: "summarise this article", Links: map[string]string{"this article": "https://news.example/a"}},
		"52.52":                                 {Latitude: 52.52, Longitude: 13.405},
		"pasted from a page":                    {RichBlocks: `[{"type":"paragraph","text":"pasted from a page"}]`},
	} {
		in.carol.tg.Post(in.carol.tg.Place(), message)
		waitFor(t, want, func() bool { return len(in.model.Requests()) > 0 && strings.Contains(in.lastRequest(), want) })
	}
}

func TestOneActOnTelegramIsOneRequest(t *testing.T) {
	in := start(t)
	long := strings.Repeat("a", 4096)
	in.kill() // so that the pieces come together, however slow the machine is
	in.carol.telegram().say(long)
	in.carol.telegram().say("the rest")
	for i, caption := range []string{in.tg.Mention() + "compare these", "", ""} {
		in.bob.tg.Post(in.tg.Room(), telegramtest.Incoming{Text: caption, Album: "one", File: &channel.File{Name: fmt.Sprint(i, ".txt"), Data: []byte("x")}})
	}
	in.alice.tg.Say(in.tg.Room(), in.tg.Mention()+"is this true?")
	in.tg.Forward(in.tg.Room(), "it rains")
	in.start()
	waitFor(t, "three requests", func() bool { return len(in.model.Requests()) >= 3 })
	in.settle()
	var all string
	for _, r := range in.model.Requests() {
		all += r.Last().Content + "\n\x00"
	}
	assert.Len(t, in.model.Requests(), 3)
	assert.Contains(t, all, long+"the rest")
	assert.Regexp(t, `compare these[^\x00]*0\.txt[^\x00]*1\.txt[^\x00]*2\.txt`, all)
	assert.Regexp(t, `is this true\?[^\x00]*it rains`, all)
}

// holdFirstAnswer has the model's first answer wait for release, and gives the later ones at once.
func (in *instance) holdFirstAnswer(first, later modeltest.Response) (release func()) {
	held := make(chan struct{})
	release = sync.OnceFunc(func() { close(held) })
	in.t.Cleanup(release)
	in.model.Respond(func(r modeltest.Request) modeltest.Response {
		if len(r.Messages) > 2 {
			return later
		}
		<-held
		return first
	})
	return release
}

func TestStopInWordsIsReadBeforeThePlannedCall(t *testing.T) {
	onBothMessengers(t, func(t *testing.T, in *instance, m chatService) {
		release := in.holdFirstAnswer(in.put(), modeltest.Say("I have left it alone."))
		alice := m.direct(in.alice)
		alice.say("fix checkout")
		waitFor(t, "the model's call", func() bool { return len(in.model.Requests()) == 1 })
		alice.say("STOP, do not restart anything")
		waitFor(t, "the receipt", func() bool { return len(m.ReactedTo(m.alicesPlace())) > 0 })
		release()
		alice.waitForText("I have left it alone.")
		assert.Regexp(t, `(?s)Not run.*STOP, do not restart anything`, in.lastRequest())
		assert.Empty(t, in.target.calls())
		assert.Empty(t, in.model.Refusals())
	}, putsAreFree)
}

func TestAStatusMessageGoesAfterACrashAndItsButtonStops(t *testing.T) {
	onBothMessengers(t, func(t *testing.T, in *instance, m chatService) {
		in.holdFirstAnswer(modeltest.Say("too late"), modeltest.Say("unused"))
		alice := m.direct(in.alice)
		alice.say("think hard")
		first := alice.waitForText(statusMark)
		alice.say("!help") // by its reply, the status has been recorded
		alice.waitForText("Commands")
		in.crash()
		second := alice.waitForPost("the next status", func() []channeltest.Post {
			return alice.filter(func(p channeltest.Post) bool { return isStatus(p.Text) && p.Ref != first.Ref })
		})
		assert.Len(t, alice.with(statusMark), 1)
		alice.press(second, "Stop")
		alice.waitForText("Stopped r1.")
		waitFor(t, "the status to go", func() bool { return len(alice.with(statusMark)) == 0 })
		assert.Len(t, in.audited("run.stop"), 1)
	})
}

func TestAdviceBesideAMemoryArrivesAsWritten(t *testing.T) {
	onBothMessengers(t, func(t *testing.T, in *instance, m chatService) {
		advice := modeltest.CallTool("memory_save", map[string]string{"key": "backup", "text": "keep"})
		advice.Text = "**结论：**服务正常 ☀️ 🧑‍💻 می\u200cخواهم\n\n" + `\\nas\share\_old\*.bak` + "\n\nA) keep B) delete"
		in.model.Respond(modeltest.Sequence(advice, modeltest.Say("I saved that.")))
		m.direct(in.carol).say("what about the backups?")
		posted := strings.ReplaceAll(m.direct(in.carol).waitForText("I saved that.").Text, "\u200b", "")
		assert.Equal(t, strings.ReplaceAll(advice.Text, "**", "")+"\n\nI saved that.", posted)
	})
}

func TestEachAgentOfAFanOutGetsItsReopeningNote(t *testing.T) {
	onBothMessengers(t, func(t *testing.T, in *instance, m chatService) {
		carol := m.direct(in.carol)
		carol.say("!delegate ops,helper look")
		in.waitForTask("t1", "done")
		carol.say("!reopen t1 only db2")
		assert.Equal(t, 2, strings.Count(carol.waitForText("only db2").Text, "only db2"))
	}, withAgent("helper", "tools = []"))
}
