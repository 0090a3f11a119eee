package jobs

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	// mostRows is how many audit rows a story is told from. The newest count.
	mostRows = 300
	// mostOfOnePart is how many messages, comments or deliveries are read of one part.
	mostOfOnePart = 100
	// longestQuote is in characters, and has room for any comment. The run or the task has all of a longer text.
	longestQuote = 10_000
	// longestResult is far more than a list shows, so that the list can still mask a value that becomes a secret later.
	longestResult = 2000
)

// A Story is a job from its start to its end.
type Story struct {
	Job
	Steps []Step `json:"steps"`
	// Shortened means that earlier steps are left out, as there are too many or retention has deleted them.
	Shortened bool `json:"shortened"`
	// OpenProposals are those that have not ended, oldest first.
	OpenProposals []approvals.Proposal `json:"-"`
}

// A Step is one thing that happened.
type Step struct {
	At   time.Time `json:"at"`
	Kind Kind      `json:"kind"`
	// Text holds only the program's words, and names. What is the call or the event that it is about, and Quote what someone wrote.
	Text  string `json:"text"`
	What  string `json:"what,omitempty"`
	Quote string `json:"quote,omitempty"`
	// State is set if the step is a result, such as "done" or "rejected".
	State string `json:"state,omitempty"`
	// Subject is the id of the task, run or proposal.
	Subject string `json:"subject"`
	// Cost is set at the end of a run.
	Cost *Cost `json:"cost,omitempty"`

	// person is who took the step, if a person did.
	person string
}

// A Kind says what sort of thing a step is.
type Kind string

// The kinds of step.
const (
	Request  Kind = "request" // a message, an alert or a task
	Call     Kind = "call"
	Card     Kind = "card"
	Decision Kind = "decision"
	Outcome  Kind = "outcome"
	Report   Kind = "report" // an answer or a result
	Note     Kind = "note"
)

// Tell returns the story of the job that a task, run or proposal belongs to. An unknown id is a [refusal.Error].
func Tell(q store.Querier, id string) (Story, error) {
	job, err := Of(q, id)
	if err != nil {
		return Story{}, err
	}
	p, err := loadParts(q, job)
	if err != nil {
		return Story{}, err
	}
	if len(p.ids) == 0 {
		return Story{}, errNoJob(id)
	}
	return (&teller{parts: p, q: q, withPosts: true}).tell()
}

// A teller gathers the steps of one story.
type teller struct {
	*parts
	q store.Querier
	// withPosts adds where cards and reports were sent, which the index has no use for.
	withPosts bool
	steps     []Step
	granted   grants
	// answers holds each run's last words, and comments those of each task that no step has taken yet.
	answers  map[string]string
	comments map[string][]taskboard.Comment
	// since is the time of the oldest audit row that is told, if there are older ones.
	since time.Time
}

func (t *teller) tell() (s Story, err error) {
	rows, err := t.readRows()
	if err != nil {
		return s, err
	}
	if t.granted, err = findGrants(t.q, rows); err != nil {
		return s, err
	}
	t.chargeLostCalls(rows)
	if s.Job, err = t.summary(t.q, t.granted); err != nil {
		return s, err
	}
	s.Shortened = !t.since.IsZero() || !t.isWhole()
	// What happened to a proposal before this job joined it is another job's story.
	rows = slices.DeleteFunc(rows, func(r row) bool { return r.At.Before(s.StartedAt) && slices.Contains(t.joined, r.Subject) })
	// Of the steps that share a transaction, and so a time, words come first and their delivery last.
	if err := t.addMessages(); err != nil {
		return s, err
	}
	if err := t.addRows(rows); err != nil {
		return s, err
	}
	if err := t.addDeliveries(); err != nil {
		return s, err
	}
	slices.SortStableFunc(t.steps, func(a, b Step) int { return a.At.Compare(b.At) })
	s.Steps, s.Result = append([]Step{}, t.steps...), t.result()
	for _, p := range t.proposals {
		if p.State == approvals.Pending || p.State == approvals.Approved || p.State == approvals.Running {
			s.OpenProposals = append(s.OpenProposals, p)
		}
	}
	return s, nil
}

// readRows returns the job's newest audit rows, oldest first.
func (t *teller) readRows() ([]row, error) {
	entries, older, err := audit.About(t.q, slices.Concat(t.ids, t.joined), 0, mostRows)
	if err != nil {
		return nil, err
	}
	rows, seen := make([]row, len(entries)), map[string]bool{}
	for i, e := range entries {
		rows[len(rows)-1-i], seen[e.Subject] = newRow(e, !seen[e.Subject]), true
	}
	if older != 0 {
		t.since = rows[0].At
	}
	return rows, nil
}

// chargeLostCalls adds to each run what the budget has booked for its model calls that a crash cut off.
func (t *teller) chargeLostCalls(rows []row) {
	for _, each := range rows {
		if r := t.run(each.Subject); each.Action == lostCall && r != nil {
			r.CostNano, r.CostKnown = r.CostNano+each.nano(), false
		}
	}
}

// add leaves out a step from before the rows that are told, unless it is a request.
func (t *teller) add(s Step) {
	if !s.At.Before(t.since) || s.Kind == Request {
		s.What, s.Quote = text.Line(s.What, 2*longestLine), text.Shorten(strings.TrimSpace(s.Quote), longestQuote)
		t.steps = append(t.steps, s)
	}
}

// result is that of the first task. Without one it is the last answer to the chat.
func (t *teller) result() string {
	if first := t.task(t.job); first != nil {
		return text.Shorten(first.Result, longestResult)
	}
	for _, r := range slices.Backward(t.runs) {
		if answer := cmp.Or(r.Cause, t.answers[r.ID]); answer != "" && r.Task == "" {
			return text.Shorten(answer, longestResult)
		}
	}
	return ""
}

func (t *teller) addRows(rows []row) error {
	t.comments = map[string][]taskboard.Comment{}
	for _, r := range rows {
		s, err := t.word(r)
		if err != nil {
			return err
		}
		if s.Text != "" {
			s.At, s.Subject, s.person = r.At, r.Subject, personOf(r.Actor)
			t.add(s)
		}
	}
	return nil
}

// takeComment returns the text of the comment that a row records, unless that has been deleted.
func (t *teller) takeComment(r row) (_ string, err error) {
	comments, loaded := t.comments[r.Subject]
	if !loaded {
		if comments, err = taskboard.Comments(t.q, r.Subject, mostOfOnePart); err != nil {
			return "", err
		}
	}
	var content string
	if i := slices.IndexFunc(comments, func(c taskboard.Comment) bool { return c.At.Equal(r.At) }); i >= 0 {
		content, comments = comments[i].Text, comments[i+1:]
	}
	t.comments[r.Subject] = comments
	return content, nil
}
