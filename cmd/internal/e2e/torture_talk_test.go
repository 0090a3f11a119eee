package e2e

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/channeltest"
	"countersign/engine/model"
	"countersign/engine/model/modeltest"
	"countersign/store"
	"countersign/store/scrub"
)

// The ways to give a job that go beyond one message. They have chats of their own: a reply to a post whose id was lost
// marks its conversation, and a model that is held back would hold up the other jobs.
const (
	// byReply is a reply to the answer that another job got in the same chat.
	byReply = "reply"
	// bySteering orders an automatic call, and takes that back while the model is still thinking.
	bySteering = "steering"
	// bySlowChat keeps the model thinking until its status message is there.
	bySlowChat = "slow chat"
)

var heldOrder = regexp.MustCompile(`\b(risk|slow) (j\d{5})\b`)

// A talk is the part of the torture that needs to know what the model is doing.
type talk struct {
	wire *wire
	// chats are for replies, for steering and for slow jobs, each on both messengers.
	replies, steering, slow []chat

	mu sync.Mutex
	// asked holds the chat of each held job, and halted those that have been taken back.
	asked  map[string]chat
	halted map[string]bool
}

// holding has the script's answer wait for what a held job is about.
func (k *talk) holding(script func(modeltest.Request) modeltest.Response) func(modeltest.Request) modeltest.Response {
	return func(r modeltest.Request) modeltest.Response {
		l := k.wire.current()
		if last := r.Last(); last.Role == model.RoleUser && !strings.HasPrefix(r.Messages[0].Content, "You summarise") {
			for _, order := range heldOrder.FindAllStringSubmatch(last.Content, -1) {
				k.hold(l, order[1], order[2])
			}
		}
		return script(r)
	}
}

func (k *talk) hold(l *life, verb, name string) {
	k.mu.Lock()
	from, first := k.asked[name], !k.halted[name]
	k.halted[name] = true
	k.mu.Unlock()
	over := func() bool { return l.aim.window != midStatus || k.wire.hasStatus(l) }
	if verb == "risk" {
		if first {
			from.say("halt " + name)
			// A chat's messages are taken in order, so the refusal of this command shows that the service has the halt.
			from.say("!task x" + name[1:])
		}
		over = func() bool { return len(from.with("x"+name[1:])) > 0 }
	}
	for began := time.Now(); !over() && !l.isDying() && time.Since(began) < patience; {
		time.Sleep(pollEvery)
	}
}

// giveHeld gives a job whose model call is held back.
func (c *crowd) giveHeld(way string) {
	verb, chats := "risk", c.talk.steering
	if way == bySlowChat {
		verb, chats = "slow", c.talk.slow
	}
	e := c.note(way, verb, chats[c.odds.IntN(len(chats))])
	c.open = append(c.open, e)
	c.talk.mu.Lock()
	c.talk.asked[e.name] = e.chat
	c.talk.mu.Unlock()
	e.chat.say(verb + " " + e.name)
}

// giveReply replies to one of the answers in a chat, or first has one given there.
func (c *crowd) giveReply() {
	from := c.talk.replies[c.odds.IntN(len(c.talk.replies))]
	answers := from.with("=said")
	if len(answers) == 0 || c.odds.IntN(4) == 0 {
		c.giveAs(byChat, "say", from)
		return
	}
	to := answers[c.odds.IntN(len(answers))]
	e := c.note(byReply, "cite", from)
	c.open = append(c.open, e)
	from.reply(to.Ref, "cite "+e.name+" of "+strings.TrimSuffix(saidPattern.FindString(to.Text), "=said"))
}

var saidPattern = regexp.MustCompile(`j\d{5}=said`)

// pressStatuses presses Stop on each status message that is left, and returns them.
func (c *crowd) pressStatuses() (left []channel.Ref) {
	for _, in := range c.allChats() {
		for _, p := range in.filter(func(p channeltest.Post) bool { return isStatus(p.Text) }) {
			left = append(left, p.Ref)
			if slices.Contains(p.Buttons, "Stop") {
				in.press(p, "Stop")
			}
		}
	}
	return left
}

func (c *crowd) allChats() []chat {
	return slices.Concat(c.chats, c.talk.replies, c.talk.steering, c.talk.slow)
}

// noStatusStays allows for a status on Telegram whose id was lost in a kill. That must go when its button is pressed.
func noStatusStays(l *ledger, broken func(string, ...any)) {
	for _, p := range l.shown {
		if isStatus(p.Text) && len(p.Buttons) > 0 {
			broken("the status message %s in %s is still there", p.Ref.ID, p.chat)
		}
	}
	for _, ref := range l.leftStatuses {
		i := slices.IndexFunc(l.statuses, func(p sentPost) bool { return p.ref == ref })
		if i < 0 || l.statuses[i].messenger != "telegram" || l.statuses[i].kills == l.kills || l.statuses[i].outlived {
			broken("the status message %v stayed though its id was known", ref)
		}
	}
}

// waitForStatuses waits until the service has done all that it can about its status messages.
func (in *instance) waitForStatuses() {
	db, err := store.OpenReadOnly(in.path("countersign.db"), scrub.New())
	require.NoError(in.t, err)
	defer db.Close()
	waitFor(in.t, "the status messages to be tidied away", func() bool {
		open, err := store.Value[int](db, `SELECT count(*) FROM statuses WHERE state != 'gone'`)
		return err == nil && open == 0
	})
}
