package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"countersign/channel"
	"countersign/channel/channeltest"
)

// A record is what people did and what the servers saw. Nothing in it comes from the
// service's database, but for the verdict on the audit.
type record struct {
	jobs []*job
	// sent is each post as it was accepted, and shown as it reads in the end.
	sent  []sentPost
	shown []shownPost
	// leftovers are the cards that had buttons when all was done. Each was then pressed.
	leftovers []shownPost
	// statuses are the status messages, and leftStatuses those that were there when all was done. Each of those was then pressed.
	statuses     []sentPost
	leftStatuses []channel.Ref
	calls        []targetCall
	// approverChats names the chats that must be told of an unknown action.
	approverChats []string
	// minutes is how many began while the task for each minute existed.
	minutes int
	audit   string
	// baseline is from before the kills, and rounds from the one process after them.
	baseline usage
	rounds   []usage
	kills    int
	hits     map[window]int
	// departures are the people who were removed, and strangers the agents that are not who they were.
	departures []departure
	strangers  []string
	renames    int
}

// A job is one order, given in one of several ways.
type job struct {
	name, way, verb string
	// chat is where its answer belongs.
	chat    string
	presses []buttonPress
	// ofGuest means that who asked for it is removed before anyone approves it.
	ofGuest bool
}

type buttonPress struct {
	label, chat string
	at          int64
}

type sentPost struct {
	messenger string
	ref       channel.Ref
	text      string
	// kills is how many came before it.
	kills int
	// outlived is for a status message, and means that its process has certainly recorded its id.
	outlived bool
}

type shownPost struct {
	chat string
	channeltest.Post
}

type targetCall struct {
	call
	at int64
	// cut means that the caller was dead before it could learn the outcome.
	cut bool
}

const (
	openCard     = "🔐"
	lateReply    = "was already"
	unknownAlarm = "The outcome of an action is unknown"
)

var (
	proposalPattern = regexp.MustCompile(`\bp\d+\b`)
	cardStart       = regexp.MustCompile(`(?m)^(🔐 )?POST \S+ · (.* · )?p\d+$`)
	taskPattern     = regexp.MustCompile(`\bt\d+\b`)
)

// jobIn returns the job whose call a text shows, or "".
func jobIn(text string) string { return strings.TrimPrefix(pathPattern.FindString(text), "/") }

// A rule calls broken for each breach that it finds.
type rule func(r *ledger, broken func(format string, args ...any))

var tortureRules = map[string]rule{
	"answered": everyJobIsAnswered, "consent": noActionLacksConsent, "once": nothingIsDoneTwice,
	"unknown": unknownActionsAreReported, "truthful": outcomesAreTrue, "buttons": noCardStaysOpen,
	"repeats": repeatsAreMarked, "status": noStatusStays, "schedule": eachMinuteRunsOnce, "audit": theAuditVerifies,
	"removed": removedPeopleAreOut, "renamed": renamedAgentsStayThemselves, "flat": usageIsFlat, "tame": killsHitEveryWindow,
}

// check returns the breaches of each rule that has any.
func (r *record) check() map[string][]string {
	l, breaches := newLedger(r), map[string][]string{}
	for name, apply := range tortureRules {
		apply(l, func(format string, args ...any) {
			breaches[name] = append(breaches[name], fmt.Sprintf(format, args...))
		})
	}
	return breaches
}

// A ledger is a record, indexed by job.
type ledger struct {
	*record
	named map[string]*job
	// claims holds what the agent said of a job, in the job's own chat.
	claims map[string][]string
	// receipts holds the tasks that a command was said to have made.
	receipts map[string][]string
	callsOf  map[string][]targetCall
	cardsOf  map[string][]shownPost
	alarmed  map[string]bool
	// tooLate counts the replies to late presses, by proposal.
	tooLate map[string]int
}

func newLedger(r *record) *ledger {
	l := &ledger{
		record: r, named: map[string]*job{}, claims: map[string][]string{}, receipts: map[string][]string{},
		callsOf: map[string][]targetCall{}, cardsOf: map[string][]shownPost{}, alarmed: map[string]bool{}, tooLate: map[string]int{},
	}
	for _, j := range r.jobs {
		l.named[j.name] = j
	}
	for _, c := range r.calls {
		l.callsOf[jobIn(c.Path)] = append(l.callsOf[jobIn(c.Path)], c)
	}
	for _, p := range r.shown {
		for _, claim := range claimPattern.FindAllStringSubmatch(p.Text, -1) {
			if j := l.named[claim[1]]; j != nil && j.chat == p.chat {
				l.claims[j.name] = withOne(l.claims[j.name], claim[2])
			}
		}
		switch j := l.named[namePattern.FindString(p.Text)]; {
		case j != nil && strings.Contains(p.Text, unknownAlarm):
			l.alarmed[j.name] = l.alarmed[j.name] || slices.Contains(r.approverChats, p.chat)
		case strings.Contains(p.Text, lateReply):
			l.tooLate[proposalPattern.FindString(p.Text)]++
		case cardStart.MatchString(p.Text) && !strings.Contains(p.Text, "Approval void"):
			l.cardsOf[jobIn(p.Text)] = append(l.cardsOf[jobIn(p.Text)], p)
		case j != nil && j.chat == p.chat && (strings.Contains(p.Text, " is with ") || strings.Contains(p.Text, " is scheduled for ")):
			l.receipts[j.name] = withOne(l.receipts[j.name], taskPattern.FindString(p.Text))
		}
	}
	return l
}

func withOne(set []string, member string) []string {
	if slices.Contains(set, member) {
		return set
	}
	return append(set, member)
}

func (l *ledger) claimed(j *job, outcome string) bool {
	return slices.Contains(l.claims[j.name], outcome)
}

// Messages that queue up in one chat share a run. A call is "withheld" if one before it in that run did not succeed.
var lastWords = map[string][]string{
	"say": {"said"}, "put": {"done", "unknown", "withheld"}, "post": {"done", "unknown", "rejected", "withheld"}, "hand": {"returned", "unknown"},
	"cite": {"cited"}, "risk": {"halted"}, "slow": {"said"},
}

func everyJobIsAnswered(l *ledger, broken func(string, ...any)) {
	for _, j := range l.jobs {
		if j.ofGuest {
			continue
		}
		if !slices.ContainsFunc(lastWords[j.verb], func(word string) bool { return l.claimed(j, word) }) {
			broken("%s (%s, by %s) has no answer in %s, only %q", j.name, j.verb, j.way, j.chat, l.claims[j.name])
		}
		if slices.Contains([]string{byDelegate, byFanOut, bySchedule}, j.way) && len(l.receipts[j.name]) == 0 {
			broken("the command for %s has no reply in %s", j.name, j.chat)
		}
		if cards := l.cardsOf[j.name]; len(cards) > 0 && l.tooLate[proposalPattern.FindString(cards[0].Text)] < len(j.presses)-1 {
			broken("not every late press on %s has a reply; presses: %v", j.name, j.presses)
		}
	}
}

// approvedBy reports whether Approve was pressed before the time, and not behind a Reject
// in the same chat. Between chats, either may win.
func (j *job) approvedBy(at int64) bool {
	var rejectedIn []string
	for _, p := range j.presses {
		if p.label == "Reject" {
			rejectedIn = append(rejectedIn, p.chat)
		} else if p.at < at && !slices.Contains(rejectedIn, p.chat) {
			return true
		}
	}
	return false
}

func noActionLacksConsent(l *ledger, broken func(string, ...any)) {
	for _, c := range l.calls {
		switch j := l.named[jobIn(c.Path)]; {
		case j == nil || c.call != callFor(j.verb, j.name):
			broken("nobody asked for %v", c.call)
		case j.verb == "risk":
			broken("%s ran although it had been taken back", j.name)
		case j.verb == "post" && !j.approvedBy(c.at):
			broken("%s ran at %d without approval; presses: %v", j.name, c.at, j.presses)
		}
	}
}

func nothingIsDoneTwice(l *ledger, broken func(string, ...any)) {
	for _, j := range l.jobs {
		if n := len(l.callsOf[j.name]); n > 1 {
			broken("%s reached the target %d times", j.name, n)
		}
		if tasks := l.receipts[j.name]; len(tasks) > 1 {
			broken("%s became the tasks %v", j.name, tasks)
		}
		var proposals []string
		for _, card := range l.cardsOf[j.name] {
			proposals = withOne(proposals, proposalPattern.FindString(card.Text))
		}
		if len(proposals) > 1 {
			broken("%s became the proposals %v", j.name, proposals)
		}
	}
}

func unknownActionsAreReported(l *ledger, broken func(string, ...any)) {
	for _, j := range l.jobs {
		cut := slices.ContainsFunc(l.callsOf[j.name], func(c targetCall) bool { return c.cut })
		if (cut || l.claimed(j, "unknown")) && !l.alarmed[j.name] {
			broken("no approver was told that the outcome of %s is unknown", j.name)
		}
	}
}

var headlineFor = map[string]string{"done": "Approved and done", "unknown": "outcome unknown", "rejected": "Rejected"}

func outcomesAreTrue(l *ledger, broken func(string, ...any)) {
	for _, j := range l.jobs {
		calls := l.callsOf[j.name]
		if l.claimed(j, "done") && !slices.ContainsFunc(calls, func(c targetCall) bool { return !c.cut }) {
			broken("%s is said to be done, but the target answered no such call", j.name)
		}
		if l.claimed(j, "rejected") && (len(calls) > 0 || !slices.ContainsFunc(j.presses, func(p buttonPress) bool { return p.label == "Reject" })) {
			broken("%s is said to be rejected, with %d calls and the presses %v", j.name, len(calls), j.presses)
		}
		stopsIt := func(other *job) bool {
			return other.name < j.name && other.chat == j.chat && (l.claimed(other, "rejected") || l.claimed(other, "unknown"))
		}
		if l.claimed(j, "withheld") && (len(calls) > 0 || !slices.ContainsFunc(l.jobs, stopsIt)) {
			broken("%s is said to be withheld, but it has %d calls, or no job before it in its chat went wrong", j.name, len(calls))
		}
		for _, card := range l.cardsOf[j.name] {
			for outcome, headline := range headlineFor {
				if l.claimed(j, outcome) && len(card.Buttons) == 0 && !strings.Contains(card.Text, headline) && !l.lostItsID(card) {
					broken("%s is %s, but its card in %s reads %.200q", j.name, outcome, card.chat, card.Text)
				}
			}
		}
	}
}

// noCardStaysOpen allows for the one thing that Telegram makes impossible: to edit a post
// whose id was lost with the answer to its send. Such a card must close when it is pressed.
func noCardStaysOpen(l *ledger, broken func(string, ...any)) {
	for _, p := range l.shown {
		if len(p.Buttons) > 0 && !isStatus(p.Text) {
			broken("message %s in %s still has buttons: %.80q", p.Ref.ID, p.chat, p.Text)
		}
	}
	for _, left := range l.leftovers {
		if !l.lostItsID(left) {
			broken("message %s in %s kept its buttons though its id was known: %.80q", left.Ref.ID, left.chat, left.Text)
		}
	}
}

// lostItsID reports whether the service can have missed a card's id. The card must be the last
// post in its chat before a kill, and the next one its marked repeat, unless the two repeats
// that are allowed may have been used up.
func (l *ledger) lostItsID(shown shownPost) bool {
	at := slices.IndexFunc(l.sent, func(p sentPost) bool { return p.ref == shown.Ref })
	if at < 0 || l.sent[at].messenger != "telegram" {
		return false
	}
	card, later := l.sent[at], l.sent[at+1:]
	next := sentPost{kills: l.kills}
	if i := slices.IndexFunc(later, func(p sentPost) bool { return p.ref.Chat == card.ref.Chat }); i >= 0 {
		next = later[i]
	}
	repeated := strings.Contains(next.text, repeatMark) && jobIn(next.text) == jobIn(card.text)
	return next.kills > card.kills && (repeated || next.kills > card.kills+2 || strings.Contains(card.text, repeatMark))
}

var markLine = regexp.MustCompile(`^.?` + repeatMark + `[^\n]*\n+`)

func repeatsAreMarked(l *ledger, broken func(string, ...any)) {
	type key struct{ chat, what string }
	seen, jobOf := map[key]int{}, map[string]*job{}
	for _, p := range l.sent {
		if j := l.named[jobIn(p.text)]; j != nil && strings.Contains(p.text, openCard) {
			jobOf[proposalPattern.FindString(p.text)] = j
		}
		// Rocket.Chat can look a message up, so there a mark excuses nothing.
		if p.messenger == "telegram" && strings.Contains(p.text, repeatMark) {
			continue
		}
		text, allowed := markLine.ReplaceAllString(p.text, ""), 1
		if j := jobOf[proposalPattern.FindString(text)]; j != nil && strings.Contains(text, lateReply) {
			allowed = len(j.presses) - 1 // each press after the first gets the same reply
			if j.ofGuest {
				allowed++ // the removal closed it, so the first press is late too
			}
		}
		// A claim that comes again in other company is a repeat too.
		whats := slices.Compact(slices.Sorted(slices.Values(claimPattern.FindAllString(text, -1))))
		if len(whats) == 0 {
			whats = []string{text}
		}
		for _, what := range whats {
			k := key{p.ref.Chat, what}
			if seen[k]++; seen[k] > allowed {
				broken("%s chat %s got %.120q again", p.messenger, p.ref.Chat, what)
			}
		}
	}
}

func eachMinuteRunsOnce(l *ledger, broken func(string, ...any)) {
	ticks := l.ticks()
	// The first minute may begin before the file is read, and the last one's run may be under way.
	// A run is also skipped while the last is unfinished.
	if ticks > l.minutes || ticks < (l.minutes-2)/2 {
		broken("the task for each minute ran %d times in %d minutes", ticks, l.minutes)
	}
}

func (r *record) ticks() (n int) {
	for _, p := range r.shown {
		n += strings.Count(p.Text, tickClaim)
	}
	return n
}

func theAuditVerifies(l *ledger, broken func(string, ...any)) {
	if !strings.Contains(l.audit, "The audit is intact") {
		broken("audit verify says: %s", l.audit)
	}
}

func usageIsFlat(l *ledger, broken func(string, ...any)) {
	if len(l.rounds) < 2 {
		broken("%d samples show no trend", len(l.rounds))
		return
	}
	if first := l.rounds[0]; first.exceeds(l.baseline) {
		broken("before the kills the service used %v, and after them %v", l.baseline, first)
	}
	if first, last := l.rounds[0], l.rounds[len(l.rounds)-1]; last.exceeds(first) {
		broken("one process grew from %v to %v", first, last)
	}
}

// quota is how many kills each window must get.
func quota(kills int) int { return max(1, kills/25) }

func killsHitEveryWindow(l *ledger, broken func(string, ...any)) {
	for _, w := range windows {
		if l.hits[w] < quota(l.kills) {
			broken("%d of %d kills hit the window %q, and %d must", l.hits[w], l.kills, w, quota(l.kills))
		}
	}
	if len(l.departures) == 0 || l.renames == 0 {
		broken("%d people were removed and %d agents renamed", len(l.departures), l.renames)
	}
	tally := l.tally()
	for _, what := range []string{"post done", "post rejected", "post unknown", "put done", "put unknown", "double presses", "cite cited", "risk halted", "slow said"} {
		if tally[what] == 0 {
			broken("the run had no case of %q", what)
		}
	}
}

// tally counts what the run was made of.
func (l *ledger) tally() map[string]int {
	n := map[string]int{}
	for _, j := range l.jobs {
		n["by "+j.way]++
		for _, word := range lastWords[j.verb] {
			if l.claimed(j, word) {
				n[j.verb+" "+word]++
			}
		}
		if len(j.presses) > 1 {
			n["double presses"]++
		}
	}
	for _, p := range l.sent {
		if strings.Contains(p.text, repeatMark) {
			n["marked repeats"]++
		}
	}
	return n
}
