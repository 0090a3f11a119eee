package e2e

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"countersign/channel/channeltest"
)

// killsPerGuest is how many kills pass, at least, from one guest to the next.
const killsPerGuest = 25

// A guest is an approver who is listed for a few kills. They ask for one call and approve
// another, and are removed before either has run.
type guest struct {
	name, agent string
	chat        chat
	// table is theirs in countersign.toml.
	table string
	// asked is their own job, and approved the one that they approve for someone else.
	asked, approved *errand
	steps           []func(*torture, *guest) bool
}

// A departure is what the record holds of a guest.
type departure struct {
	name string
	// heardSince are the posts that their chat got after they had been removed.
	heardSince []string
}

// churn runs between two lives. It renames an agent now and then, and takes the guest a step further.
func (x *torture) churn(newGuests bool) {
	x.crowd.resting = ""
	if x.aims.IntN(4) == 0 {
		x.renameOne()
	}
	if x.guest == nil && newGuests && len(x.guests) <= x.kills/killsPerGuest {
		x.guest = x.newGuest()
	}
	if g := x.guest; g != nil && g.steps[0](x, g) {
		if g.steps = g.steps[1:]; len(g.steps) == 0 {
			x.guest = nil
		}
	}
}

// renameOne moves an agent's folder, unless a command that names it may still be on its way.
// It returns the new id, or "".
func (x *torture) renameOne() string {
	c := x.crowd
	i := x.aims.IntN(len(c.agents)/2)*2 + 1 // task files name the others
	if slices.ContainsFunc(c.open, func(e *errand) bool { return e.agent == i && !e.taken }) {
		return ""
	}
	x.renames++
	id := fmt.Sprintf("worker%d-%d", i, x.renames)
	require.NoError(x.in.t, os.Rename(x.in.path("agents/"+c.agents[i]), x.in.path("agents/"+id)))
	c.agents[i] = id
	return id
}

// tagAgents gives each agent a memory that says which one it is.
func (x *torture) tagAgents() {
	for i, id := range x.crowd.agents {
		x.in.cli("memory", "set", id, "tag", strconv.Itoa(i))
	}
}

// readTags returns the agents that no longer have their own tag.
func (x *torture) readTags() (strangers []string) {
	type entry struct{ Agent, Text string }
	entries := cliJSON[[]entry](x.in, "memory", "list", "--limit", "0")
	for i, id := range x.crowd.agents {
		if !slices.Contains(entries, entry{id, strconv.Itoa(i)}) {
			strangers = append(strangers, id)
		}
	}
	return strangers
}

func hostOf(guest int) string { return fmt.Sprint("host", guest) }

func (x *torture) newGuest() *guest {
	n := len(x.guests)
	account := strconv.Itoa(3000 + n)
	g := &guest{name: fmt.Sprint("guest", n), agent: hostOf(n)}
	g.chat = x.in.addPerson(g.name, account).telegram()
	g.table = fmt.Sprintf("\n[people.%s]\nrole = \"approver\"\ntelegram = %q\n", g.name, account)
	g.steps = []func(*torture, *guest) bool{arrive, approveInAPause, leave, askTheOthers}
	x.guests, x.crowd.guestChats[account] = append(x.guests, g), g
	return g
}

func arrive(x *torture, g *guest) bool {
	c := x.crowd
	x.in.writeFile("countersign.toml", x.in.readFile("countersign.toml")+g.table)
	member := c.chats[len(c.chats)-2]
	g.asked, g.approved = c.note(byDelegate, "post", g.chat), c.note(byDelegate, "post", member)
	g.asked.ofGuest, c.open = true, append(c.open, g.approved)
	g.chat.say("!schedule " + g.agent + ` "* * * * *" say j99999`)
	g.chat.say("!delegate " + g.agent + " post " + g.asked.name)
	member.say("!delegate " + g.agent + " post " + g.approved.name)
	return true
}

// approveInAPause is what a thief would do, and what is done about it.
func approveInAPause(x *torture, g *guest) bool {
	cards := g.chat.cards() // read once, as an edit that was under way at the kill can still close one
	i := slices.IndexFunc(cards, func(p channeltest.Post) bool { return jobIn(p.Text) == g.approved.name })
	if i < 0 || len(g.asked.cards) == 0 {
		return false
	}
	x.in.cli("pause", g.agent)
	g.chat.press(cards[i], "Approve")
	return true
}

func leave(x *torture, g *guest) bool {
	i := slices.IndexFunc(g.chat.posts(), func(p channeltest.Post) bool { return jobIn(p.Text) == g.approved.name })
	if x.in.proposal(proposalPattern.FindString(g.chat.posts()[i].Text)).State != "approved" {
		return false
	}
	// Half of them are deleted from the file, which the service then finds at a start that may be killed.
	if len(x.guests)%2 == 0 {
		x.in.cli("people", "rm", g.name)
	} else {
		x.in.writeFile("countersign.toml", strings.Replace(x.in.readFile("countersign.toml"), g.table, "", 1))
	}
	x.wire.drain()
	x.departed[g.name] = len(g.chat.posts())
	x.in.alice.telegram().say("!resume " + g.agent)
	g.asked.labels = []string{"Approve"}
	x.crowd.toPress = append(x.crowd.toPress, g.asked)
	return true
}

func askTheOthers(x *torture, g *guest) bool {
	e := g.approved
	again := slices.DeleteFunc(slices.Clone(e.cards), func(p sentPost) bool { return !strings.Contains(p.text, "no longer counts") })
	if len(again) == 0 {
		return false
	}
	e.cards, e.labels = again, []string{[]string{"Approve", "Reject"}[x.aims.IntN(2)]}
	x.crowd.toPress = append(x.crowd.toPress, e)
	return true
}

// collectGuests moves what the guests were sent out of the record, whose rules are about those who stay.
func (x *torture) collectGuests() {
	x.sent = slices.DeleteFunc(x.sent, func(p sentPost) bool { return x.crowd.guestChats[p.ref.Chat] != nil })
	for _, g := range x.guests {
		d := departure{name: g.name}
		for _, p := range g.chat.posts()[x.departed[g.name]:] {
			d.heardSince = append(d.heardSince, p.Text)
		}
		x.departures = append(x.departures, d)
	}
}

const accessNotice = "Access has changed for "

// removedPeopleAreOut leaves their approvals to the rule of consent, which does not count them.
func removedPeopleAreOut(l *ledger, broken func(string, ...any)) {
	for _, d := range l.departures {
		for _, text := range d.heardSince {
			broken("%s was removed, and then got %.120q", d.name, text)
		}
		told := func(p shownPost) bool {
			return strings.Contains(p.Text, accessNotice+d.name+"\n") && strings.Contains(p.Text, "Schedules paused") && slices.Contains(l.approverChats, p.chat)
		}
		if !slices.ContainsFunc(l.shown, told) {
			broken("no approver was told which of %s's schedules were paused", d.name)
		}
	}
	for _, j := range l.jobs {
		if j.ofGuest && len(l.callsOf[j.name]) > 0 {
			broken("%s ran, although who asked for it had been removed", j.name)
		}
	}
}

// renamedAgentsStayThemselves leaves their open work to the rules that hold for every job.
func renamedAgentsStayThemselves(l *ledger, broken func(string, ...any)) {
	for _, id := range l.strangers {
		broken("%s has lost its memory, or has another's", id)
	}
}
