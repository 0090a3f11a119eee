package commands

import (
	"strings"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/channel/words"
	"countersign/engine/control"
	"countersign/taskboard"
)

// longestQuote is how much of a task's text and result its report shows.
const longestQuote = 1000

func (r *request) delegate() (channel.Text, error) {
	agent, text := firstWord(r.args)
	t, err := r.control.Delegate(r.tx, r.by, control.Delegation{Agent: strings.TrimRight(agent, ":,"), Text: text, Files: r.Files, ReportTo: r.Address()})
	return say("Task ", relay.Strong(t.ID), " is with ", t.Assignee, ": ", t.Title, "\nThe answer will come here."), err
}

func (r *request) cancel() (channel.Text, error) {
	t, err := r.control.Cancel(r.tx, r.by, r.args)
	return say("Canceled task ", t.ID, ": ", t.Title), err
}

func (r *request) tasks() (channel.Text, error) {
	tasks, err := taskboard.Current(r.tx, listRows+1)
	if err != nil || len(tasks) == 0 {
		return say("There are no open or recent tasks. ", relay.Command("delegate AGENT TEXT"), " makes one."), err
	}
	var rows []channel.Block
	for _, t := range tasks {
		rows = append(rows, relay.Line("• ", t.ID, " · ", t.Standing(), " · ", t.Assignee, " · ", t.Title))
	}
	return listing("Tasks", rows, "countersign task list"), nil
}

func (r *request) task() (channel.Text, error) {
	t, err := control.ReportOnTask(r.tx, r.args)
	if err != nil {
		return nil, err
	}
	facts := []channel.Block{relay.Line(relay.Strong("Task "+t.ID), ": ", t.Title)}
	for _, fact := range t.Facts(r.control.Roster().Zone) {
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

func quote(text string) channel.Block {
	return channel.Block{Kind: channel.QuoteBlock, Spans: []channel.Span{{Text: words.Shorten(text, longestQuote)}}}
}
