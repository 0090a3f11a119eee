package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	// mostActions is how many of a job's actions its summary names. The newest count.
	mostActions = 6
	longestLine = 200
)

// These states are a job's own. Otherwise it has that of its first task, or else of its last run or proposal.
const (
	// Waiting means that a person has to decide, answer or review.
	Waiting = "waiting"
	Working = "working"
	// Unknown means that nobody has found out yet whether one of its actions took effect.
	Unknown = "unknown"
	// ActionFailed means that it has ended in good order, but that the last thing that it tried to change has failed.
	ActionFailed = "action_failed"
)

// A Job sums up one job.
type Job struct {
	// ID is that of its first part.
	ID    string `json:"id"`
	Title string `json:"title"`
	// From says who or what began it: "alice in #ops", "the webhook alerts".
	From      string    `json:"from"`
	Agents    []string  `json:"agents"`
	State     string    `json:"state"`
	StartedAt time.Time `json:"started_at"`
	Calls     int       `json:"calls"`
	Cards     int       `json:"cards"`
	Cost
	// Actions are the newest proposals, and the newest calls that changed something without one. EarlierActions counts the rest.
	Actions        []Action `json:"actions"`
	EarlierActions int      `json:"earlier_actions"`
	// Result is the start of the last answer or result.
	Result string `json:"result"`

	// Number orders jobs by their start.
	Number int64 `json:"-"`
	// Share is what the agent and the day of a [Filter] have of the cost.
	Share Cost `json:"-"`
}

// A Cost is in billionths of a dollar. If Unpriced, it is only the known part.
type Cost struct {
	Nano     int64 `json:"cost_nano_usd"`
	Unpriced bool  `json:"cost_unknown"`
}

// Dollars writes the cost. One that is unknown is never shown as zero.
func (c Cost) Dollars() string {
	switch {
	case !c.Unpriced:
		return text.Cents(c.Nano)
	case c.Nano > 0:
		return "about " + text.Cents(c.Nano)
	}
	return "cost unknown"
}

// An Action is a call that was proposed, or that changed something.
type Action struct {
	// ID is that of its proposal, or else of its run.
	ID      string `json:"id"`
	Summary string `json:"summary"`
	State   string `json:"state"`
	// Consent says who decided, such as "approved by alice". It is empty if nobody has.
	Consent string `json:"consent"`

	at time.Time
}

const withoutCard = "needed no card"

func (p *parts) summary(q store.Querier, granted grants) (j Job, err error) {
	j = Job{ID: p.job, Agents: p.agents(), State: p.state(), Actions: p.actions(granted)}
	if err := p.describeStart(q, &j); err != nil {
		return j, err
	}
	j.Title = text.Line(j.Title, longestLine)
	if j.State == string(taskboard.Done) {
		j.State = stateAfter(j.Actions)
	}
	j.EarlierActions = max(0, len(j.Actions)-mostActions)
	j.Actions = j.Actions[j.EarlierActions:]
	for _, r := range p.runs {
		j.Calls, j.Nano, j.Unpriced = j.Calls+len(r.calls), j.Nano+r.CostNano, j.Unpriced || !r.CostKnown
	}
	// A task remembers what it has cost after retention has deleted its runs.
	if first := p.task(p.job); first != nil && first.Kind != taskboard.Recurring {
		j.Nano = max(j.Nano, first.SpentNano)
	}
	j.Unpriced = j.Unpriced || !p.isWhole()
	for i := range p.proposals {
		if hadCard(&p.proposals[i]) {
			j.Cards++
		}
	}
	return j, nil
}

// stateAfter returns the state of a job that has ended in good order. A call that was withdrawn says nothing, as that can follow from a failure.
func stateAfter(actions []Action) string {
	for _, a := range slices.Backward(actions) {
		switch approvals.State(a.State) {
		case approvals.Withdrawn:
			continue
		case approvals.Failed:
			return ActionFailed
		case approvals.Expired:
			return a.State
		}
		break
	}
	return string(taskboard.Done)
}

// describeStart takes the title, the origin and the start from the oldest part that is left.
func (p *parts) describeStart(q store.Querier, j *Job) error {
	if t := p.task(p.ids[0]); t != nil {
		j.Title, j.From, j.StartedAt = t.Title, originOf(t), t.CreatedAt
		if due := t.ScheduledFor; due.After(t.CreatedAt) && due.Before(t.UpdatedAt) {
			j.StartedAt = due
		}
		return nil
	}
	if first := p.proposal(p.ids[0]); first != nil {
		j.Title, j.From, j.StartedAt = titleOf(first), callerOf(first), first.CreatedAt
		if first.Kind() == approvals.AgentCall { // the run that made it has been deleted
			j.Title, j.From = cmp.Or(first.Trigger, j.Title), cmp.Or(first.Requester, j.From)
		}
		return nil
	}
	first := p.runs[0]
	c, err := journal.GetConversation(q, first.Conversation)
	if err != nil {
		return err
	}
	place, err := placeOf(q, c.With)
	j.Title, j.From, j.StartedAt = cmp.Or(first.Trigger, "A message without text"), cmp.Or(c.With.Person, Operator)+place, first.StartedAt
	return err
}

func originOf(t *taskboard.Task) string {
	switch {
	case t.Assessed != nil:
		return "the guard"
	case t.Scheduled && t.Parent != "":
		return "the schedule " + t.Parent
	case t.FromFile():
		return "the task file " + t.ID
	}
	return t.Creator()
}

// placeOf completes a sentence about someone who wrote, or was written to, at an address.
func placeOf(q store.Querier, at relay.Address) (string, error) {
	switch {
	case at.Channel == "":
		return "", nil
	case at.Place.Direct:
		return " on " + at.Channel, nil
	}
	room, err := relay.RoomName(q, at)
	return " in " + room, err
}

func titleOf(p *approvals.Proposal) string { return cmp.Or(p.Wording.Title, p.Summary) }

func callerOf(p *approvals.Proposal) string { return cmp.Or(p.Caller(), p.Trigger, "Countersign") }

// agentOf returns "" for a call that no agent made.
func agentOf(p *approvals.Proposal) string {
	if p.Kind() != approvals.AgentCall {
		return ""
	}
	return p.Agent
}

// hadCard is false for a call that was stored as a proposal only to run in its turn.
func hadCard(p *approvals.Proposal) bool {
	return len(p.Votes) > 0 || p.State == approvals.Pending || p.State == approvals.Expired || p.State == approvals.Withdrawn
}

func (p *parts) agents() []string {
	agents := []string{}
	for _, r := range p.runs {
		agents = addNew(agents, r.Agent)
	}
	for i := range p.tasks {
		if t := &p.tasks[i]; t.Kind == taskboard.Work {
			agents = addNew(agents, t.Assignee)
		}
	}
	for i := range p.proposals {
		agents = addNew(agents, agentOf(&p.proposals[i]))
	}
	return agents
}

func (p *parts) state() string {
	var waiting, working, unknown bool
	var last string
	for _, each := range p.proposals {
		waiting = waiting || each.State == approvals.Pending
		working = working || each.State == approvals.Approved || each.State == approvals.Running
		unknown = unknown || each.State == approvals.Unknown && each.Dismissed == ""
		last = string(each.State)
	}
	for _, r := range p.runs {
		working = working || r.State == journal.Running
		unknown = unknown || slices.ContainsFunc(r.calls, func(c journal.CallRecord) bool { return c.State == journal.CallUnknown && c.Dismissed == "" })
		last = string(r.State)
	}
	for _, t := range p.tasks {
		waiting = waiting || t.Status == taskboard.InReview || t.Status == taskboard.InProgress && t.Kind == taskboard.ForPerson
		working = working || t.Status == taskboard.InProgress || t.Status == taskboard.Todo && t.ID != p.job
		if t.ID == p.job {
			last = string(t.Status)
		}
	}
	switch {
	case waiting:
		return Waiting
	case working:
		return Working
	case unknown:
		return Unknown
	}
	return cmp.Or(last, string(taskboard.Done))
}

func (p *parts) actions(granted grants) []Action {
	actions := []Action{}
	for _, r := range p.runs {
		for _, c := range r.calls {
			if c.Proposal == "" && (c.State == journal.CallUnknown || c.Changes && (c.State == journal.CallDone || c.State == journal.CallFailed)) {
				actions = append(actions, Action{r.ID, text.Line(c.Summary, longestLine), string(c.State), cmp.Or(granted[r.ID+" "+c.Summary], withoutCard), r.StartedAt})
			}
		}
	}
	for i := range p.proposals {
		each := &p.proposals[i]
		consent := cmp.Or(granted[each.ID+" "+each.Summary], withoutCard)
		if hadCard(each) {
			consent = consentTo(each)
		}
		actions = append(actions, Action{each.ID, text.Line(titleOf(each), longestLine), string(each.State), consent, each.CreatedAt})
	}
	slices.SortStableFunc(actions, func(a, b Action) int { return a.at.Compare(b.at) })
	return actions
}

func consentTo(p *approvals.Proposal) string {
	approving, verb := p.State != approvals.Rejected, "approved by "
	if !approving {
		verb = "rejected by "
	}
	var names []string
	for _, v := range p.Votes {
		if v.Approves == approving {
			names = append(names, cmp.Or(v.Person, Operator))
		}
	}
	switch {
	case len(names) == 0:
		return ""
	case approving && len(names) < p.Need:
		return fmt.Sprintf("%d of %d approvals, by %s", len(names), p.Need, names[0])
	}
	return verb + strings.Join(names, " and ")
}

// Operator is what the history calls whoever acts on the host without a name. No person can have this name.
const Operator = "the operator"
