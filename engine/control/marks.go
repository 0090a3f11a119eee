package control

import (
	"cmp"
	"errors"
	"strconv"

	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/store"
)

// A Mark says that something, such as a conversation, a task or a file, may hold foreign text.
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
		switch id, _ := strconv.ParseInt(m.Name, 10, 64); { // only a conversation's name is a number
		case m.Agent != "" || m.Kind == "skill":
			marks[i].About += " of " + cmp.Or(m.Agent, "all agents")
		case m.Kind == "conversation":
			c, conversationErr := journal.GetConversation(q, id)
			run, runErr := journal.LastRunIn(q, id)
			marks[i].About, marks[i].Run = "conversation of "+c.Agent+" "+cmp.Or(c.Key, "with "+c.With.Person+" in "+c.With.String()), run
			err = errors.Join(err, conversationErr, runErr)
		}
	}
	return marks, err
}

// ClearMark removes a mark, after an approver has looked at what it is on.
// Chat has no such command, as a button there can make its presser say anything.
func (c *Control) ClearMark(tx *store.Tx, by Actor, id string) error {
	if err := by.MustBeApprover("clear a mark"); err != nil {
		return err
	}
	_, err := taint.Clear(tx, by.Audit, id)
	return err
}
