// Package stats sums up what agents have done, from what the program stored and never
// from what they say. Its figures hold no text that a model wrote.
//
// This package is not part of the promised API and may change.
package stats

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"countersign/engine/control"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	// DefaultDays is the period that is summed up unless another is asked for.
	DefaultDays = 7
	// MostDays is the longest period.
	MostDays = 90

	mostRows = 50
	// loopAsks is how often one agent must ask another, for one request, to count as a loop.
	loopAsks = 3
)

// Figures sum up one agent's work. Trials count only towards the cost.
type Figures struct {
	Days    int `json:"days"`
	Runs    int `json:"runs"`
	Failed  int `json:"failed_runs"`
	Limited int `json:"limited_runs"`
	Stopped int `json:"stopped_runs"`
	// Fruitless counts the runs with no tangible result: neither they nor the run that they
	// follow up changed or sent anything, or staged a call that was or may yet be made.
	Fruitless int `json:"fruitless_runs"`

	Calls        int `json:"calls"`
	Refused      int `json:"refused_calls"`
	FailedCalls  int `json:"failed_calls"`
	UnknownCalls int `json:"unknown_calls"`
	Proposals    int `json:"proposals"`
	Rejected     int `json:"rejected_proposals"`
	Findings     int `json:"findings"`

	// Results counts what it has registered, by type.
	Results map[string]int `json:"results"`

	CostNano int64 `json:"cost_nano_usd"`
	Traffic
}

// ended picks the agent's (?1) runs since a time (?2) that have ended, other than trials.
const ended = `WITH ended AS (SELECT runs.* FROM runs JOIN conversations ON conversation = conversations.id
	WHERE runs.agent = ?1 AND started_at >= ?2 AND state != 'running' AND scope NOT GLOB '` + taskboard.TrialKeyPrefix + `*') `

// CheckDays refuses a period that cannot be summed up.
func CheckDays(days int) error {
	if days < 1 || days > MostDays {
		return refusal.Errorf("the period must be from 1 to %d days", MostDays)
	}
	return nil
}

// Of sums up an agent's last days.
func Of(h *module.Host, agent string, days int, now time.Time) (f Figures, err error) {
	if err := CheckDays(days); err != nil {
		return f, err
	}
	q, since := h.DB, now.AddDate(0, 0, -days)
	if f.Results, err = resultsOf(h, agent, since); err != nil {
		return f, err
	}
	_, runsErr := store.One(q, func(*struct{}) []any {
		return []any{&f.Runs, &f.Failed, &f.Limited, &f.Stopped, &f.Fruitless, &f.CostNano, &f.Findings}
	}, ended+`SELECT count(*), count(*) FILTER (WHERE state = 'failed'), count(*) FILTER (WHERE state = 'limited'), count(*) FILTER (WHERE state = 'stopped'),
		count(*) FILTER (WHERE NOT EXISTS (SELECT 1 FROM calls LEFT JOIN proposals ON proposal = proposals.id
			WHERE calls.run IN (ended.number, (SELECT number FROM runs WHERE number = CAST(substr(ended.parent, 2) AS INTEGER) AND conversation = ended.conversation))
			AND (acts OR calls.tool = 'file_attach') AND calls.tool NOT IN ('web_fetch', 'web_search')
			AND (calls.state = 'done' OR proposals.state IN ('pending', 'approved', 'running', 'done')))),
		(SELECT coalesce(sum(cost_nano + fees_nano), 0) FROM runs WHERE agent = ?1 AND started_at >= ?2),
		(SELECT count(*) FROM findings WHERE agent = ?1 AND at >= ?2) FROM ended`, agent, since)
	_, callsErr := store.One(q, func(*struct{}) []any {
		return []any{&f.Calls, &f.Refused, &f.FailedCalls, &f.UnknownCalls, &f.Proposals, &f.Rejected}
	}, ended+`SELECT count(*), count(*) FILTER (WHERE calls.state = 'refused'), count(*) FILTER (WHERE 'failed' IN (calls.state, proposals.state)),
		count(*) FILTER (WHERE 'unknown' IN (calls.state, proposals.state)),
		count(DISTINCT proposals.id), count(DISTINCT proposals.id) FILTER (WHERE proposals.state = 'rejected')
		FROM ended CROSS JOIN calls ON calls.run = ended.number LEFT JOIN proposals ON proposal = proposals.id`, agent, since)
	f.Days = days
	f.Traffic, err = trafficOf(q, agent, since)
	return f, errors.Join(runsErr, callsErr, err)
}

func resultsOf(h *module.Host, agent string, since time.Time) (map[string]int, error) {
	all := map[string]int{}
	for _, m := range module.Each[module.Tallier](h.Modules) {
		counts, err := m.Tally(h.DB, agent, since)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, counts)
	}
	return all, nil
}

// Lines puts the figures in words, the same for the inspector, the CLI and the admin page.
func (f Figures) Lines() []control.Fact {
	lines := []control.Fact{
		{Name: "Runs", Value: fmt.Sprintf("%d in %s: %d failed, %d hit a limit, %d stopped", f.Runs, text.Count(f.Days, "day"), f.Failed, f.Limited, f.Stopped)},
		{Name: "No tangible result", Value: fmt.Sprintf("%d of %d (%d%%)", f.Fruitless, f.Runs, 100*f.Fruitless/max(f.Runs, 1))},
		{Name: "Calls", Value: fmt.Sprintf("%d: %d refused, %d failed, %d unknown", f.Calls, f.Refused, f.FailedCalls, f.UnknownCalls)},
		{Name: "Proposals", Value: fmt.Sprintf("%d: %d rejected", f.Proposals, f.Rejected)},
		{Name: "Findings", Value: fmt.Sprint(f.Findings)},
		{Name: "Cost", Value: text.Dollars(f.CostNano)},
	}
	var results []string
	for _, noun := range slices.Sorted(maps.Keys(f.Results)) {
		results = append(results, text.Count(f.Results[noun], noun))
	}
	if results != nil {
		lines = append(lines, control.Fact{Name: "Results", Value: strings.Join(results, ", ")})
	}
	for _, a := range f.Asks {
		lines = append(lines, control.Fact{Name: "Asks", Value: fmt.Sprintf("%s → %s: %s, %d done, %d failed or canceled", a.From, a.To, text.Count(a.Tasks, "task"), a.Done, a.Lost)})
	}
	for _, l := range f.Loops {
		lines = append(lines, control.Fact{Name: "Loop", Value: fmt.Sprintf("%s → %s, %d times in the work that run %s began", l.From, l.To, l.Tasks, l.Root)})
	}
	for _, u := range f.Unanswered {
		lines = append(lines, control.Fact{Name: "Unanswered", Value: fmt.Sprintf("%s, a question from %s to %s, is %s", u.Task, u.From, u.To, u.Status)})
	}
	return lines
}

// Traffic is the tasks and questions that an agent has given or been given by agents.
type Traffic struct {
	Asks       []Ask        `json:"asks"`
	Loops      []Loop       `json:"loops"`
	Unanswered []Unanswered `json:"unanswered"`
}

// An Ask counts what one agent has handed to another, or to a person.
type Ask struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Tasks int    `json:"tasks"`
	Done  int    `json:"done"`
	// Lost counts those that failed or were canceled.
	Lost int `json:"lost"`
}

// A Loop is one agent asking another again and again, or the two asking each other, for one request.
type Loop struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Root  string `json:"root_run"`
	Tasks int    `json:"tasks"`
}

// An Unanswered question is open, or has ended without an answer.
type Unanswered struct {
	Task   string `json:"task"`
	From   string `json:"from"`
	To     string `json:"to"`
	Status string `json:"status"`
}

// asked picks what agents have handed down since a time (?2), to or from one (?1). Of a task
// for several, each part counts.
const asked = `WITH asked AS MATERIALIZED (SELECT * FROM (SELECT made.number, made.id, made.root_run, made.origin ->> '$.asked_by.agent' AS sender,
		coalesce(part.assignee, made.assignee) AS recipient, coalesce(part.status, made.status) AS status, made.origin ->> 'question' AS question
	FROM tasks made INDEXED BY tasks_by_agents LEFT JOIN tasks part ON made.kind = 'collector' AND part.parent = made.id AND part.parent != ''
	WHERE made.root_run != '' AND made.created_at >= ?2 AND NOT coalesce(made.origin ->> 'part' OR made.origin ->> 'trial', 0)) WHERE ?1 IN (sender, recipient)) `

func trafficOf(q store.Querier, agent string, since time.Time) (Traffic, error) {
	asks, asksErr := store.All(q, func(a *Ask) []any { return []any{&a.From, &a.To, &a.Tasks, &a.Done, &a.Lost} }, asked+`SELECT sender, recipient, count(*),
		sum(status = 'done'), sum(status IN ('failed', 'canceled')) FROM asked GROUP BY sender, recipient ORDER BY count(*) DESC LIMIT ?3`, agent, since, mostRows)
	loops, loopsErr := store.All(q, func(l *Loop) []any { return []any{&l.From, &l.To, &l.Root, &l.Tasks} }, asked+`SELECT sender, recipient, root_run, count(*)
		FROM asked GROUP BY root_run, min(sender, recipient), max(sender, recipient) HAVING count(*) >= ?4 OR count(DISTINCT sender) > 1
		ORDER BY min(number) DESC LIMIT ?3`, agent, since, mostRows, loopAsks)
	unanswered, err := store.All(q, func(u *Unanswered) []any { return []any{&u.Task, &u.From, &u.To, &u.Status} }, asked+`SELECT id, sender, recipient, status
		FROM asked WHERE question AND status != 'done' ORDER BY number DESC LIMIT ?3`, agent, since, mostRows)
	return Traffic{asks, loops, unanswered}, errors.Join(asksErr, loopsErr, err)
}
