package stats

import (
	"errors"
	"time"

	"countersign/store"
)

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
	return Traffic{append([]Ask{}, asks...), append([]Loop{}, loops...), append([]Unanswered{}, unanswered...)}, errors.Join(asksErr, loopsErr, err)
}
