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
	"countersign/engine/internal/workflow"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

// A Run is an agent's work from one input to its answer, with the tokens and money that it used.
type Run = journal.Run

// A RunReport is a run and its tool calls.
type RunReport struct {
	Run
	Calls []journal.CallRecord `json:"calls"`
	// HasOutput means that [Outputs] has what some of its calls printed.
	HasOutput bool `json:"has_output,omitempty"`
}

// Runs returns the newest runs.
func Runs(q store.Querier, limit int) ([]Run, error) { return journal.LatestRuns(q, "", limit) }

// ReportOnRun returns a run's report.
func ReportOnRun(q store.Querier, id string) (r RunReport, err error) {
	if r.Run, err = journal.GetRun(q, id); err != nil {
		return r, err
	}
	if r.HasOutput, err = journal.HasOutputs(q, r.ID); err != nil {
		return r, err
	}
	r.Calls, err = journal.Calls(q, r.Run)
	return r, err
}

// RunsBefore returns the runs whose Number is below before, newest first.
func RunsBefore(q store.Querier, before int64, limit int) ([]Run, error) {
	return journal.RunsBefore(q, before, limit)
}

// Journal returns a run's messages.
func Journal(q store.Querier, r Run) ([]model.Message, error) {
	entries, err := journal.History(q, r.Conversation, r.Number, r.Number)
	messages := make([]model.Message, len(entries))
	for i, e := range entries {
		messages[i] = e.Message
		messages[i].Role = e.Speaker()
	}
	return messages, err
}

// QueuedInputs returns how many messages and outcomes wait for a run.
func QueuedInputs(q store.Querier) (int, error) { return journal.CountInputs(q) }

// maxNoteLength is in characters. A longer one is refused, so that none of it is lost.
const maxNoteLength = 2000

// Dismiss ends the warning about something that failed or is unknown, after an
// approver has looked into it. The id is that of a proposal, of a run whose call needed
// no card, or of a delivery. It returns a sentence that says what was done.
func (c *Control) Dismiss(tx *store.Tx, by Actor, id, whatHappened string) (string, error) {
	if err := by.MustBeApprover("dismiss a warning"); err != nil {
		return "", err
	}
	note := "checked by " + by.Name()
	if whatHappened = strings.TrimSpace(whatHappened); whatHappened != "" {
		note += ": " + whatHappened
	}
	if len([]rune(whatHappened)) > maxNoteLength {
		return "", refusal.Errorf("nothing changed: say what happened in %d characters at most", maxNoteLength)
	}
	switch id = strings.ToLower(id); {
	case strings.HasPrefix(id, "d"):
		return "Dismissed " + id + ".", relay.Dismiss(tx, by.Audit, id)
	case strings.HasPrefix(id, "r"):
		return dismissCalls(tx, by, id, note)
	}
	p, err := c.Workflow.Approvals.Dismiss(tx, by.Audit, id, note)
	return "Recorded that " + p.ID + " was checked. Its warning has ended.", err
}

func dismissCalls(tx *store.Tx, by Actor, id, note string) (string, error) {
	run, err := journal.GetRun(tx, id)
	if err != nil {
		return "", err
	}
	dismissed, err := journal.DismissCalls(tx, run, note)
	if err != nil {
		return "", err
	}
	if !dismissed {
		return "", refusal.Errorf("nothing changed: %s has no call of unknown outcome that is still to be checked", run.ID)
	}
	return "Recorded that " + run.ID + " was checked. Its warning has ended.", audit.Append(tx, by.Audit, "call.dismissed", run.ID, audit.Detail{"finding": note})
}

// UncheckedCall is a call that needed no card, and whose unknown outcome nobody has dismissed.
type UncheckedCall = journal.UncheckedCall

// UncheckedCalls returns the newest calls that are still to be checked.
func UncheckedCalls(q store.Querier, limit int) ([]UncheckedCall, error) {
	return journal.UncheckedCalls(q, limit)
}

// An Output is all that a call printed.
type Output = journal.Output

// Outputs returns the outputs that are kept for a proposal, a run or a task. If there is none, it returns a [refusal.Error].
func Outputs(q store.Querier, id string) (outputs []Output, err error) {
	work, err := FindWork(q, id)
	if refusal.Is(err) {
		return nil, refusal.Errorf("no output is kept: %s", err)
	}
	if err != nil {
		return nil, err
	}
	ids, err := work.WithOutput(q)
	for _, id := range ids {
		more, err := journal.Outputs(q, id)
		if err != nil {
			return nil, err
		}
		outputs = append(outputs, more...)
	}
	return outputs, err
}

// MayRead reports whether a proposal may be described to the actor in a chat. What comes from
// a direct chat is for its person, the approvers and those who decide on it, and never for a room.
func (a Actor) MayRead(q store.Querier, p approvals.Proposal, direct bool) (bool, error) {
	owner, err := workflow.OwnerOf(q, p)
	return err == nil && (owner == "" || direct && (owner == a.Person.Name || a.IsApprover() || p.IsPutTo(a.Person))), err
}

const (
	// reportRows is the most of each kind that a task's report lists.
	reportRows = 20
	treeRows   = 100
)

// A TaskReport is a task and what has been done for it.
type TaskReport struct {
	taskboard.Task
	// Destination says in words where a timed task reports.
	Destination string `json:"-"`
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
	var errs [6]error
	r.Tree, errs[0] = appendTree(q, []Branch{}, r.ID, 1)
	r.Comments, errs[1] = taskboard.Comments(q, r.ID, reportRows)
	r.Proposals, errs[2] = approvals.OfTask(q, r.ID, reportRows)
	r.Runs, errs[3] = journal.LatestRuns(q, r.ID, reportRows)
	r.Deliveries, errs[4] = relay.DeliveriesAbout(q, r.ID, reportRows)
	if r.IsTimed() {
		r.Destination, errs[5] = r.Where(q, relay.Address{})
	}
	return r, errors.Join(errs[:]...)
}

func appendTree(q store.Querier, tree []Branch, id string, level int) ([]Branch, error) {
	children, err := taskboard.Children(q, id, reportRows)
	for _, child := range children {
		if err == nil && len(tree) < treeRows {
			tree, err = appendTree(q, append(tree, Branch{Level: level, Task: child}), child.ID, level+1)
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
	add(true, "Created", text.Time(r.CreatedAt, zone)+" by "+r.Creator())
	add(r.IsTimed(), "When", r.When(time.Now(), zone)+", "+r.Destination)
	add(r.Caution() != "", "Mind", r.Caution())
	add(r.Schedule != "", "Schedule", r.Schedule+" ("+r.Timezone+")")
	add(!r.DueAt.IsZero(), "Next run", text.Time(r.DueAt, zone))
	add(r.CatchUp > 0, "Catch up", "if at most "+text.Duration(r.CatchUp)+" late")
	add(r.MaxDataAge > 0, "Max data age", text.Duration(r.MaxDataAge))
	add(r.Late, "Late", "it was due "+text.Time(r.ScheduledFor, zone))
	for i, option := range r.Options {
		add(true, "Option "+strconv.Itoa(i+1), option)
	}
	add(r.Priority != 0, "Priority", strconv.Itoa(r.Priority))
	add(len(r.BlockedBy) > 0, "Blocked by", strings.Join(r.BlockedBy, ", "))
	add(r.Acceptance != "", "Acceptance", text.Line(r.Acceptance, 300))
	add(r.BudgetNano > 0, "Budget", text.Dollars(r.BudgetNano))
	spent := text.Dollars(r.SpentNano)
	if r.AttemptSpentNano != r.SpentNano {
		spent += " in all, " + text.Dollars(r.AttemptSpentNano) + " since its budget started again"
	}
	add(r.SpentNano > 0, "Spent", spent)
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
