// Package instance holds the settings that the engine and its modules work by: the agents,
// and what countersign.toml says for all of them.
//
// This package is not part of the promised API and may change.
package instance

import (
	"slices"
	"time"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/budget"
	"countersign/engine/calendars"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/taskboard"
)

// Settings never change once they are in force. A reload replaces them whole.
type Settings struct {
	agent.Registry
	// Policy and Rules hold for every agent, unless its own file overrides them.
	Policy approvals.Policy
	Rules  []approvals.Condition
	// StrictTaint sets strict_taint for every agent and task, whatever an agent's own file says.
	StrictTaint bool `json:",omitempty"`
	Budget      budget.Config
	Zone        *time.Location
	// Locales are by person.
	Locales map[string]Locale `json:",omitempty"`
	Tasks   taskboard.Config
	Nudges  taskboard.Nudges
	// Grace is how long a fault is retried before people are told.
	Grace time.Duration `json:"-"`
	// TasksDir is the folder of the task files, if there is one.
	TasksDir string `json:"-"`
	// Calendars is the folder of the operator's calendar files.
	Calendars calendars.Folder `json:"-"`
	// Private are the files that no sandbox may show. They are known once the credentials are resolved.
	Private []string `json:"-"`
	Tables  Tables   `json:"-"`
}

// Tables are the modules' own tables in countersign.toml. Each is a pointer to a type of its module.
type Tables []any

// Table returns the table of type T, or the zero T if there is none.
func Table[T any](tables Tables) (table T) {
	for _, each := range tables {
		if found, is := each.(*T); is {
			return *found
		}
	}
	return table
}

// Evaluate applies the instance's policy, the agent's own and the grants to a call.
func (s *Settings) Evaluate(q store.Querier, a *agent.Agent, call approvals.Query) (approvals.Result, error) {
	call.Agent, call.Parts = a.ID, append(s.PartsOf(call.Tool), call.Parts...)
	call.Instance = approvals.Layer{Policy: s.Policy, Conditions: s.Rules}
	call.Own = approvals.Layer{Policy: a.Policy, Conditions: a.Rules}
	return approvals.Evaluate(q, call)
}

// EvaluateDirect is [Settings.Evaluate] for a planned call that no model has made, such as a person's call of a runbook.
func (s *Settings) EvaluateDirect(q store.Querier, caller *agent.Agent, name string, plan tool.Plan) (approvals.Result, error) {
	call := approvals.Query{Tool: name, Scope: plan.Scope, Default: approvals.Approve, AlwaysApprove: plan.AlwaysApprove}
	for _, set := range s.Context.Toolsets {
		call.ReadOnly = call.ReadOnly || slices.ContainsFunc(set.Tools, func(t tool.Tool) bool { return t.Name == name && t.ReadOnly })
	}
	return s.Evaluate(q, caller, call)
}

// IsStrict reports whether, after foreign text, the agent's fetches, searches and read-only calls need a person too.
func (s *Settings) IsStrict(a *agent.Agent) bool { return s.StrictTaint || a.StrictTaint }

// StaysFree reports whether foreign text leaves the rule of the agent's outward call as it is, by the operator's word that it only reads.
func (s *Settings) StaysFree(a *agent.Agent, readOnly bool) bool { return readOnly && !s.IsStrict(a) }

// Limits returns the daily limits that hold for an agent at a time, the instance's first.
func (s *Settings) Limits(id string, now time.Time) []budget.Limit {
	day := budget.DayOf(now, s.Zone)
	limits := []budget.Limit{{Day: day, Nano: budget.Nano(s.Budget.DailyUSD)}}
	if a := s.Get(id); a != nil && a.DailyUSD != nil {
		limits = append(limits, budget.Limit{Day: day, Agent: id, Nano: budget.Nano(*a.DailyUSD)})
	}
	return limits
}
