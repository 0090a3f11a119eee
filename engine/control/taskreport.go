package control

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	// reportRows is the most of each kind that a task's report lists.
	reportRows = 20
	treeRows   = 100
)

// A TaskReport is a task and what has been done for it.
type TaskReport struct {
	taskboard.Task
	// Tree is the tasks below it, each followed by its own.
	Tree       []Branch             `json:"tree"`
	Comments   []taskboard.Comment  `json:"comments"`
	Proposals  []approvals.Proposal `json:"proposals"`
	Runs       []Run                `json:"runs"`
	Deliveries []relay.Delivery     `json:"deliveries"`
}

// A Branch is one task in a tree.
type Branch struct {
	// Level is 1 for a child.
	Level int `json:"level"`
	taskboard.Task
}

// ReportOnTask returns a task's report.
func ReportOnTask(q store.Querier, id string) (r TaskReport, err error) {
	if r.Task, err = taskboard.Get(q, id); err != nil {
		return r, err
	}
	var errs [5]error
	r.Tree, errs[0] = grow(q, []Branch{}, r.ID, 1)
	r.Comments, errs[1] = taskboard.Comments(q, r.ID, reportRows)
	r.Proposals, errs[2] = approvals.OfTask(q, r.ID, reportRows)
	r.Runs, errs[3] = journal.LatestRuns(q, r.ID, reportRows)
	r.Deliveries, errs[4] = relay.DeliveriesAbout(q, r.ID, reportRows)
	return r, errors.Join(errs[:]...)
}

func grow(q store.Querier, tree []Branch, id string, level int) ([]Branch, error) {
	children, err := taskboard.Children(q, id, reportRows)
	for _, child := range children {
		if err == nil && len(tree) < treeRows {
			tree, err = grow(q, append(tree, Branch{Level: level, Task: child}), child.ID, level+1)
		}
	}
	return tree, err
}

// A Fact is one line of a report.
type Fact struct{ Name, Value string }

// Facts returns the report in words, apart from the task's title, text and result.
func (r TaskReport) Facts(zone *time.Location) []Fact {
	var facts []Fact
	add := func(when bool, name, value string) {
		if when {
			facts = append(facts, Fact{name, value})
		}
	}
	add(true, "Status", r.Standing())
	add(true, "Assignee", r.Assignee)
	add(r.Kind == taskboard.Collector, "Waits for", string(cmp.Or(r.WaitFor, taskboard.All)))
	add(true, "Created", text.Time(r.CreatedAt, zone)+" by "+cmp.Or(r.Asker.Agent, r.Requester, "the operator"))
	add(r.Schedule != "", "Schedule", r.Schedule+" ("+r.Timezone+")")
	add(!r.DueAt.IsZero(), "Next run", text.Time(r.DueAt, zone))
	add(r.Late, "Late", "it was due "+text.Time(r.ScheduledFor, zone))
	add(r.Priority != 0, "Priority", strconv.Itoa(r.Priority))
	add(len(r.BlockedBy) > 0, "Blocked by", strings.Join(r.BlockedBy, ", "))
	add(r.Acceptance != "", "Acceptance", text.Line(r.Acceptance, 300))
	add(r.BudgetNano > 0, "Budget", text.Dollars(r.BudgetNano))
	add(r.SpentNano > 0, "Spent", text.Dollars(r.SpentNano))
	add(r.Parent != "", "Part of", r.Parent)
	add(r.Parent != "" && r.Root != r.Parent, "Root", r.Root)
	for _, b := range r.Tree {
		line := b.Standing() + " · " + b.Assignee + " · " + markup.Visible(b.Title)
		if b.Late {
			line += " · late"
		}
		if b.Status == taskboard.Canceled || b.Status == taskboard.Failed {
			line += " · " + text.Line(b.Result, 100)
		}
		add(true, strings.Repeat("│ ", b.Level-1)+"├ "+b.ID, line)
	}
	for _, c := range r.Comments {
		add(true, "Comment by "+c.Author, text.Line(c.Text, 300))
	}
	for _, p := range r.Proposals {
		add(true, "Proposal "+p.ID, text.Line(markup.Visible(p.Summary), 120)+" – "+p.History())
	}
	for _, run := range slices.Backward(r.Runs) {
		add(true, "Run "+run.ID, string(run.State)+"; "+run.Receipt())
	}
	for _, d := range slices.Backward(r.Deliveries) {
		add(true, "Delivery "+d.ID, strings.TrimSpace(d.State+" ("+d.To+") "+d.Cause))
	}
	return facts
}
