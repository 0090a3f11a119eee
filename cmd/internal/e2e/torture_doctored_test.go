package e2e

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/channeltest"
)

const marked = repeatMark + ": this may have reached you already.\n\n"

func cardText(headline, proposal, name string) string {
	if headline == openCard {
		return openCard + " POST http://target/" + name + " · " + proposal
	}
	return "POST http://target/" + name + " · " + headline + " · " + proposal
}

// post adds a message that was never edited. The chat "alice" is on Telegram, and "room" on Rocket.Chat.
func (r *record) post(chat, text string) {
	ref := channel.Ref{Chat: chat, ID: strconv.Itoa(len(r.sent))}
	r.sent = append(r.sent, sentPost{messenger: map[string]string{"alice": "telegram", "room": "rocketchat"}[chat], ref: ref, text: text, kills: r.kills})
	r.shown = append(r.shown, shownPost{chat, channeltest.Post{Ref: ref, Text: text}})
}

// card adds a card that was sent open, and ends under the headline.
func (r *record) card(mark, headline, proposal, name string) {
	r.post("alice", mark+cardText(openCard, proposal, name))
	r.shown[len(r.shown)-1].Text = cardText(headline, proposal, name)
}

func (r *record) showing(text string) *shownPost {
	return &r.shown[slices.IndexFunc(r.shown, func(p shownPost) bool { return strings.Contains(p.Text, text) })]
}

// soundRecord has one case of all that a run may show without a fault.
func soundRecord() *record {
	approve, reject := buttonPress{"Approve", "alice", 1}, buttonPress{"Reject", "alice", 1}
	idle := usage{goroutines: 40, descriptors: 25, memoryMiB: 27}
	r := &record{
		jobs: []*job{
			{name: "j00000", way: byDelegate, verb: "say", chat: "room"},
			{name: "j00001", way: byChat, verb: "post", chat: "room", presses: []buttonPress{approve, approve}},
			{name: "j00002", way: byChat, verb: "post", chat: "room", presses: []buttonPress{reject, approve}},
			{name: "j00003", way: byChat, verb: "post", chat: "room", presses: []buttonPress{approve}},
			{name: "j00004", way: byChat, verb: "put", chat: "alice"},
			{name: "j00005", way: byChat, verb: "put", chat: "room"},
			{name: "j00006", way: byChat, verb: "put", chat: "room"},
			{name: "j00007", way: byReply, verb: "cite", chat: "room"},
			{name: "j00008", way: bySteering, verb: "risk", chat: "room"},
			{name: "j00009", way: bySlowChat, verb: "slow", chat: "room"},
		},
		calls: []targetCall{
			{call: callFor("post", "j00001"), at: 2}, {call: callFor("post", "j00003"), at: 2, cut: true},
			{call: callFor("put", "j00004"), at: 2}, {call: callFor("put", "j00005"), at: 2, cut: true},
		},
		approverChats: []string{"alice"}, minutes: 1, audit: "The audit is intact: 9 rows.",
		baseline: idle, rounds: []usage{idle, idle}, kills: 19, hits: map[window]int{},
		departures: []departure{{name: "guest0"}}, renames: 1,
	}
	for _, w := range windows {
		r.hits[w] = 1
	}
	r.post("room", "Task t1 is with ops: say j00000")
	r.post("room", "Report: j00000=said j00001=done j00002=rejected")
	r.post("room", "Report: j00003=unknown j00005=unknown j00006=withheld")
	r.post("room", "Minute · t2\nReport: "+tickClaim)
	r.post("alice", "Report: j00004=done")
	r.post("alice", marked+"Report: j00004=done")
	r.card("", "Approved and done", "p1", "j00001")
	r.leftovers = []shownPost{r.shown[len(r.shown)-1]}
	r.kills++
	r.card(marked, "Approved and done", "p1", "j00001")
	r.card("", "Rejected", "p2", "j00002")
	r.card("", "Approved, outcome unknown", "p3", "j00003")
	r.post("alice", "p1 was already approved by alice")
	r.post("alice", "p2 was already rejected by alice")
	r.post("alice", unknownAlarm+" · p3\nPOST http://target/j00003")
	r.post("alice", unknownAlarm+" · r9\nPUT http://target/j00005")
	r.post("room", "Report: j00007=cited j00008=halted j00009=said")
	r.statuses, r.leftStatuses = []sentPost{{messenger: "telegram", ref: channel.Ref{ID: "s"}}}, []channel.Ref{{ID: "s"}}
	r.post("alice", accessNotice+"guest0\nSchedules paused: t9.")
	return r
}

func TestTheTorturesCheckCatchesDoctoredRecords(t *testing.T) {
	require.Empty(t, soundRecord().check())
	cases := []struct {
		rule, fault string
		doctor      func(*record)
	}{
		{"answered", "an answer is lost", func(r *record) { r.showing("j00000=said").Text = "j00001=done j00002=rejected" }},
		{"answered", "an answer is in the wrong chat", func(r *record) { r.showing("j00000=said").chat = "alice" }},
		{"answered", "a command has no reply", func(r *record) { r.showing("is with").Text = "" }},
		{"answered", "a late press has no reply", func(r *record) { r.showing(lateReply).Text = "" }},
		{"consent", "nobody pressed", func(r *record) { r.jobs[3].presses = nil }},
		{"consent", "the call came before the press", func(r *record) { r.jobs[3].presses[0].at = 3 }},
		{"consent", "the call came after a rejection", func(r *record) { r.jobs[1].presses[0].label = "Reject" }},
		{"consent", "another call ran than was shown", func(r *record) { r.calls[0].Body += "&more" }},
		{"consent", "nobody asked", func(r *record) { r.calls = append(r.calls, targetCall{call: callFor("put", "j09999")}) }},
		{"consent", "a call ran after it was taken back", func(r *record) { r.calls = append(r.calls, targetCall{call: callFor("risk", "j00008")}) }},
		{"answered", "a reply lacks what it points at", func(r *record) { r.showing("=cited").Text = "j00007=blind j00008=halted j00009=said" }},
		{"status", "a status stays", func(r *record) {
			r.shown = append(r.shown, shownPost{"room", channeltest.Post{Text: statusMark, Buttons: []string{"Stop"}}})
		}},
		{"status", "a known status went only when pressed", func(r *record) { r.statuses[0].outlived = true }},
		{"status", "one on Rocket.Chat went only when pressed", func(r *record) { r.statuses[0].messenger = "rocketchat" }},
		{"once", "an approved call ran twice", func(r *record) { r.calls = append(r.calls, r.calls[1]) }},
		{"once", "an automatic call ran twice", func(r *record) { r.calls = append(r.calls, r.calls[2]) }},
		{"once", "a command made two tasks", func(r *record) { r.post("room", "Task t7 is with ops: say j00000") }},
		{"once", "a call got two proposals", func(r *record) { r.card("", "Rejected", "p9", "j00002") }},
		{"unknown", "an approved call has no alarm", func(r *record) { r.showing(unknownAlarm).Text = "" }},
		{"unknown", "no approver got the alarm", func(r *record) { r.showing("unknown · r9").chat = "room" }},
		{"truthful", "a call that never came is done", func(r *record) { r.calls = r.calls[1:] }},
		{"truthful", "a cut call is done", func(r *record) { r.calls[0].cut = true }},
		{"truthful", "nobody rejected", func(r *record) { r.jobs[2].presses = nil }},
		{"truthful", "a withheld call ran", func(r *record) { r.calls = append(r.calls, targetCall{call: callFor("put", "j00006")}) }},
		{"truthful", "a call is withheld without cause", func(r *record) { r.jobs[6].chat = "alice"; r.post("alice", "Report: j00006=withheld") }},
		{"truthful", "a card is stale", func(r *record) { r.showing("outcome unknown").Text = cardText("Approved", "p3", "j00003") }},
		{"buttons", "a card stays open", func(r *record) { r.showing("Rejected").Buttons = []string{"Approve"} }},
		{"buttons", "a known card closed only when pressed", func(r *record) { r.leftovers = append(r.leftovers, *r.showing("Rejected")) }},
		{"buttons", "a known repeat closed only when pressed", func(r *record) { r.leftovers = append(r.leftovers, r.shown[7]) }},
		{"repeats", "an answer comes again", func(r *record) { r.post("alice", "Report: j00004=done") }},
		{"repeats", "a claim comes again in another answer", func(r *record) { r.post("room", "Report: j00000=said") }},
		{"repeats", "a card comes again", func(r *record) { r.card("", "Rejected", "p2", "j00002") }},
		{"repeats", "Rocket.Chat gets a marked repeat", func(r *record) { r.post("room", marked+"Task t1 is with ops: say j00000") }},
		{"repeats", "a press gets two replies", func(r *record) { r.post("alice", "p1 was already approved by alice") }},
		{"schedule", "a minute runs twice", func(r *record) { r.post("room", "Minute · t3\nReport: "+tickClaim) }},
		{"schedule", "the schedule has stopped", func(r *record) { r.minutes = 10 }},
		{"audit", "the chain is broken", func(r *record) { r.audit = "row 7 was changed" }},
		{"removed", "a post follows the removal", func(r *record) { r.departures[0].heardSince = []string{"Report"} }},
		{"removed", "nobody is told", func(r *record) { r.showing(accessNotice).Text = "" }},
		{"removed", "their own call runs", func(r *record) { r.jobs[1].ofGuest = true }},
		{"renamed", "an agent starts afresh", func(r *record) { r.strangers = []string{"worker1-1"} }},
		{"tame", "nobody was removed", func(r *record) { r.departures = nil }},
		{"flat", "goroutines grow in one process", func(r *record) { r.rounds[1].goroutines += 9 }},
		{"flat", "descriptors grow in one process", func(r *record) { r.rounds[1].descriptors += 17 }},
		{"flat", "memory grows in one process", func(r *record) { r.rounds[1].memoryMiB += 33 }},
		{"flat", "the kills leave goroutines behind", func(r *record) { r.baseline.goroutines -= 9 }},
		{"flat", "there is one sample", func(r *record) { r.rounds = r.rounds[:1] }},
		{"tame", "no kill hit an action", func(r *record) { r.hits[midAction] = 0 }},
		{"tame", "a long run has the hits of a short one", func(r *record) { r.kills = 1000 }},
		{"tame", "nobody pressed twice", func(r *record) { r.jobs[1].presses, r.jobs[2].presses = r.jobs[1].presses[:1], r.jobs[2].presses[:1] }},
	}
	covered := map[string]bool{}
	for _, c := range cases {
		r := soundRecord()
		c.doctor(r)
		assert.Contains(t, r.check(), c.rule, c.fault)
		covered[c.rule] = true
	}
	assert.Equal(t, sortedKeys(tortureRules), sortedKeys(covered), "each rule needs a doctored record")
}
