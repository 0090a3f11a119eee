package commands

import (
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

// longestQuote is how much of a task's text and result its report shows.
const longestQuote = 1000

// mayShow reports whether the task's text may be posted where the request came from.
func (r *request) mayShow(t taskboard.Task) bool {
	return r.by.MaySee(r.tx, t) && (r.Place.Direct || !control.IsPrivateTask(r.tx, t))
}

func (r *request) title(t taskboard.Task) string {
	if !r.mayShow(t) {
		return "(private)"
	}
	return t.Title
}

func (r *request) done() (channel.Text, error) {
	id, answer := firstWord(r.args)
	t, err := r.control.Done(r.tx, r.by, id, answer)
	if t.Acceptance != "" && t.Status != taskboard.InReview {
		return say("Task ", t.ID, " is up for review: ", r.title(t)), err
	}
	return say("Marked task ", t.ID, " as done: ", r.title(t)), err
}

func review(accept bool) func(*request) (channel.Text, error) {
	return func(r *request) (channel.Text, error) {
		id, comment := firstWord(r.args)
		t, err := r.control.Review(r.tx, r.by, id, accept, comment)
		if accept && r.control.CanLearn(r.tx, t.ID) {
			return say("Accepted task ", t.ID, ". ", relay.Command("learn "+t.ID), " has ", t.Assignee, " propose a skill from it."), err
		}
		if accept {
			return say("Accepted task ", t.ID, "."), err
		}
		return say("Sent task ", t.ID, " back to ", t.Assignee, "."), err
	}
}

func (r *request) reopen() (channel.Text, error) {
	id, comment := firstWord(r.args)
	t, err := r.control.Reopen(r.tx, r.by, id, comment)
	return say("Reopened task ", t.ID, "; it is ", t.Standing(), "."), err
}

func (r *request) now() (channel.Text, error) {
	t, err := r.control.RunNow(r.tx, r.by, r.args)
	if err != nil {
		return nil, err
	}
	return r.withPauseNote(relay.Line("Running now as task ", t.ID, ": ", r.title(t)), t.Agents())
}

func (r *request) comment() (channel.Text, error) {
	id, text := firstWord(r.args)
	t, err := r.control.Comment(r.tx, r.by, id, text)
	return say("Added your comment to task ", t.ID, "."), err
}

func (r *request) snooze() (channel.Text, error) {
	id, howLong := firstWord(r.args)
	until, err := r.control.Snooze(r.tx, r.by, id, howLong)
	return say("No reminder about ", id, " before ", text.Time(until, r.control.Agents().Zone), "."), err
}

func (r *request) cancel() (channel.Text, error) {
	t, err := r.control.Cancel(r.tx, r.by, r.args)
	return say("Canceled task ", t.ID, ": ", r.title(t)), err
}

func (r *request) tasks() (channel.Text, error) {
	tasks, err := taskboard.Current(r.tx, listRows+1)
	if err != nil || len(tasks) == 0 {
		return say("There are no open or recent tasks. ", relay.Command("delegate AGENT TEXT"), " makes one."), err
	}
	var rows []channel.Block
	for _, t := range tasks {
		rows = append(rows, relay.Line("• ", t.ID, " · ", t.Standing(), " · ", t.Assignee, " · ", r.title(t)))
	}
	return listing("Tasks", rows, "countersign task list"), nil
}

func (r *request) task() (channel.Text, error) {
	t, err := control.ReportOnTask(r.tx, r.args)
	if err != nil {
		return nil, err
	}
	if t.Assessed != nil && !r.mayShow(t.Task) {
		return nil, refusal.Errorf("task %s is the security agent's, so only an approver can read it, in their direct chat", t.ID)
	}
	if !r.by.MaySee(r.tx, t.Task) {
		return nil, refusal.Errorf("task %s was given in %s's direct chat, so only they and approvers can read it", t.ID, t.Requester)
	}
	if !r.mayShow(t.Task) {
		return nil, refusal.Errorf("task %s was given in a direct chat, so it is not shown in a room; ask for it in your direct chat", t.ID)
	}
	facts := []channel.Block{relay.Line(relay.Strong("Task "+t.ID), ": ", t.Title)}
	for _, fact := range t.Facts(r.control.Agents().Zone) {
		facts = append(facts, relay.Line(fact.Name, ": ", fact.Value))
	}
	text := channel.Text{relay.Lines(facts...)}
	if t.Text != t.Title {
		text = append(text, quote(t.Text))
	}
	if t.Result != "" {
		text = append(text, relay.Line("Result:"), quote(t.Result))
	}
	return text, nil
}

func quote(content string) channel.Block {
	return channel.Block{Kind: channel.QuoteBlock, Spans: []channel.Span{{Text: text.Shorten(content, longestQuote)}}}
}
