package workflow

import (
	"cmp"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	// ReportsTool is the name of the tool that returns [EarlierReports].
	ReportsTool = "earlier_reports"

	// reportsShown reports of reportBytes each fit in one result.
	reportsShown = 5
	reportBytes  = 5000
	// runsSearched is how far back a schedule's runs are looked through.
	runsSearched = 100
)

// ConversationToStart is [ConversationFor] for a task that is about to start.
//
// The runs of a schedule share one until it holds foreign text. The next run then gets a fresh one, and
// a note that says so. The old one is closed, but still receives the outcomes that it waits for.
func ConversationToStart(tx *store.Tx, t taskboard.Task) (c journal.Conversation, note string, err error) {
	schedule, err := sharedSchedule(tx, t)
	if err != nil {
		return c, "", err
	}
	if schedule != "" {
		if c, err = conversationOfLastAttempt(tx, t); err != nil || c.ID != 0 {
			return c, "", err
		}
	}
	if c, err = ConversationFor(tx, t); err != nil || schedule == "" {
		return c, "", err
	}
	if inherits, err := wouldInheritMark(tx, t, c); err != nil || !inherits {
		return c, "", err
	}
	if err := journal.Retire(tx, c.ID); err != nil {
		return c, "", err
	}
	if note, err = freshNote(tx, schedule); err != nil {
		return c, "", err
	}
	c, err = ConversationFor(tx, t)
	return c, note, err
}

// sharedSchedule returns the recurring task in whose conversation t is worked, or "".
func sharedSchedule(q store.Querier, t taskboard.Task) (string, error) {
	id, isTasks := strings.CutPrefix(t.ConversationKey, "task:")
	if !t.Scheduled || !isTasks || id == t.ID {
		return "", nil
	}
	owner, err := taskboard.Get(q, id)
	if err != nil || owner.Kind != taskboard.Recurring {
		return "", err
	}
	return id, nil
}

// conversationOfLastAttempt returns where a run that is sent back or reopened has read foreign text itself, as it
// needs that work before it. The conversation is zero if there is no such place any more.
func conversationOfLastAttempt(q store.Querier, t taskboard.Task) (none journal.Conversation, err error) {
	source, err := taint.Result(t.ID).Source(q)
	if err != nil || source == "" {
		return none, err
	}
	runs, err := journal.LatestRuns(q, t.ID, 1)
	if err != nil || len(runs) == 0 {
		return none, err
	}
	c, kept, err := journal.Unexpired(q, runs[0].Conversation)
	if err != nil || !kept || c.Agent != t.Assignee || c.With.Person != t.Requester {
		return none, err
	}
	return c, nil
}

// wouldInheritMark reports whether the conversation holds foreign text, or is about to, that the task does not bring itself.
func wouldInheritMark(q store.Querier, t taskboard.Task, c journal.Conversation) (bool, error) {
	if own, err := TaskSource(q, t); err != nil || own != "" {
		return false, err
	}
	if source, err := taint.Conversation(c.ID).Source(q); err != nil || source != "" {
		return source != "", err
	}
	return journal.ForeignInputWaits(q, c.ID)
}

// freshNote names open calls only by id and tool, as their arguments may be foreign text.
func freshNote(q store.Querier, schedule string) (string, error) {
	note := "This run starts fresh, because an earlier one read foreign text. " +
		ReportsTool + " shows their reports, if you need them; your outward calls may then need approval."
	runs, err := taskboard.Children(q, schedule, runsSearched)
	if err != nil {
		return "", err
	}
	var open []string
	for _, run := range runs {
		for _, id := range run.WaitingFor {
			if p, err := approvals.Get(q, id); err == nil && p.ID == id { // the others are tasks
				open = append(open, p.ID+" ("+p.Tool+")")
			}
		}
	}
	if len(open) == 0 {
		return note, nil
	}
	slices.Sort(open)
	return note + " Calls of earlier runs that are still open: " + text.Line(strings.Join(slices.Compact(open), ", "), 300) + ".", nil
}

// EarlierReports returns the latest results of the schedule that a run works for, newest first, and records that its
// conversation has read them. The source is that of any foreign text in them.
func (w *Workflow) EarlierReports(tx *store.Tx, r journal.Run) (reports, source string, err error) {
	runs, err := earlierRuns(tx, r)
	if err != nil {
		return "", "", err
	}
	var parts []string
	for _, run := range runs {
		from, err := resultSource(tx, run)
		if err != nil {
			return "", "", err
		}
		source = cmp.Or(source, taint.Relayed("an earlier report", from))
		parts = append(parts, run.ID+", "+string(run.Status)+", "+text.Time(run.CreatedAt, w.Settings().Zone)+":\n"+text.Ends(tx.Scrub(run.Result), reportBytes))
	}
	if len(parts) == 0 {
		return "No earlier run has reported anything.", "", nil
	}
	return strings.Join(parts, "\n\n"), source, Receive(tx, r.Conversation, Material{Private: "the reports of earlier runs"})
}

// earlierRuns returns the schedule's latest runs that have a result which r's conversation may see.
func earlierRuns(q store.Querier, r journal.Run) ([]taskboard.Task, error) {
	notScheduled := refusal.Errorf("only a run of a recurring task has earlier reports")
	if r.Task == "" {
		return nil, notScheduled
	}
	t, err := taskboard.Get(q, r.Task)
	if err != nil {
		return nil, err
	}
	schedule, err := sharedSchedule(q, t)
	if err != nil || schedule == "" {
		return nil, cmp.Or(err, notScheduled)
	}
	c, err := journal.GetConversation(q, r.Conversation)
	if err != nil {
		return nil, err
	}
	runs, err := taskboard.Children(q, schedule, runsSearched)
	runs = slices.DeleteFunc(runs, func(run taskboard.Task) bool {
		// The schedule may have been taken over from someone whose direct chat it reported to.
		private := run.PrivateTo() != "" && run.PrivateTo() != c.Owner()
		return private || run.Result == "" || run.Status == taskboard.Canceled
	})
	slices.Reverse(runs)
	return runs[:min(len(runs), reportsShown)], err
}
