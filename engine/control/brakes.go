package control

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"time"

	"countersign/approvals/guard"
	"countersign/engine/budget"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/spending"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/taskboard"
)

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
		return taskboard.Dollars(l.SpentNano)
	}
	return taskboard.Dollars(l.SpentNano) + " of " + taskboard.Dollars(l.LimitNano)
}

// Budget returns today's spend, in all and by agent.
func (c *Control) Budget(q store.Querier) (Budget, error) {
	roster, now := c.Roster(), time.Now()
	b := Budget{Day: budget.DayOf(now, roster.Zone), Agents: []BudgetLine{}}
	open, err := journal.OpenRuns(q)
	b.Waiting = len(slices.DeleteFunc(open, func(r journal.OpenRun) bool { return !r.ParkedUntil.After(now) }))
	for _, id := range append([]string{""}, roster.IDs()...) {
		limit := spending.Limit{Day: b.Day, Agent: id}
		if limits := spending.Limits(roster, id, now); limits[len(limits)-1].Agent == id {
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

// SetOnCall names the approvers who get new cards first. Without any, all get them at once.
func (c *Control) SetOnCall(tx *store.Tx, by Actor, names []string) error {
	if err := by.mustBeApprover("say who is on call"); err != nil {
		return err
	}
	return c.flow.Book.SetOnCall(tx, by.Stamp, names)
}

// LiftQuarantine lets an agent work again. It is refused anywhere but on the admin page.
func (c *Control) LiftQuarantine(tx *store.Tx, by Actor, agent string) error {
	if err := by.mustBeApprover("lift a quarantine"); err != nil {
		return err
	}
	tx.Wake(taskboard.Topic)
	tx.Wake(taskboard.ClerkTopic)
	return guard.Lift(tx, by.Stamp, agent)
}

// A Mark says that a conversation, task, result, file, memory or skill may hold foreign text.
type Mark struct {
	taint.Mark
	// About says in words what is marked, and Run is a conversation's latest.
	About string `json:"about"`
	Run   string `json:"run,omitempty"`
}

// Marks returns the marks whose Number is below before, newest first.
func Marks(q store.Querier, before int64, limit int) ([]Mark, error) {
	found, err := taint.Marks(q, before, limit)
	marks := make([]Mark, len(found))
	for i, m := range found {
		marks[i] = Mark{Mark: m, About: m.Kind + " " + m.Name}
		switch id, _ := strconv.ParseInt(m.Name, 10, 64); m.Kind { // only a conversation's name is a number
		case "file", "memory", "skill":
			marks[i].About += " of " + cmp.Or(m.Agent, "all agents")
		case "conversation":
			c, conversationErr := journal.GetConversation(q, id)
			run, runErr := journal.LastRunIn(q, id)
			marks[i].About, marks[i].Run = "conversation of "+c.Agent+" "+cmp.Or(c.Scope, "with "+c.With.Person+" in "+c.With.String()), run
			err = errors.Join(err, conversationErr, runErr)
		}
	}
	return marks, err
}

// ClearMark removes a mark, on the word of an approver who has looked at what it is on.
// Chat has no such command, as a button there can make its presser say anything.
func (c *Control) ClearMark(tx *store.Tx, by Actor, id string) error {
	if err := by.mustBeApprover("clear a mark"); err != nil {
		return err
	}
	_, err := taint.Clear(tx, by.Stamp, id)
	return err
}
