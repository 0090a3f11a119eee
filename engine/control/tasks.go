package control

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/channel/words"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/taskboard"
)

const (
	maxOpenTasks = 200_000
	// reportRows is the most of each kind that a task's report lists.
	reportRows = 20
)

// A Delegation is work for an agent.
type Delegation struct {
	Agent    string
	Text     string
	Files    []channel.Attachment
	ReportTo relay.Address
}

// Delegate makes a task.
func (c *Control) Delegate(tx *store.Tx, by Actor, d Delegation) (taskboard.Task, error) {
	a, err := c.Roster().For(by.Person.Name, d.Agent)
	if err != nil {
		return taskboard.Task{}, err
	}
	if strings.TrimSpace(d.Text) == "" {
		return taskboard.Task{}, words.Refuse("say what %s is to do", a.ID)
	}
	open, err := taskboard.CountOpen(tx)
	if err != nil {
		return taskboard.Task{}, err
	}
	if open >= maxOpenTasks {
		return taskboard.Task{}, words.Refuse("%d tasks are open, which is the limit; cancel some first", open)
	}
	return taskboard.Create(tx, by.Stamp, taskboard.Task{
		Kind: taskboard.Work, Text: d.Text, Files: d.Files, Assignee: a.ID, Requester: by.Person.Name, ReportTo: d.ReportTo,
	})
}

// Cancel ends a task, stops its run and withdraws its proposals.
func (c *Control) Cancel(tx *store.Tx, by Actor, id string) (taskboard.Task, error) {
	t, err := taskboard.Get(tx, id)
	switch {
	case err != nil:
		return t, err
	case t.Requester != by.Person.Name && !by.IsApprover():
		return t, by.mustBeApprover("cancel someone else's task")
	case t.Status.Ended():
		return t, words.Refuse("task %s is %s already", t.ID, t.Status)
	}
	return t, c.flow.Cancel(tx, by.Stamp, t, "canceled by "+by.name())
}

// A TaskReport is a task and what has been done for it.
type TaskReport struct {
	taskboard.Task
	Proposals  []approvals.Proposal `json:"proposals"`
	Runs       []Run                `json:"runs"`
	Deliveries []relay.Delivery     `json:"deliveries"`
}

// ReportOnTask returns a task's report.
func ReportOnTask(q store.Querier, id string) (r TaskReport, err error) {
	if r.Task, err = taskboard.Get(q, id); err != nil {
		return r, err
	}
	if r.Proposals, err = approvals.OfTask(q, r.ID, reportRows); err != nil {
		return r, err
	}
	if r.Runs, err = journal.LatestRuns(q, r.ID, reportRows); err != nil {
		return r, err
	}
	r.Deliveries, err = relay.DeliveriesAbout(q, r.ID, reportRows)
	return r, err
}

// A Fact is one line of a report.
type Fact struct{ Name, Value string }

// Facts returns the report in words, apart from the task's title, text and result.
func (r TaskReport) Facts(zone *time.Location) []Fact {
	facts := []Fact{
		{"Status", r.Standing()},
		{"Assignee", r.Assignee},
		{"Created", words.Time(r.CreatedAt, zone) + " by " + cmp.Or(r.Requester, "the operator")},
	}
	if r.Parent != "" {
		facts = append(facts, Fact{"Part of", r.Parent})
	}
	for _, p := range r.Proposals {
		facts = append(facts, Fact{"Proposal " + p.ID, words.Line(markup.Visible(p.Summary), 120) + " – " + p.History()})
	}
	for _, run := range slices.Backward(r.Runs) {
		facts = append(facts, Fact{"Run " + run.ID, string(run.State) + "; " + Receipt(run)})
	}
	for _, d := range slices.Backward(r.Deliveries) {
		facts = append(facts, Fact{"Delivery " + d.ID, strings.TrimSpace(d.State + " (" + d.To + ") " + d.Cause)})
	}
	return facts
}
