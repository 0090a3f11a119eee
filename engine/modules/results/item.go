package results

import (
	"fmt"
	"strconv"
	"time"

	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// itemsKept counts from when an item was last passed, so one that a feed keeps listing never comes back.
const itemsKept = 180 * 24 * time.Hour

// An Item is something that only_new has handed back, or a copy of that.
type Item struct {
	Number int64  `json:"id"`
	Agent  string `json:"agent"`
	// Readers is "@NAME", a room, or "the operators".
	Readers string `json:"readers"`
	URL     string `json:"url"`
	Title   string `json:"title"`
	// State is "reported", "underway" or "not reported".
	State string    `json:"state"`
	At    time.Time `json:"at"`
	// CopyOf is the item for whose title this one was left out, if any.
	CopyOf int64 `json:"copy_of,omitempty"`

	batch    batch
	reported bool
}

const selectItems = `SELECT number, agent, CASE WHEN person != '' THEN '@' || person WHEN room != '' THEN room ELSE 'the operators' END,
	url, title, given_at, copy_of, task, run, given_at, reported FROM reported_items `

func (i *Item) fields() []any {
	return []any{&i.Number, &i.Agent, &i.Readers, &i.URL, &i.Title, &i.At, &i.CopyOf, &i.batch.task, &i.batch.run, &i.batch.givenAt, &i.reported}
}

var itemStates = map[relay.Fate]string{relay.Arrived: "reported", relay.Underway: "underway", relay.Failed: "not reported", relay.Unsent: "not reported"}

// listItems returns the newest items of an agent, or for "" of all, that have the words in their address or title.
func listItems(q store.Querier, agent, words string, limit int) ([]Item, error) {
	items, err := store.All(q, (*Item).fields, selectItems+`WHERE ?1 IN ('', agent) AND instr(lower(url || ' ' || title), lower(?2))
		ORDER BY number DESC LIMIT ?3`, agent, words, limit)
	known := progresses{}
	for i, item := range items {
		p, err := known.of(q, item)
		if err != nil {
			return nil, err
		}
		items[i].State = itemStates[p.fate]
	}
	return items, err
}

// Standing is the item's state in a list.
func (i Item) Standing() string {
	if i.CopyOf != 0 {
		return fmt.Sprintf("copy of %d, %s", i.CopyOf, i.State)
	}
	return i.State
}

// forgetItem makes an item new again, with its original and that one's copies, each of which would stand in for it.
func forgetItem(tx *store.Tx, by control.Actor, id string) error {
	if err := by.MustBeApprover("forget a reported item"); err != nil {
		return err
	}
	number, _ := strconv.ParseInt(id, 10, 64) // no item has the number 0
	agent, found, err := store.Maybe(tx, store.Column[string], `DELETE FROM reported_items WHERE iif(copy_of, copy_of, number) =
		(SELECT iif(copy_of, copy_of, number) FROM reported_items WHERE number = ?) RETURNING agent`, number)
	if err != nil {
		return err
	}
	if !found {
		return refusal.Errorf("there is no item %q; `countersign results items list` shows the ids", text.Line(id, 40))
	}
	return audit.Append(tx, by.Audit, "items.forgotten", agent, audit.Detail{"item": number})
}
