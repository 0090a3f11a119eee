package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	tortureKills = flag.Int("kills", 20, "how often TestTorture kills the service")
	tortureSeed  = flag.Uint64("seed", 1, "the seed of TestTorture's kills and jobs")
)

// spareKills may be added for the last guest to leave, and again for windows that the others have missed.
const spareKills = 40

// The seed fixes the aims of the kills and the order of the jobs. How they interleave is
// up to the machine. docs/internals/testing.md describes the method.
func TestTorture(t *testing.T) {
	x := newTorture(t)
	began := time.Now()
	x.crowd.writeTask("minute", "assignee: '@new:ops'\nschedule: '* * * * *'", tickOrder)

	// These fall into the making of the database.
	x.killOnce(startUp)
	x.killOnce(startUp)
	x.warmUp()
	x.tagAgents()
	for len(x.deck) > 0 || x.kills < *tortureKills {
		x.churn(true)
		x.killOnce(x.nextWindow())
	}
	for most := x.kills + spareKills; (x.guest != nil || x.renames == 0) && x.kills < most; {
		x.churn(false)
		x.killOnce(anywhere)
	}
	require.Nil(t, x.guest, "a guest's work is stuck")
	for w := x.missedWindow(); w != "" && x.kills < *tortureKills+2*spareKills; w = x.missedWindow() {
		x.killOnce(w)
	}
	killing := time.Since(began)
	x.soak()
	x.collect(began)

	tally := newLedger(&x.record).tally()
	t.Logf("seed %d: %d kills in %s, %s in all", *tortureSeed, x.kills, killing.Round(time.Second), time.Since(began).Round(time.Second))
	t.Logf("kills by window: %v", x.hits)
	t.Logf("%d jobs, %d posts, %d calls of the target, %d runs of the minute's task: %v", len(x.jobs), len(x.sent), len(x.calls), x.ticks(), tally)
	t.Logf("%d deliveries were reported and retried; %d cards had lost their ids", x.retried, len(x.leftovers))
	t.Logf("%d status messages; %d had lost their ids", len(x.statuses), len(x.leftStatuses))
	t.Logf("%d people were removed, and agents were renamed %d times", len(x.departures), x.renames)
	t.Logf("before the kills: %v; after each of the last process's rounds of %d jobs: %q", x.baseline, x.roundJobs(), x.rounds)
	breaches := x.check()
	for _, name := range sortedKeys(breaches) {
		all := breaches[name]
		t.Errorf("rule %q, broken %d times:\n%s", name, len(all), strings.Join(all[:min(len(all), 10)], "\n"))
	}
}

// A torture is one run, and the record that it leaves.
type torture struct {
	record
	in    *instance
	wire  *wire
	crowd *crowd
	aims  *rand.Rand
	deck  []window
	// startTakes is how long the latest start took, at most.
	startTakes time.Duration
	retried    int
	// guest is the one of the guests who is still on their way out, if any.
	guest  *guest
	guests []*guest
	// departed holds how many posts each guest had got when they were removed.
	departed map[string]int
}

func newTorture(t *testing.T) *torture {
	in, w := newInstance(t), newWire(t)
	c := &crowd{
		in: in, wire: w, odds: rand.New(rand.NewPCG(*tortureSeed, 1)),
		named: map[string]*errand{}, approvers: map[string]chat{}, chats: in.approverChats(), guestChats: map[string]*guest{},
		talk: &talk{wire: w, asked: map[string]chat{}, halted: map[string]bool{}},
	}
	target := w.before("target", in.target.URL)
	options := []option{
		replacing(in.tg.URL, w.before("telegram", in.tg.URL)), replacing(in.rc.URL, w.before("rocketchat", in.rc.URL)),
		replacing(in.model.URL, w.before("model", in.model.URL)),
		withConfig("channels.telegram", "flood_pacing = false"), withConfig("budget", "daily_usd = 1000.0"),
		withConfig("approvals", "max_open = 100"), withConfig("digest", "enabled = false"), withAgent("helper", "tools = []"),
		// The service is down for much of the time, which is no news here.
		withGrace("1h"),
	}
	// Spread over these, automatic calls stay below the rate that the guard objects to.
	for i := range 2 + *tortureKills/25 {
		c.agents = append(c.agents, fmt.Sprint("worker", i))
	}
	host := strings.TrimPrefix(target, "http://")
	others := []string{"ops"}
	for i := range 1 + *tortureKills/killsPerGuest {
		others = append(others, hostOf(i))
	}
	for _, id := range append(others, c.agents...) {
		options = append(options, func(s *setup) {
			// The small context makes compactions part of the load.
			s.agents[id] = fmt.Sprintf("tools = [\"web\", \"tasks\"]\nmax_context_tokens = 4000\nallow_hosts = [%q]\ntrusted_hosts = [%[1]q]\n"+
				"[[rules]]\ntool = \"http_request\"\nmethod = \"PUT\"\nrule = \"auto\"\n", host)
		})
	}
	for i := range 2 {
		p := in.addPerson(fmt.Sprint("member", i), strconv.Itoa(2000+i))
		options, c.chats = append(options, p.listedAs("member")), append(c.chats, p.telegram(), p.rocketchat())
	}
	for i, chats := range []*[]chat{&c.talk.replies, &c.talk.steering, &c.talk.slow} {
		p := in.addPerson(fmt.Sprint("talker", i), strconv.Itoa(2100+i))
		options, *chats = append(options, p.listedAs("member")), []chat{p.telegram(), p.rocketchat()}
	}
	c.chats = append(c.chats, in.carol.inRocketchat(in.rc.Room()))
	in.configure(options...)
	in.model.Respond(c.talk.holding(obey(target)))
	in.tg.SetFloodLimits(false)
	t.Cleanup(func() {
		if t.Failed() && in.service != nil {
			t.Logf("the last process's log:\n%s", logLines(in.service))
		}
	})
	return &torture{
		record: record{hits: map[window]int{}}, in: in, wire: w, crowd: c, departed: map[string]int{},
		aims: rand.New(rand.NewPCG(*tortureSeed, 2)), startTakes: 50 * time.Millisecond,
	}
}

// logLines leaves out the lists of goroutines.
func logLines(p *process) string {
	lines := slices.DeleteFunc(strings.Split(p.stderr.String(), "\n"), func(line string) bool {
		return strings.HasPrefix(line, "  ") || strings.HasPrefix(line, "SCHED ")
	})
	return strings.Join(lines[max(0, len(lines)-40):], "\n")
}

// nextWindow deals from a shuffled deck, so that even a short run aims at every window.
func (x *torture) nextWindow() (w window) {
	if len(x.deck) == 0 {
		x.deck = append(slices.Clone(windows), anywhere, anywhere, anywhere, anywhere, anywhere, midTelegramSend, midAction, recovery, startUp)
		x.aims.Shuffle(len(x.deck), func(i, j int) { x.deck[i], x.deck[j] = x.deck[j], x.deck[i] })
		x.deck = x.deck[:min(len(x.deck), *tortureKills-x.kills)]
	}
	w, x.deck = x.deck[0], x.deck[1:]
	return w
}

func (x *torture) missedWindow() window {
	for _, w := range windows {
		if x.hits[w] < quota(x.kills) {
			return w
		}
	}
	return ""
}

func (x *torture) launch(a aim, env ...string) *life {
	l := newLife(a)
	x.wire.begin(l, x.kills)
	l.process = launch(x.in.t, slices.Concat(x.in.env, env), "run")
	x.in.service, x.in.processes = l.process, append(x.in.processes, l.process)
	close(l.launched)
	return l
}

// killOnce starts the service, and keeps it busy until it has been killed.
func (x *torture) killOnce(w window) {
	a := drawAim(x.aims, w)
	l, launched := x.launch(a), time.Now()
	if w == startUp {
		time.AfterFunc(a.within(x.startTakes), l.strike)
	}
	look := time.NewTicker(time.Millisecond)
	defer look.Stop()
	for started, alive := false, true; alive; {
		if !started && l.started() {
			started, x.startTakes = true, time.Since(launched)
			look.Reset(pollEvery)
			if len(x.crowd.jobs) > 0 && x.aims.IntN(8) == 0 {
				x.crowd.resting = x.renameOne()
			}
			if w == midStatus {
				x.crowd.giveHeld(bySlowChat)
			}
			if w == recovery {
				time.AfterFunc(a.within(2*longestDelay), l.strike)
			}
		}
		// Rocket.Chat's messages count from the first connection, which the warm-up waits for.
		if len(x.crowd.jobs) > 0 {
			if x.crowd.react(true) {
				launched = time.Now()
			}
			if w != midStatus { // that takes seconds, in which the other jobs would outgrow the guard's limits
				x.crowd.keepBusy()
			}
		}
		select {
		case <-l.process.ended:
			alive = false
		case <-x.wire.news:
		case <-look.C:
			if time.Since(launched) > patience {
				x.in.t.Errorf("nothing was posted for %s before kill %d, aimed at %q", patience, x.kills+1, w)
				l.strike()
			}
		}
	}
	x.count(l)
}

func (x *torture) count(l *life) {
	l.strike()
	require.Equal(x.in.t, -1, l.process.exitCode(), "the service ended by itself")
	assert.NotContains(x.in.t, logLines(l.process), "level=ERROR", "before kill %d", x.kills+1)
	x.kills++
	x.crowd.kills = x.kills
	for _, w := range l.hit {
		x.hits[w]++
	}
	if x.kills%100 == 0 {
		x.in.t.Logf("%d kills, %d jobs", x.kills, len(x.crowd.jobs))
	}
}

// warmUp uses every chat and every kind of job, takes the baseline, and kills the idle service.
func (x *torture) warmUp() {
	l := x.launch(aim{}, listGoroutines)
	waitFor(x.in.t, "both messengers to connect", func() bool { return x.in.tg.Polling() && x.in.rc.Listening() })
	x.in.waitForChannel("rocketchat", "ok")
	for _, c := range x.crowd.chats[:len(x.crowd.chats)-1] {
		x.crowd.giveAs(byChat, "say", c)
	}
	for _, c := range x.crowd.talk.replies {
		x.crowd.giveAs(byChat, "say", c)
	}
	for _, c := range x.in.approverChats() {
		x.crowd.approvers[c.waitForText("=said").Ref.Chat] = c
		x.approverChats = append(x.approverChats, c.name)
	}
	x.baseline = x.round(len(jobMix), usage{})
	x.count(l)
}

// roundJobs is the size of a round of the last process.
func (x *torture) roundJobs() int { return len(jobMix) * (2 + *tortureKills/100) }

// soak lets one process finish what the kills have left, and then work on.
func (x *torture) soak() {
	x.crowd.resting = ""
	x.launch(aim{}, listGoroutines)
	x.rounds = []usage{x.round(len(jobMix), x.baseline)}
	for range 1 + *tortureKills/250 {
		x.rounds = append(x.rounds, x.round(x.roundJobs(), x.rounds[0]))
	}
}

// round has so many jobs done, and returns what the service holds afterwards. It gives
// work that is just ending some time to come down to the expected level.
func (x *torture) round(jobs int, expected usage) (u usage) {
	x.finish(len(x.crowd.jobs) + jobs)
	for range 20 {
		x.wire.closeIdle()
		if u = x.in.service.usage(); !u.exceeds(cmp.Or(expected, u)) {
			break
		}
	}
	return u
}

// finish gives jobs up to a total, and waits until all are answered or nothing more comes.
// As an operator would, it retries the deliveries that a chat was told are in doubt.
func (x *torture) finish(total int) {
	c := x.crowd
	// Lost deliveries are reported once a minute at most.
	for lastNews := time.Now(); time.Since(lastNews) < patience+time.Minute; {
		if c.react(false) {
			lastNews = time.Now()
		}
		for len(c.jobs) < total && len(c.open) < 2*len(jobMix) {
			c.give()
		}
		for ; x.retried < len(c.reported); x.retried++ {
			// It is refused if a press has settled the delivery meanwhile.
			x.in.launch("deliveries", "retry", c.reported[x.retried]).exitCode()
		}
		if len(c.open) == 0 && len(c.jobs) >= total {
			if x.in.settle(); !c.react(false) && !x.awaitsReport() {
				return
			}
		}
		select {
		case <-x.wire.news:
		case <-time.After(pollEvery):
		}
	}
	c.open = nil // the check names them
}

// awaitsReport only tells how long to wait. A card whose person has another copy is not reported, nor is a report.
func (x *torture) awaitsReport() bool {
	return slices.ContainsFunc(cliJSON[[]delivery](x.in, "deliveries", "list", "--limit", "0"), func(d delivery) bool {
		return d.State == "unknown" && d.Kind != "card" && d.Subject != "health" && !strings.HasPrefix(d.Person, "guest")
	})
}

func (x *torture) collect(began time.Time) {
	x.leftovers = x.crowd.pressLeftovers()
	x.in.waitForStatuses()
	x.leftStatuses = x.crowd.pressStatuses()
	waitFor(x.in.t, "the last presses to be taken", func() bool { return x.in.tg.Unconfirmed() == 0 })
	x.in.settle()
	x.in.waitForStatuses()
	x.in.stop()
	x.statuses = x.wire.statusPosts()
	x.minutes = int(time.Now().Truncate(time.Minute).Sub(began.Truncate(time.Minute)) / time.Minute)
	x.jobs, x.sent, x.calls = x.crowd.jobs, x.wire.postsFrom(0), x.wire.targetCalls()
	x.collectGuests()
	x.strangers = x.readTags()
	statuses := 0
	for _, c := range x.crowd.allChats() {
		statuses += len(c.with(statusMark))
		for _, p := range c.posts() {
			x.shown = append(x.shown, shownPost{c.name, p})
		}
	}
	verify := x.in.launch("audit", "verify")
	verify.exitCode()
	x.audit = verify.stdout.String() + verify.stderr.String()
	assert.Len(x.in.t, x.in.target.calls(), len(x.calls), "the wire and the target disagree")
	assert.Equal(x.in.t, len(x.shown)-statuses, len(x.sent), "the wire and the messengers disagree")
	assert.Empty(x.in.t, x.in.model.Refusals())
}
