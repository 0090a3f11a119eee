package control

import (
	"errors"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
	"countersign/store"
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
