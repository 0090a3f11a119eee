package control

import (
	"cmp"
	"strconv"
	"strings"

	"countersign/channel/relay"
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
	if err != nil {
		return nil, err
	}
	return describeMarks(q, found)
}

// MarksOf is [Marks] for those that an agent can come across. It also returns the before that goes on from
// there, or 0 at the end. A page can be short, even empty, before the end.
func MarksOf(q store.Querier, agent string, before int64, limit int) (_ []Mark, next int64, err error) {
	found, next, err := taint.MarksOf(q, agent, before, limit)
	if err != nil {
		return nil, 0, err
	}
	marks, err := describeMarks(q, found)
	return marks, next, err
}

func describeMarks(q store.Querier, found []taint.Mark) (_ []Mark, err error) {
	marks := make([]Mark, len(found))
	for i, m := range found {
		marks[i] = Mark{Mark: m, About: m.Kind + " " + m.Name}
		switch id, _ := strconv.ParseInt(m.Name, 10, 64); { // only a conversation's name is a number
		case m.Agent != "" || m.Kind == "skill":
			marks[i].About += " of " + cmp.Or(m.Agent, "all agents")
		case m.Kind == "conversation":
			if marks[i].About, err = describeConversation(q, id); err != nil {
				return nil, err
			}
			if marks[i].Run, err = journal.LastRunIn(q, id); err != nil {
				return nil, err
			}
		case m.Kind == "result":
			marks[i].About = "result of task " + m.Name
		}
	}
	return marks, nil
}

func describeConversation(q store.Querier, id int64) (string, error) {
	c, err := journal.GetConversation(q, id)
	switch about := "conversation of " + c.Agent; {
	case err != nil:
		return "", err
	case c.Key != "":
		return about + " for " + strings.Replace(c.Key, ":", " ", 1), nil
	case c.With.Place.Direct:
		return about + " with " + c.With.Person + " on " + c.With.Channel, nil
	default:
		room, err := relay.RoomName(q, c.With)
		return about + " with " + c.With.Person + " in " + room, err
	}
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
