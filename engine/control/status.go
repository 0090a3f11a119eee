package control

import (
	"errors"
	"slices"
	"time"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/budget"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
)

// Status is the state of the whole instance.
type Status struct {
	// Running says whether the service is.
	Running          bool           `json:"running"`
	Channels         []relay.Health `json:"channels"`
	Deliveries       relay.Counts   `json:"deliveries"`
	Agents           []AgentStatus  `json:"agents"`
	PendingApprovals int            `json:"pending_approvals"`
	OpenTasks        int            `json:"open_tasks"`
}

// AgentStatus is the state of one agent.
type AgentStatus struct {
	ID          string `json:"id"`
	State       string `json:"state"`
	Description string `json:"description"`
	// Runs counts those that have not ended.
	Runs int `json:"runs"`
}

// Status returns the state of the instance, given whether its service is running.
func (c *Control) Status(q store.Querier, running bool) (s Status, err error) {
	s.Running = running
	if s.Channels, err = c.Workflow.Outbox.Health(q); err != nil {
		return s, err
	}
	for i, h := range s.Channels {
		if !running && h.State != channel.Blocked {
			s.Channels[i] = relay.Health{
				Name: h.Name, State: channel.Blocked, Code: "not-running",
				Cause: "The service is not running.", Remedy: "Start it with `countersign run`.",
			}
		}
	}
	if s.Deliveries, err = relay.CountDeliveries(q); err != nil {
		return s, err
	}
	if s.PendingApprovals, err = approvals.Count(q, approvals.Pending); err != nil {
		return s, err
	}
	if s.OpenTasks, err = taskboard.CountOpen(q); err != nil {
		return s, err
	}
	s.Agents, err = c.agents(q)
	return s, err
}

func (c *Control) agents(q store.Querier) ([]AgentStatus, error) {
	open, err := journal.OpenRuns(q)
	runs := map[string]int{}
	for _, r := range open {
		runs[r.Agent]++
	}
	all := []AgentStatus{}
	for _, a := range c.Agents().Agents {
		state, stateErr := workflow.StateOf(q, a)
		all, err = append(all, AgentStatus{ID: a.ID, State: state, Description: a.Description, Runs: runs[a.ID]}), errors.Join(err, stateErr)
	}
	return all, err
}

// A Budget is today's spend against the limits.
type Budget struct {
	Day budget.Day `json:"day"`
	BudgetLine
	Agents []BudgetLine `json:"agents"`
	// Waiting counts the runs that wait for the budget.
	Waiting int `json:"waiting_runs"`
}

// A BudgetLine is in billionths of a dollar. LimitNano includes today's raises, and is 0
// for an agent without a limit of its own.
type BudgetLine struct {
	Agent        string `json:"agent,omitempty"`
	SpentNano    int64  `json:"spent_nano_usd"`
	ReservedNano int64  `json:"reserved_nano_usd"`
	LimitNano    int64  `json:"limit_nano_usd"`
}

func (l BudgetLine) String() string {
	if l.LimitNano == 0 {
		return text.Dollars(l.SpentNano)
	}
	return text.Dollars(l.SpentNano) + " of " + text.Dollars(l.LimitNano)
}

// Budget returns today's spend, in all and by agent.
func (c *Control) Budget(q store.Querier) (Budget, error) {
	settings, now := c.Workflow.Settings(), time.Now()
	b := Budget{Day: budget.DayOf(now, settings.Zone), Agents: []BudgetLine{}}
	open, err := journal.OpenRuns(q)
	b.Waiting = len(slices.DeleteFunc(open, func(r journal.OpenRun) bool { return !r.ParkedUntil.After(now) }))
	for _, id := range append([]string{""}, settings.IDs()...) {
		limit := budget.Limit{Day: b.Day, Agent: id}
		if limits := settings.Limits(id, now); limits[len(limits)-1].Agent == id {
			limit = limits[len(limits)-1]
		}
		s, standErr := limit.Stand(q)
		line := BudgetLine{Agent: id, SpentNano: s.Spent, ReservedNano: s.Reserved, LimitNano: s.Cap()}
		if err = errors.Join(err, standErr); id == "" {
			b.BudgetLine = line
		} else {
			b.Agents = append(b.Agents, line)
		}
	}
	return b, err
}
