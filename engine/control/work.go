package control

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

// NamedWork is a proposal, a run or a task, for the commands that take the id of any of them.
type NamedWork struct {
	ID, State string
	// Requester is the person who asked for it, if any.
	Requester string

	// owner is the person from whose direct chat it comes. The others are the ids of what it is part of.
	owner, run, task string
	// awaits is what a task waits for or carries out.
	awaits []string
}

var (
	proposalID = regexp.MustCompile(`^p\d+$`)
	runID      = regexp.MustCompile(`^r\d+$`)
)

// FindWork returns the proposal, run or task with that id. An unknown id is a [refusal.Error].
func FindWork(q store.Querier, id string) (NamedWork, error) {
	switch id = strings.ToLower(id); {
	case proposalID.MatchString(id):
		return findProposal(q, id)
	case runID.MatchString(id):
		return findRun(q, id)
	}
	t, err := taskboard.Get(q, id)
	if refusal.Is(err) {
		err = refusal.Errorf("%q is not the id of a proposal, a run or a task; write it like p3, r7 or t2", text.Line(id, 60))
	}
	return NamedWork{ID: t.ID, State: string(t.Status), Requester: t.Requester, owner: t.PrivateTo(), task: t.ID, awaits: append(t.WaitingFor, t.Proposal)}, err
}

func findProposal(q store.Querier, id string) (NamedWork, error) {
	p, err := approvals.Get(q, id)
	if err != nil {
		return NamedWork{}, err
	}
	owner, err := workflow.OwnerOf(q, p)
	if err == nil && p.Kind() == approvals.ManualCall && p.Facts.Owner != "" {
		owner, err = ownerByTask(q, p)
	}
	return NamedWork{ID: p.ID, State: string(p.State), Requester: p.Requester, owner: owner, run: p.Run, task: p.Task}, err
}

// nobody is an owner whom no person's name matches.
const nobody = "~"

// ownerByTask returns whose private call a person's own call is, also after it has ended. The task that
// runs it follows when they are removed, so that a namesake inherits nothing.
func ownerByTask(q store.Querier, p approvals.Proposal) (string, error) {
	t, found, err := taskboard.FollowUp(q, p.ID)
	if !found {
		return nobody, err
	}
	return cmp.Or(t.Requester, nobody), nil
}

// RunbooksOf returns the proposals of the runbooks that are running for a task, which its end does not stop.
func RunbooksOf(q store.Querier, task string) ([]string, error) { return workflow.RunbooksOf(q, task) }

func findRun(q store.Querier, id string) (NamedWork, error) {
	r, err := journal.GetRun(q, id)
	if err != nil {
		return NamedWork{}, err
	}
	c, err := journal.GetConversation(q, r.Conversation)
	return NamedWork{ID: r.ID, State: string(r.State), Requester: c.With.Person, owner: c.Owner(), task: r.Task}, err
}

// Includes reports whether the proposal or run with that id is part of the work, however far down.
func (w NamedWork) Includes(q store.Querier, id string) (bool, error) {
	part, err := FindWork(q, id)
	if err != nil || part.run == w.ID || slices.Contains(w.awaits, id) {
		return err == nil, err
	}
	above, err := taskboard.Ancestry(q, part.task)
	return slices.Contains(above, w.ID), err
}

// MustSeeWork refuses to show a proposal's or a run's output in a chat, unless the actor may read it and its task there.
func (a Actor) MustSeeWork(q store.Querier, id string, direct bool) error {
	w, err := FindWork(q, id)
	if err != nil {
		return err
	}
	private, entitled := w.owner != "", w.owner == "" || w.owner == a.Person.Name || a.IsApprover()
	if w.task != "" {
		t, err := taskboard.Get(q, w.task)
		if err != nil && !refusal.Is(err) { // retention may have deleted it
			return err
		}
		private, entitled = private || IsPrivateTask(q, t), entitled && a.MaySee(q, t)
	}
	if !entitled && proposalID.MatchString(w.ID) { // whoever decides on a call may follow it
		p, err := approvals.Get(q, w.ID)
		if err != nil {
			return err
		}
		entitled = p.IsPutTo(a.Person)
	}
	switch {
	case !entitled:
		return refusal.Errorf("%s comes from a direct chat, so only its person and approvers can read it", w.ID)
	case private && !direct:
		return refusal.Errorf("%s comes from a direct chat, so it is not shown in a room; ask for it in your direct chat", w.ID)
	}
	return nil
}

// runsSearched is how many of a schedule's latest runs are searched for output.
const runsSearched = 20

// WithOutput returns the ids of the proposals and runs that have the work's output. Of a schedule, that is the
// latest run's that has any. If there is none, it returns a [refusal.Error].
func (w NamedWork) WithOutput(q store.Querier) ([]string, error) {
	ids, err := w.withOutput(q)
	if err != nil || len(ids) > 0 {
		return ids, err
	}
	if w.State == string(approvals.Running) || w.State == string(taskboard.InProgress) {
		return nil, refusal.Errorf("no output is kept for %s yet, as it has not ended; tail shows what a running runbook has printed so far", w.ID)
	}
	return nil, refusal.Errorf("no output is kept for %s, which is %s; output is kept of runbooks, and of calls that failed or printed more than was shown", w.ID, w.State)
}

func (w NamedWork) withOutput(q store.Querier) (ids []string, err error) {
	candidates, err := w.calls(q)
	if err != nil {
		return nil, err
	}
	for _, id := range candidates {
		has, err := journal.HasOutputs(q, id)
		if err != nil {
			return nil, err
		}
		if has {
			ids = append(ids, id)
		}
	}
	if len(ids) > 0 || w.task != w.ID {
		return ids, nil
	}
	children, err := taskboard.Children(q, w.ID, runsSearched)
	for _, child := range slices.Backward(children) {
		if !child.Scheduled {
			continue
		}
		if ids, err = (NamedWork{ID: child.ID, task: child.ID}).withOutput(q); err != nil || len(ids) > 0 {
			break
		}
	}
	return ids, err
}

// calls returns the ids under which the output of the work's own calls may be kept.
func (w NamedWork) calls(q store.Querier) ([]string, error) {
	if proposalID.MatchString(w.ID) {
		return []string{w.ID}, nil
	}
	if runID.MatchString(w.ID) {
		staged, err := approvals.IDsOfRun(q, w.ID)
		return append([]string{w.ID}, staged...), err
	}
	t, err := taskboard.Get(q, w.ID)
	if err != nil || t.Proposal != "" {
		return []string{t.Proposal}, err
	}
	runs, err := journal.LatestRuns(q, w.ID, reportRows)
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, r := range slices.Backward(runs) {
		ids = append(ids, r.ID)
	}
	proposals, err := approvals.OfTask(q, w.ID, -1)
	for _, p := range proposals {
		ids = append(ids, p.ID)
	}
	return ids, err
}
