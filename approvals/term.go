package approvals

import (
	"strings"
	"time"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// A Term says when a grant ends. The zero Term is that of a grant that lasts until it is revoked.
type Term struct {
	Duration time.Duration
	// Task means that it covers only the work on the proposal's task, and ends with that.
	Task bool
}

// taskTerm is how people write a [Term] with Task set.
const taskTerm = "task"

// ParseTerm reads a duration, "task", or nothing.
func ParseTerm(typed string) (Term, error) {
	typed = strings.TrimSpace(typed)
	if typed == "" || strings.EqualFold(typed, taskTerm) {
		return Term{Task: typed != ""}, nil
	}
	d, err := text.ParseDuration(typed)
	if err != nil {
		return Term{}, refusal.Errorf("nothing was approved: %q does not say how long to allow it; write task, or a duration from 1s to 3650d such as 30m or 2h",
			text.Line(typed, 40))
	}
	return Term{Duration: d}, nil
}

// words returns "for 1h" or "for task t3", and "" for the zero Term.
func (t Term) words(task string) string {
	switch {
	case t.Task:
		return "for task " + task
	case t.Duration > 0:
		return "for " + text.Duration(t.Duration)
	}
	return ""
}

// Until says when the grant ends, for a person who lives in the zone.
func (g Grant) Until(zone *time.Location) string {
	until := "until revoked"
	if g.Task != "" {
		until = "until task " + g.Task + " ends"
	} else if !g.EndsAt.IsZero() {
		until = "until " + text.Time(g.EndsAt, zone)
	}
	if g.call != "" {
		until += ", for at most " + text.Count(g.CallsLeft, "more call")
	}
	return until
}

// EndTaskGrants ends the grants that were given for a task.
func EndTaskGrants(tx *store.Tx, task, why string) error {
	return endGrants(tx, why, `task != '' AND task = ?`, task)
}

// endDueGrants ends the grants whose time is up, and returns when the next one's is.
func endDueGrants(tx *store.Tx) (time.Time, error) {
	if err := endGrants(tx, "its time is up", `ends_at > 0 AND ends_at <= ?`, tx.Now); err != nil {
		return time.Time{}, err
	}
	return store.Value[time.Time](tx, `SELECT min(ends_at) FROM grants WHERE ends_at > 0`)
}

// endRestoredGrants ends all grants but the lasting ones, as a backup does not know which have ended since it was made.
func endRestoredGrants(tx *store.Tx) error {
	return endGrants(tx, "a backup was restored", `ends_at > 0 OR task != ''`)
}

func endGrants(tx *store.Tx, why, where string, args ...any) error {
	ended, err := store.All(tx, (*Grant).fields, `DELETE FROM grants WHERE `+where+` RETURNING `+grantColumns, args...)
	if err != nil {
		return err
	}
	for _, g := range ended {
		detail := audit.Detail{"agent": g.Agent, "tool": g.Tool, "scope": g.Scope, "reason": why}
		if err := audit.Append(tx, audit.System("grants"), "grant.ended", g.ID, detail); err != nil {
			return err
		}
	}
	return nil
}
