package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store/text"
	"countersign/taskboard"
)

// silent are the actions that only prepare, or repeat, what another step tells.
var silent = []string{
	"task.claimed", "task.file_refused", "call.staged", "webhook.received", "search.made", "step.running", "identity.paged", "model.asked_again",
}

// deeds complete "WHO", for the actions that need no more words. The subject's id takes the place of the %s.
var deeds = map[string]string{
	"task.reopened": "reopened %s", "task.hurried": "started %s ahead of its time", "task.nudged": "sent a nudge about %s", "task.snoozed": "snoozed %s",
	"task.paused": "paused %s", "task.resumed": "resumed %s", "task.rescheduled": "rescheduled %s", "task.taken_over": "took over %s",
	"task.unblocked": "found that %s is no longer blocked", "task.redefined": "read a changed file for %s", "task.skipped": "skipped %s",
	"proposal.reminded": "reminded the approvers of %s", "proposal.escalated": "sent %s to the other approvers", "proposal.extended": "gave %s more time",
	"proposal.asked_again": "asked about %s again, as an approver was removed", "proposal.dismissed": "checked what became of %s",
	"call.dismissed": "checked what became of a call in %s", "run.stop": "told %s to stop", "budget.waiting": "held %s until the budget has room",
	"webhook.updated": "had news for %s", "webhook.closed": "reported that the event of %s is over", "undo.asked": "asked to undo the file changes of %s",
	"undo.done": "has undone the file changes of %s", "conversation.compacted": "summarised older messages in %s",
}

const lostCall = "budget.assumed"

// word puts a row into words. A step without Text is left out.
func (t *teller) word(r row) (Step, error) {
	task := t.task(r.Subject)
	switch {
	case slices.Contains(silent, r.Action), task != nil && task.Kind == taskboard.Action:
		return Step{}, nil
	case task != nil && task.FromFile() && r.noun != "task": // an agent or a secret may have the file's name
		return Step{}, nil
	case deeds[r.Action] != "":
		return Step{Kind: Note, Text: r.who() + " " + fmt.Sprintf(deeds[r.Action], r.Subject) + r.where(), Quote: r.field("finding", "reason", "cause")}, nil
	case r.Action == lostCall:
		return Step{Kind: Note, Text: "A model call was cut off, and is booked at its worst case of " + text.Cents(r.nano())}, nil
	case r.noun == "task" && task != nil:
		return t.wordTask(r, task)
	case r.noun == "run" && t.run(r.Subject) != nil:
		return t.wordEnd(t.run(r.Subject)), nil
	case r.noun == "call" && r.verb != "secret", r.Action == "trial.call":
		return t.wordCall(r), nil
	case r.noun == "proposal" && t.proposal(r.Subject) != nil:
		return t.wordProposal(r, t.proposal(r.Subject))
	case r.noun == "step":
		state := strings.ReplaceAll(r.verb, "_", " ")
		return Step{Kind: Outcome, Text: "Step " + r.field("step"), What: r.field("runbook"), Quote: r.field("cause", "outcome"), State: state}, nil
	}
	return wordOther(r), nil
}

// wordOther makes do for an action that a module has added.
func wordOther(r row) Step {
	return Step{
		Kind: Note, Text: r.who() + ": " + r.noun + " " + strings.ReplaceAll(r.verb, "_", " "),
		What: r.field("summary", "title", "command", "host"), Quote: r.field("cause", "reason"),
	}
}

func (t *teller) wordTask(r row, task *taskboard.Task) (s Step, err error) {
	switch status := taskboard.Status(r.verb); {
	case r.verb == "created":
		return wordRequest(r, task), nil
	case r.verb == "commented":
		s = Step{Kind: Request, Text: r.who() + " commented on " + task.ID + r.where()}
		s.Quote, err = t.takeComment(r)
		return s, err
	case !status.Ended() && status != taskboard.InReview && status != taskboard.Blocked:
		return wordOther(r), nil
	}
	s = Step{Kind: Report, Text: "Task " + task.ID + " " + endings[r.verb], State: r.verb}
	if personOf(r.Actor) != "" {
		deed := cmp.Or(closings[r.verb], "held")
		switch {
		case r.verb == "done" && task.Acceptance != "": // the result is that of whoever handed it in
			s.Text = r.who() + " accepted " + task.ID + r.where()
			return s, nil
		case r.verb == "done" && task.Question:
			deed = "answered"
		}
		s.Text = r.who() + " " + deed + " " + task.ID + r.where()
	}
	// Only the latest result is stored, and an agent's answer has a step of its own.
	answered := slices.ContainsFunc(t.runs, func(each run) bool { return each.Task == task.ID && each.EndedAt.Equal(r.At) })
	if string(task.Status) == r.verb && (task.FinishedAt.Equal(r.At) || r.latest) && !answered {
		s.Quote = task.Result
	}
	return s, nil
}

var (
	endings  = map[string]string{"done": "is done", "failed": "failed", "canceled": "was canceled", "in_review": "is ready for review", "blocked": "is blocked"}
	closings = map[string]string{"done": "finished", "in_review": "handed in", "canceled": "canceled", "failed": "gave up"}
)

func wordRequest(r row, task *taskboard.Task) Step {
	to := strings.ReplaceAll(strings.ReplaceAll(task.Assignee, ",", " and "), "@", "")
	switch {
	case task.Assignee == taskboard.Anyone:
		to = "a person"
	case task.Run != nil:
		to = "the runbook " + task.Run.Runbook
	}
	s := Step{Kind: Request, Text: r.who() + " gave " + to + " a task" + r.where(), Quote: task.Text}
	switch {
	case task.Part:
		s = Step{Kind: Note, Text: to + " got a part of it"}
	case task.Event != nil:
		s.What = task.Event.About
	case task.Scheduled && task.Parent != "" && !task.IsTimed():
		s.Text = "The schedule " + task.Parent + " came due, for " + to
	case task.FromFile():
		s.Text = "The task file " + task.ID + " gave " + to + " a task"
	case task.Assessed != nil:
		s.Text, s.Quote = "The guard asked "+to+" for an opinion", ""
	case task.Remind:
		s.Text = r.who() + " set a reminder" + r.where()
	case task.Trial:
		s.Text = r.who() + " started a trial of " + to + r.where()
	case task.Question:
		s.Text = r.who() + " asked " + to
	}
	return s
}

func (t *teller) wordEnd(r *run) Step {
	s := Step{Kind: Report, Text: r.Agent + " reported", Quote: t.answers[r.ID], Cost: &Cost{r.CostNano, !r.CostKnown}}
	switch task := t.task(r.Task); {
	case r.State != journal.Done:
		ending := map[journal.RunState]string{journal.Limited: " hit a limit", journal.Stopped: " was stopped"}[r.State]
		s.Text, s.What, s.State = r.Agent+cmp.Or(ending, " could not go on"), r.Cause, string(r.State)
	case task != nil && task.Status == taskboard.Done && task.Result == "" && task.FinishedAt.Equal(r.EndedAt):
		s.Text, s.Quote = r.Agent+" had nothing to report", "" // its answer was only the word that says so
	case s.Quote == "":
		s.Kind, s.Text = Note, r.Agent+" ended its turn"
	case slices.ContainsFunc(r.calls, func(c journal.CallRecord) bool { return c.State == journal.CallStaged }):
		s.Kind, s.Text = Note, r.Agent+" said"
	}
	return s
}

// attempts complete the agent's name, by the state of its call.
var attempts = map[string]string{
	"running": " is calling", "done": " called", "failed": " tried", "unknown": " tried", "refused": " was refused", "skipped": " did not get to",
}

func (t *teller) wordCall(r row) Step {
	s := Step{Kind: Call, Text: r.who() + attempts[r.verb], What: r.field("summary", "tool"), Quote: r.field("cause", "reason"), State: r.verb}
	switch {
	case r.noun == "trial":
		s.Text, s.State = r.who()+" rehearsed", r.field("state")
	case r.verb == "running" && !r.latest:
		return Step{}
	case attempts[r.verb] == "":
		return wordOther(r)
	case r.verb == "done" && r.detail["read_only"] == true:
		s.Text = r.who() + " looked"
	}
	if granted := t.granted[r.Subject+" "+s.What]; granted != "" {
		s.Text += " (" + granted + ")"
	}
	return s
}

var outcomes = map[string]string{
	"done": "It ran", "failed": "It failed", "unknown": "Whether it took effect is unknown", "running": "It is running",
	"expired": "Nobody decided in time, so it did not run", "withdrawn": "It was withdrawn, so it did not run",
}

func (t *teller) wordProposal(r row, p *approvals.Proposal) (Step, error) {
	s := Step{Kind: Decision, What: titleOf(p), State: r.verb}
	switch r.verb {
	case "staged":
		return t.wordCard(r, p)
	case "joined":
		return Step{Kind: Note, Text: r.who() + " asked for the same call", What: s.What}, nil
	case "allowed":
		return Step{Kind: Call, Text: r.who() + " called (" + cmp.Or(t.granted[p.ID+" "+p.Summary], withoutCard) + ")", What: s.What}, nil
	case "voted":
		s.Text, s.State = r.who()+" approved it"+r.where()+", as the first of two", "approved"
	case "approved":
		if s.Text = r.who() + " approved it" + r.where(); p.Granted != "" {
			s.Text += ", and allowed such calls " + cmp.Or(p.GrantedFor, "from then on")
		}
	case "rejected":
		s.Text, s.Quote = r.who()+" rejected it"+r.where(), r.field("reason")
	default:
		if outcomes[r.verb] == "" {
			return wordOther(r), nil
		}
		// A question's approval runs nothing.
		if r.verb == "running" && !r.latest || p.Kind() == approvals.Question && r.verb == "done" {
			return Step{}, nil
		}
		s.Kind, s.Text, s.Quote = Outcome, outcomes[r.verb], r.field("outcome", "reason")
	}
	return s, nil
}

func (t *teller) wordCard(r row, p *approvals.Proposal) (Step, error) {
	var asked []string
	if t.withPosts {
		copies, err := relay.Copies(t.q, p.ID)
		if err != nil {
			return Step{}, err
		}
		for _, c := range copies {
			asked = addNew(asked, c.To.Person)
		}
	}
	slices.Sort(asked)
	return Step{Kind: Card, Text: r.who() + " asked " + cmp.Or(strings.Join(asked, ", "), "the approvers") + " for approval", What: titleOf(p)}, nil
}
