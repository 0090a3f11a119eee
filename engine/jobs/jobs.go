// Package jobs tells what has been done, one job at a time.
//
// A job is all that follows from one message, task, alert, turn of a schedule or call by hand: its
// parts are tasks, runs and proposals. A [Story] is read from those parts and the audit. Lists come from
// an index, which [Index] brings up to date when someone asks, so that a message never waits for it.
//
// This package is not part of the promised API and may change.
package jobs

import (
	"embed"
	"regexp"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

// Schema is the package's tables. It must follow those of tasks, runs and proposals.
//
//go:embed migrations
var Schema embed.FS

// mostParts is how many of a job's parts are read, beside the first. The newest count.
const mostParts = 2000

// Of returns the id of the job that a task, run or proposal belongs to. An unknown id is a [refusal.Error].
func Of(q store.Querier, id string) (string, error) {
	job, found, err := store.Maybe(q, store.Column[string], `SELECT job FROM job_parts WHERE id = ?`, strings.ToLower(id))
	if err == nil && !found {
		// The first part may have been deleted for its age.
		job, found, err = store.Maybe(q, store.Column[string], `SELECT job FROM job_parts WHERE job = ? LIMIT 1`, strings.ToLower(id))
	}
	if err == nil && !found {
		err = errNoJob(id)
	}
	return job, err
}

func errNoJob(id string) error {
	return refusal.Errorf("there is no task, run or proposal %q; it may have been deleted for its age, and the audit still has its rows", text.Line(id, 60))
}

// PartsOf returns the ids of a job's parts, oldest first.
func PartsOf(q store.Querier, job string) ([]string, error) {
	return store.Values[string](q, `SELECT id FROM job_parts WHERE job = ?1 AND id = ?1
		UNION ALL SELECT id FROM (SELECT id FROM (SELECT number, id FROM job_parts WHERE job = ?1 AND id != ?1 ORDER BY number DESC LIMIT ?2) ORDER BY number)`,
		job, mostParts)
}

// parts are a job's records that are still stored, each kind oldest first.
type parts struct {
	job       string
	ids       []string
	tasks     []taskboard.Task
	runs      []run
	proposals []approvals.Proposal
	// joined are the ids of those proposals that belong to another job, which asked for the identical call first.
	joined []string
	// deleted are the ids of the parts that retention has taken.
	deleted []string
}

type run struct {
	journal.Run
	calls []journal.CallRecord
}

var numbered = regexp.MustCompile(`^([rp])\d+$`)

func loadParts(q store.Querier, job string) (*parts, error) {
	ids, err := PartsOf(q, job)
	if err != nil {
		return nil, err
	}
	p := &parts{job: job}
	for _, id := range ids {
		switch err := p.load(q, id); {
		case refusal.Is(err):
			p.deleted = append(p.deleted, id)
		case err != nil:
			return nil, err
		default:
			p.ids = append(p.ids, id)
		}
	}
	return p, p.loadJoined(q)
}

func (p *parts) loadJoined(q store.Querier) error {
	var awaited []string
	for _, r := range p.runs {
		for _, c := range r.calls {
			awaited = addNew(awaited, c.Proposal)
		}
	}
	for _, t := range p.tasks {
		awaited = append(awaited, t.WaitingFor...)
	}
	for _, id := range awaited {
		if match := numbered.FindStringSubmatch(id); match == nil || match[1] != "p" || p.proposal(id) != nil {
			continue
		}
		if err := p.load(q, id); err != nil && !refusal.Is(err) {
			return err
		}
		p.joined = append(p.joined, id)
	}
	return nil
}

func (p *parts) load(q store.Querier, id string) error {
	switch match := numbered.FindStringSubmatch(id); {
	case match == nil:
		t, err := taskboard.Get(q, id)
		if err == nil {
			p.tasks = append(p.tasks, t)
		}
		return err
	case match[1] == "p":
		proposal, err := approvals.Get(q, id)
		if err == nil {
			p.proposals = append(p.proposals, proposal)
		}
		return err
	}
	r, err := journal.GetRun(q, id)
	if err != nil {
		return err
	}
	calls, err := journal.Calls(q, r)
	p.runs = append(p.runs, run{r, calls})
	return err
}

func (p *parts) task(id string) *taskboard.Task {
	return find(p.tasks, func(t *taskboard.Task) bool { return t.ID == id })
}

func (p *parts) run(id string) *run { return find(p.runs, func(r *run) bool { return r.ID == id }) }

func (p *parts) proposal(id string) *approvals.Proposal {
	return find(p.proposals, func(p *approvals.Proposal) bool { return p.ID == id })
}

func find[T any](all []T, wanted func(*T) bool) *T {
	for i := range all {
		if wanted(&all[i]) {
			return &all[i]
		}
	}
	return nil
}

// isWhole is false once retention has deleted the job's beginning.
func (p *parts) isWhole() bool { return p.ids[0] == p.job }

// isListed is false for a job of which nothing is left, for a schedule, whose turns are the jobs, and for a task whose time is still to come.
func (p *parts) isListed() bool {
	first := p.task(p.job)
	return len(p.ids) > 0 && (first == nil || first.Kind != taskboard.Recurring && (!first.Waits() || len(p.ids) > 1))
}

// addNew appends a name that is not empty, unless the list has it.
func addNew(names []string, name string) []string {
	if name == "" || slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}
