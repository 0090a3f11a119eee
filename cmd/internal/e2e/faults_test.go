package e2e

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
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

const (
	stormSeed = 20261225
	// Each person writes one message on each messenger in each round.
	stormPeople = 50
	stormRounds = 12
	// faultPercent of all sends end in a fault, apart from the outages.
	faultPercent = 16
	// doomedMessage's answer is cut on every attempt, so that one is sure to end as unknown.
	doomedMessage = "m0000"
)

var messageName = regexp.MustCompile(`\bm\d{4}\b`)

// The seed fixes the order of the messages and the odds of each send. How they
// interleave with the outages is up to the machine.
func TestNoMessageIsLostInAStormOfFaults(t *testing.T) {
	s := newStorm(t)
	in := s.in
	outages := map[int]func(){
		1: func() { s.round(); s.midway(); in.kill(); in.boot() },
		2: func() {
			in.tg.SetRevoked(true)
			s.round()
			in.waitForChannel("telegram", channel.Blocked)
			in.tg.SetRevoked(false)
		},
		3: func() { s.round(); s.midway(); in.rc.DropSockets() },
		4: func() { s.round(); s.midway(); in.stop(); in.boot() },
		5: func() {
			in.tg.SetPollsHang(true)
			s.round()
			waitFor(t, "the poll to be given up", s.pollStalled)
			in.tg.SetPollsHang(false)
		},
		6: func() {
			in.kill()
			s.round()
			in.boot()
			s.midway()
			in.kill()
			in.boot()
		},
		7: func() {
			s.round()
			s.midway()
			in.rc.SetRevoked(true)
			in.waitForChannel("rocketchat", channel.Blocked)
			in.rc.SetRevoked(false)
		},
		8: func() { s.round(); s.midway(); in.kill(); in.boot() },
		9: func() {
			s.round()
			s.midway()
			in.tg.SetDown(true)
			in.rc.SetDown(true)
			in.waitForChannel("telegram", channel.Degraded)
			in.tg.SetDown(false)
			in.rc.SetDown(false)
		},
		10: func() { s.round(); s.midway(); in.kill(); in.boot() },
	}
	for i := range stormRounds {
		if play := outages[i]; play != nil {
			play()
		} else {
			s.round()
		}
		waitFor(t, fmt.Sprint("round ", i, " to reach the model"), func() bool { return s.unseen() == 0 })
	}
	in.settle()

	require.GreaterOrEqual(t, len(s.sent), 1000)
	deliveries := in.deliveries()
	answered, onRecord := s.checkNoneLost(deliveries)
	repeats, booked := s.checkRepeats(), s.checkMessageIDs(deliveries)
	assert.Positive(t, onRecord, "messages on record as unknown or failed")
	assert.Positive(t, repeats, "marked repeats")
	assert.Contains(t, in.cli("audit", "verify"), "The audit is intact")
	s.mu.Lock()
	defer s.mu.Unlock()
	t.Logf("seed %d: %d messages, %d answered, %d on record and reported; %d of %d deliveries booked as delivered; %d marked repeats; %d starts; faults %v",
		stormSeed, len(s.sent), answered, onRecord, booked, len(deliveries), repeats, len(in.audited("service.started")), s.faults)
}

// A storm is many people writing at once while sends fail.
type storm struct {
	in     *instance
	people []*person
	order  *rand.Rand
	// sent maps each message's name to its chat.
	sent map[string]chat

	mu       sync.Mutex
	seen     map[string]bool // by the model
	attempts map[string]int  // by Telegram text
	rcOdds   *rand.Rand
	faults   map[string]int
}

func newStorm(t *testing.T) *storm {
	in := newInstance(t)
	s := &storm{
		in: in, order: rand.New(rand.NewPCG(stormSeed, 1)), rcOdds: rand.New(rand.NewPCG(stormSeed, 2)),
		sent: map[string]chat{}, seen: map[string]bool{}, attempts: map[string]int{}, faults: map[string]int{},
	}
	options := []option{
		withConfig("channels.telegram", "flood_pacing = false", set("poll_timeout", "1s")), withGrace("2s"), withAgent("ops", "parallel = 16"),
	}
	for i := range stormPeople {
		p := in.addPerson(fmt.Sprint("member", i), strconv.Itoa(2000+i))
		s.people, options = append(s.people, p), append(options, p.listedAs("member"))
	}
	in.configure(options...)
	in.model.Respond(s.answer)
	in.tg.SetFloodLimits(false)
	in.tg.OnSend(s.telegramFault)
	in.rc.OnSend(s.rocketchatFault)
	in.start()
	return s
}

// answer names every message that came since the model last spoke.
func (s *storm) answer(r modeltest.Request) modeltest.Response {
	var names []string
	for _, m := range r.Messages {
		switch m.Role {
		case model.RoleAssistant:
			names = nil
		case model.RoleUser:
			names = append(names, messageName.FindAllString(m.Content, -1)...)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		s.seen[name] = true
	}
	return modeltest.Say("Re: " + strings.Join(names, " "))
}

// telegramFault depends on the text and the attempt alone, and not on the order of sends.
func (s *storm) telegramFault(r telegramtest.Request) channeltest.Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := messageName.FindString(r.Params["text"])
	if name == doomedMessage {
		return channeltest.CutBeforePost
	}
	key := r.Params["chat_id"] + name
	s.attempts[key]++
	hash := fnv.New64a()
	fmt.Fprint(hash, key, s.attempts[key])
	return s.draw("telegram", rand.New(rand.NewPCG(stormSeed, hash.Sum64())))
}

func (s *storm) rocketchatFault() channeltest.Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.draw("rocketchat", s.rcOdds)
}

func (s *storm) draw(messenger string, odds *rand.Rand) channeltest.Fault {
	if odds.IntN(100) >= faultPercent {
		return ""
	}
	kinds := []channeltest.Fault{channeltest.RateLimit, channeltest.Unavailable, channeltest.CutAfterPost, channeltest.CutBeforePost}
	fault := kinds[odds.IntN(len(kinds))]
	s.faults[messenger+" "+string(fault)]++
	return fault
}

func (s *storm) round() {
	for _, i := range s.order.Perm(len(s.people)) {
		for _, c := range []chat{s.people[i].telegram(), s.people[i].rocketchat()} {
			name := fmt.Sprintf("m%04d", len(s.sent))
			s.sent[name] = c
			c.say(name)
		}
	}
}

// unseen counts the messages that have not reached the model.
func (s *storm) unseen() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.sent) - len(s.seen)
}

// midway returns when a part of the round has been answered, so that sends are under way.
func (s *storm) midway() {
	waitFor(s.in.t, "the round to be under way", func() bool { return s.unseen() < 3*stormPeople/2 })
}

func (s *storm) pollStalled() bool {
	return slices.ContainsFunc(s.in.status().Channels, func(h health) bool { return h.Code == "telegram-poll-stalled" })
}

func (s *storm) checkNoneLost(deliveries []delivery) (answered, onRecord int) {
	t := s.in.t
	answers := map[string][]delivery{}
	for _, d := range deliveries {
		for _, name := range messageName.FindAllString(d.Text, -1) {
			answers[name] = append(answers[name], d)
		}
	}
	for _, name := range sortedKeys(s.sent) {
		if !assert.Len(t, answers[name], 1, "answers made for %s", name) {
			continue
		}
		d := answers[name][0]
		if d.State == "delivered" {
			assert.NotEmpty(t, s.sent[name].with(name), "the answer to %s in its chat", name)
			answered++
		} else if assert.Contains(t, []string{"unknown", "failed"}, d.State, name) {
			waitFor(t, "the report of "+d.ID, func() bool { return len(s.in.alice.toldOf(d.ID+","))+len(s.in.bob.toldOf(d.ID+",")) > 0 })
			onRecord++
		}
	}
	return answered, onRecord
}

// checkRepeats returns how many messages arrived again.
func (s *storm) checkRepeats() (repeats int) {
	for _, p := range s.people {
		for messenger, pick := range directChats {
			arrived := map[string]bool{}
			var order []string
			for _, post := range pick(p).posts() {
				name := messageName.FindString(post.Text)
				if arrived[name] {
					repeats++
					assert.Equal(s.in.t, "telegram", messenger, "%s arrived twice", name)
					assert.Contains(s.in.t, post.Text, repeatMark)
				}
				arrived[name], order = true, append(order, name)
			}
			assert.True(s.in.t, slices.IsSorted(order), "the order for %s on %s: %v", p.name, messenger, order)
		}
	}
	return repeats
}

// checkMessageIDs returns how many deliveries are booked as delivered.
func (s *storm) checkMessageIDs(deliveries []delivery) (booked int) {
	type key struct{ messenger, person, id string }
	issued := map[key]string{}
	for _, p := range append([]*person{s.in.alice, s.in.bob}, s.people...) {
		for messenger, pick := range directChats {
			for _, post := range pick(p).posts() {
				issued[key{messenger, p.name, post.Ref.ID}] = post.Text
			}
		}
	}
	for _, d := range deliveries {
		if d.State != "delivered" {
			assert.Empty(s.in.t, d.MessageID, "%s is %s", d.ID, d.State)
			continue
		}
		booked++
		messenger, _, _ := strings.Cut(d.To, ":")
		k := key{messenger, d.Person, d.MessageID}
		text, found := issued[k]
		if assert.True(s.in.t, found, "the server issued no id for %+v, or it is booked twice", d) && d.Kind == "answer" {
			assert.Contains(s.in.t, text, d.Text, d.ID)
		}
		delete(issued, k)
	}
	return booked
}
