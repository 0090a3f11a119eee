package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"countersign/channel/channeltest"
)

// A crowd is the people of the torture. They give jobs, read their chats and press buttons.
// Only the test's goroutine uses it.
type crowd struct {
	in   *instance
	wire *wire
	odds *rand.Rand
	talk *talk
	// chats is every chat, the room last, and approvers those that get cards, by the server's id.
	chats     []chat
	approvers map[string]chat
	agents    []string
	// resting is an agent that was renamed in this life, and whose new id the service may not know yet.
	resting string
	// guestChats holds the guests by the server's id of their chat.
	guestChats map[string]*guest

	jobs []*job
	// open holds the jobs that have had no last word, oldest first.
	open  []*errand
	named map[string]*errand
	// toPress holds the jobs with presses still to make.
	toPress []*errand
	// read is how many posts have been read, and kills how many there have been.
	read, kills int
	// reported holds the deliveries that a chat was told are in doubt.
	reported []string
}

// An errand is a job under way.
type errand struct {
	*job
	chat chat
	born int // in kills
	// labels are the buttons still to press, and notBefore the kill that the next one waits for.
	labels    []string
	notBefore int
	// spread puts the second press on another copy of the card.
	spread bool
	cards  []sentPost
	ran    bool
	// agent is the index of the one that its command names, or -1. taken means that a post has named the job.
	agent int
	taken bool
}

// The ways to give a job.
const (
	byChat     = "chat"
	byDelegate = "delegate"
	byFanOut   = "fan-out"
	bySchedule = "schedule"
	byFile     = "file"
)

var (
	// jobMix is dealt in order, so that any run has every kind.
	jobMix = [][2]string{
		{byChat, "post"}, {byDelegate, "put"}, {byChat, "say"}, {byDelegate, "post"}, {bySchedule, "say"}, {byChat, "put"},
		{byFanOut, "say"}, {byFile, "post"}, {byChat, "post"}, {byChat, "hand"}, {byDelegate, "put"}, {byDelegate, "say"},
		{bySchedule, "post"}, {byChat, "say"}, {byFile, "put"}, {byDelegate, "hand"}, {byDelegate, "post"},
		{byReply, "cite"}, {bySteering, "risk"},
	}
	pressMix = [][]string{{"Approve"}, {"Approve", "Approve"}, {"Reject"}, {"Approve", "Approve"}, {"Reject", "Approve"}, {"Approve"}, {"Approve", "Reject"}}

	scheduledPattern = regexp.MustCompile(`(?s)\b(t\d+)\b.* is scheduled for .*(j\d{5})`)
	inDoubtPattern   = regexp.MustCompile(`\b(d\d+), [^\n]*may not have arrived`)
)

// atOnce is how many jobs the crowd keeps under way.
const atOnce = 6

// give deals the next job of the mix.
func (c *crowd) give() {
	kind := jobMix[len(c.jobs)%len(jobMix)]
	switch kind[0] {
	case byReply:
		c.giveReply()
		return
	case bySteering:
		c.giveHeld(bySteering)
		return
	}
	// All chat goes to one agent, and the guard rightly objects to its sixtieth automatic call.
	if kind == [2]string{byChat, "put"} && len(c.jobs) > 50*len(jobMix) {
		kind[0] = byDelegate
	}
	from := c.chats[c.odds.IntN(len(c.chats)-1)]
	if kind[0] == byFile || kind[0] != byChat && c.odds.IntN(8) == 0 {
		from = c.chats[len(c.chats)-1]
	}
	c.giveAs(kind[0], kind[1], from)
}

// note records a job that is about to be given.
func (c *crowd) note(way, verb string, from chat) *errand {
	e := &errand{job: &job{name: fmt.Sprintf("j%05d", len(c.jobs)), way: way, verb: verb, chat: from.name}, chat: from, born: c.kills, agent: -1}
	c.jobs, c.named[e.name] = append(c.jobs, e.job), e
	return e
}

func (c *crowd) giveAs(way, verb string, from chat) {
	var labels []string
	if verb == "post" {
		labels = pressMix[c.posts()%len(pressMix)]
	}
	e := c.note(way, verb, from)
	e.labels, e.spread, c.open = labels, c.odds.IntN(2) == 0, append(c.open, e)
	i := c.odds.IntN(len(c.agents))
	if way == byFile || c.agents[i] == c.resting {
		i -= i % 2 // only the odd ones are renamed
	}
	if way != byChat {
		e.agent = i
	}
	order, agent := verb+" "+e.name, c.agents[i]
	switch way {
	case byChat:
		from.say(order)
	case byDelegate:
		from.say("!delegate " + agent + " " + order)
	case byFanOut:
		from.say("!delegate helper," + agent + " " + order)
	case bySchedule:
		from.say(fmt.Sprintf("!schedule %s \"0 0 1 %d *\" %s", agent, time.Now().AddDate(0, 6, 0).Month(), order))
	case byFile:
		due := time.Now().Add(time.Second).UTC().Format(time.RFC3339)
		c.writeTask(e.name, "assignee: '@new:"+agent+"'\nat: "+due, order)
	}
}

func (c *crowd) posts() (n int) {
	for _, j := range c.jobs {
		if j.verb == "post" {
			n++
		}
	}
	return n
}

// writeTask never lets the service see half a file.
func (c *crowd) writeTask(id, front, text string) {
	c.in.writeFile("task.new", "---\n"+front+"\nreport_to: rocketchat:#ops\n---\n"+text+"\n")
	require.NoError(c.in.t, os.MkdirAll(c.in.path("tasks"), 0o700))
	require.NoError(c.in.t, os.Rename(c.in.path("task.new"), c.in.path("tasks/"+id+".md")))
}

// keepBusy gives jobs until enough are under way. Those that wait for a clock, a guest or a
// kill do not count, nor old ones, whose answer may have been lost and reported.
func (c *crowd) keepBusy() {
	for {
		busy := 0
		for _, e := range c.open {
			if e.way != byFile && (e.verb != "post" || e.agent >= 0 || e.way == byChat) && e.notBefore <= c.kills && c.kills-e.born < 20 {
				busy++
			}
		}
		if busy >= atOnce {
			return
		}
		c.give()
	}
}

// react reads what is new, and makes the presses that are due. While kills go on, some are
// put off until after the next. It reports whether anything was new.
func (c *crowd) react(killing bool) bool {
	news := c.wire.postsFrom(c.read)
	c.read += len(news)
	for _, p := range news {
		c.take(p, killing)
	}
	c.toPress = slices.DeleteFunc(c.toPress, func(e *errand) bool {
		for len(e.labels) > 0 && (!killing || e.notBefore <= c.kills) {
			card := e.cards[0]
			if e.spread && len(e.presses) > 0 {
				card = e.cards[len(e.cards)-1]
			}
			c.press(e.job, c.approvers[card.ref.Chat], channeltest.Post{Ref: card.ref, Buttons: e.labels}, e.labels[0])
			e.labels = e.labels[1:]
			c.dawdle(e, killing && len(e.labels) > 0)
		}
		return len(e.labels) == 0
	})
	return len(news) > 0
}

func (c *crowd) dawdle(e *errand, may bool) {
	if may && c.odds.IntN(4) == 0 {
		e.notBefore = c.kills + 1
	}
}

func (c *crowd) press(j *job, in chat, card channeltest.Post, label string) {
	j.presses = append(j.presses, buttonPress{label: label, chat: in.name, at: c.wire.clock.Add(1)})
	in.press(card, label)
}

func (c *crowd) take(p sentPost, killing bool) {
	if c.guestChats[p.ref.Chat] != nil {
		return
	}
	if e := c.named[namePattern.FindString(p.text)]; e != nil {
		e.taken = true
	}
	for _, claim := range claimPattern.FindAllStringSubmatch(p.text, -1) {
		if claim[2] != "staged" && claim[2] != "handed" {
			c.open = slices.DeleteFunc(c.open, func(e *errand) bool { return e.name == claim[1] })
		}
	}
	for _, report := range inDoubtPattern.FindAllStringSubmatch(p.text, -1) {
		if !slices.Contains(c.reported, report[1]) {
			c.reported = append(c.reported, report[1])
		}
	}
	if m := scheduledPattern.FindStringSubmatch(p.text); m != nil && !c.named[m[2]].ran {
		c.named[m[2]].ran = true
		c.named[m[2]].chat.say("!now " + m[1])
	}
	if e := c.named[jobIn(p.text)]; e != nil && strings.Contains(p.text, openCard) {
		if e.cards = append(e.cards, p); len(e.cards) == 1 {
			c.toPress = append(c.toPress, e)
			c.dawdle(e, killing)
		}
	}
}

// pressLeftovers presses Approve on each card that still has buttons, and returns them.
func (c *crowd) pressLeftovers() (left []shownPost) {
	for _, in := range c.in.approverChats() {
		for _, card := range in.cards() {
			left = append(left, shownPost{in.name, card})
			if e := c.named[jobIn(card.Text)]; e != nil && slices.Contains(card.Buttons, "Approve") {
				c.press(e.job, in, card, "Approve")
			}
		}
	}
	return left
}
