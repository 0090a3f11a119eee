package markets

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"

	"countersign/engine/internal/taint"
	"countersign/engine/modules/markets/ledger"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
)

const (
	longestNote = 200
	// mostEntries is for one register, and counts the removed ones too.
	mostEntries = 50_000
)

// A Register is one book of holdings.
type Register struct {
	Agent string `json:"agent"`
	// Person is whose it is, or empty if it is shared.
	Person string `json:"person,omitempty"`
}

// Title names the register for people.
func (r Register) Title() string {
	if r.Person == "" {
		return "the shared register of " + r.Agent
	}
	return r.Person + "'s private register with " + r.Agent
}

// An Entry is a transaction in a register.
type Entry struct {
	ID string `json:"id"`
	Register
	ledger.Transaction
	Note string `json:"note"`
	// Source names where any foreign text in the Note came from.
	Source string `json:"source"`
	// Replaces is the id of the entry that this one has corrected, if any.
	Replaces  string    `json:"replaces,omitempty"`
	AddedBy   string    `json:"added_by"`
	AddedAt   time.Time `json:"added_at"`
	RemovedBy string    `json:"removed_by,omitempty"`
	RemovedAt time.Time `json:"removed_at,omitzero"`

	Number int64 `json:"-"`
	// place orders the entries of one day.
	place int64
}

const entryColumns = `'h' || number, agent, person, date, kind, symbol, quantity, price, amount, fee, currency, ratio, note,
	iif(replaces, 'h' || replaces, ''), added_by, added_at, removed_by, removed_at, number, iif(place, place, number) AS turn`

func (e *Entry) fields() []any {
	return []any{
		&e.ID, &e.Agent, &e.Person, &e.Date, &e.Kind, &e.Symbol, &e.Quantity, &e.Price, &e.Amount, &e.Fee, &e.Currency, &e.Ratio, &e.Note,
		&e.Replaces, &e.AddedBy, &e.AddedAt, &e.RemovedBy, &e.RemovedAt, &e.Number, &e.place,
	}
}

func (e Entry) carrier() taint.Carrier {
	return taint.Carrier{Kind: "holding", Agent: e.Agent, Name: e.ID}
}

// numberOf reads an id such as h12. No entry has the number 0.
func numberOf(id string) int64 {
	number, _ := strconv.ParseInt(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(id)), "h"), 10, 64)
	return max(number, 0)
}

func readEntries(q store.Querier, where string, args ...any) ([]Entry, error) {
	entries, err := store.All(q, (*Entry).fields, `SELECT `+entryColumns+` FROM holdings WHERE `+where, args...)
	for i := 0; err == nil && i < len(entries); i++ {
		if entries[i].Note != "" {
			entries[i].Source, err = entries[i].carrier().Source(q)
		}
	}
	return entries, err
}

// A view is what somebody may see: an agent's shared register, and that of one person.
type view struct {
	// Agent is empty for all agents, and Person for none.
	Agent, Person string
	// Operator adds every person's register.
	Operator bool
}

const inView = `?1 IN ('', agent) AND (?3 OR person IN ('', ?2))`

// registers returns those that have entries in force, the shared one first.
func (v view) registers(q store.Querier) ([]Register, error) {
	return store.All(q, func(r *Register) []any { return []any{&r.Agent, &r.Person} },
		`SELECT DISTINCT agent, person FROM holdings WHERE `+inView+` AND removed_by = '' ORDER BY agent, person`, v.Agent, v.Person, v.Operator)
}

// A filter narrows a listing of entries.
type filter struct {
	Symbol string
	// Removed adds the removed entries.
	Removed bool
	// Before, unless it is 0, keeps the entries with a lower number.
	Before int64
}

// newest returns the entries that were added last.
func (v view) newest(q store.Querier, f filter, limit int) ([]Entry, error) {
	return readEntries(q, inView+` AND ?4 IN ('', symbol) AND (?5 OR removed_by = '') AND number < ?6 ORDER BY number DESC LIMIT ?7`,
		v.Agent, v.Person, v.Operator, f.Symbol, f.Removed, cmp.Or(f.Before, math.MaxInt64), limit)
}

// find returns an entry that is in force. One outside the view gets the same refusal as one that does not exist.
func (v view) find(q store.Querier, id string) (Entry, error) {
	entries, err := readEntries(q, inView+` AND number = ?4`, v.Agent, v.Person, v.Operator, numberOf(id))
	switch {
	case err != nil:
		return Entry{}, err
	case len(entries) == 0:
		return Entry{}, refusal.Errorf("there is no entry %q; a list of the entries shows their ids, such as h12", text.Line(id, 20))
	case entries[0].RemovedBy != "":
		return Entry{}, refusal.Errorf("%s has been removed already", entries[0].ID)
	}
	return entries[0], nil
}

// inForce returns the register's entries in their order, without their marks. A nil symbol means all.
func (r Register) inForce(q store.Querier, symbol *string) ([]Entry, error) {
	where, args := `agent = ? AND person = ?`, []any{r.Agent, r.Person}
	if symbol != nil {
		where, args = where+` AND symbol = ?`, append(args, *symbol)
	}
	return store.All(q, (*Entry).fields, `SELECT `+entryColumns+` FROM holdings WHERE `+where+` AND removed_by = '' ORDER BY turn`, args...)
}

func positionsOf(entries []Entry) ([]ledger.Position, error) {
	transactions := make([]ledger.Transaction, len(entries))
	for i, e := range entries {
		transactions[i] = e.Transaction
	}
	return ledger.Positions(transactions)
}

// RenamePerson implements [module.Renamer].
func (Module) RenamePerson(tx *store.Tx, from, to string) error {
	if err := tx.Exec(`UPDATE holdings SET person = ? WHERE person = ?`, to, from); err != nil {
		return err
	}
	return renameActor(tx, "person:"+from, "person:"+to)
}

// RenameAgent implements [module.Renamer].
func (Module) RenameAgent(tx *store.Tx, from, to string) error {
	return renameActor(tx, "agent:"+from, "agent:"+to)
}

func renameActor(tx *store.Tx, from, to string) error {
	return tx.Exec(`UPDATE holdings SET added_by = iif(added_by = ?1, ?2, added_by), removed_by = iif(removed_by = ?1, ?2, removed_by)
		WHERE ?1 IN (added_by, removed_by)`, from, to)
}
