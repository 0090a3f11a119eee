package markets

import (
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"
	"unicode/utf8"

	"countersign/engine/modules/markets/ledger"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
)

// A change adds an entry, removes one, or does both as a correction. The one that it lacks is nil.
type change struct {
	Register
	added, removed *Entry
}

// addition returns the change that adds an entry as it was typed, in place of any that it Replaces.
func (v view) addition(q store.Querier, e Entry, zone *time.Location) (_ change, err error) {
	if e.Transaction, err = e.Clean(time.Now().In(zone).Format(time.DateOnly)); err != nil {
		return change{}, err
	}
	if e.Note = strings.Join(strings.Fields(e.Note), " "); utf8.RuneCountInString(e.Note) > longestNote {
		return change{}, refusal.Errorf("a note has up to %d characters; shorten it", longestNote)
	}
	c := change{Register: e.Register, added: &e}
	if e.Replaces != "" {
		old, err := v.find(q, e.Replaces)
		if err != nil {
			return change{}, err
		}
		c.Register, c.removed = old.Register, &old
		e.Register, e.Replaces, e.place = old.Register, old.ID, old.place
	} else if err := checkRegister(q, e); err != nil {
		return change{}, err
	}
	return c, c.check(q)
}

// checkRegister refuses a private sale, dividend or split of what was bought only in the shared register. Told
// that its purchase is missing, an agent would enter that again.
func checkRegister(q store.Querier, e Entry) error {
	if e.Person == "" || e.Kind == ledger.Buy || e.Symbol == "" {
		return nil
	}
	buyers, err := store.Values[string](q, `SELECT DISTINCT person FROM holdings
		WHERE agent = ? AND person IN ('', ?) AND symbol = ? AND kind = ? AND removed_by = ''`, e.Agent, e.Person, e.Symbol, ledger.Buy)
	if err != nil || !slices.Equal(buyers, []string{""}) {
		return err
	}
	return refusal.Errorf("%s is only in %s, and not in %s; if that holding is meant, record this as shared", e.Symbol, Register{Agent: e.Agent}.Title(), e.Title())
}

func (v view) removal(q store.Querier, id string) (change, error) {
	e, err := v.find(q, id)
	if err != nil {
		return change{}, err
	}
	c := change{Register: e.Register, removed: &e}
	return c, c.check(q)
}

// check works through the symbols that the change touches, as they would be after it.
func (c change) check(q store.Querier) error {
	for _, touched := range []*Entry{c.added, c.removed} {
		if touched == nil {
			continue
		}
		entries, err := c.inForce(q, &touched.Symbol)
		if err != nil {
			return err
		}
		entries = slices.DeleteFunc(entries, func(e Entry) bool { return c.removed != nil && e.ID == c.removed.ID })
		if c.added != nil && c.added.Symbol == touched.Symbol {
			if err := checkAmong(entries, *c.added); err != nil {
				return err
			}
			at := sort.Search(len(entries), func(i int) bool { return c.added.place != 0 && entries[i].place > c.added.place })
			entries = slices.Insert(entries, at, *c.added)
		}
		if _, err := positionsOf(entries); err != nil {
			return refusal.Errorf("nothing changed in %s: %v; enter what came earlier first, or correct an entry by replacing it", c.Title(), err)
		}
	}
	return nil
}

// checkAmong keeps a split from counting twice, and a symbol's trades in one currency. Its dividends and fees may be in any.
func checkAmong(entries []Entry, added Entry) error {
	for _, e := range entries {
		if e.Kind == ledger.Split && added.Kind == ledger.Split && e.Date == added.Date {
			return refusal.Errorf("the split of %s on %s is already recorded as %s; to correct it, replace that entry", e.Symbol, e.Date, e.ID)
		}
		if e.Quantity != "" && added.Quantity != "" && e.Currency != added.Currency {
			return refusal.Errorf("%s is traded in %s in this register, as in %s, and not in %s; convert the price, or use the symbol of the other listing",
				e.Symbol, e.Currency, e.ID, added.Currency)
		}
	}
	return nil
}

// apply makes a change that was checked in the same transaction, and returns a sentence about it.
func (c change) apply(tx *store.Tx, by audit.Actor) (string, error) {
	if c.removed != nil {
		if err := tx.Exec(`UPDATE holdings SET removed_by = ?, removed_at = ? WHERE number = ?`, by.Name, tx.Now, c.removed.Number); err != nil {
			return "", err
		}
		if err := record(tx, by, "holding.removed", *c.removed); err != nil {
			return "", err
		}
	}
	if c.added == nil {
		return fmt.Sprintf("Removed %s from %s.", c.removed.ID, c.Title()), nil
	}
	e, err := insert(tx, by, *c.added)
	if err != nil {
		return "", err
	}
	done := fmt.Sprintf("Added %s to %s", e.ID, c.Title())
	if e.Replaces != "" {
		done += " in place of " + e.Replaces
	}
	return fmt.Sprintf("%s: %s.", done, e.Transaction), record(tx, by, "holding.added", e)
}

func insert(tx *store.Tx, by audit.Actor, e Entry) (Entry, error) {
	count, err := store.Value[int](tx, `SELECT count(*) FROM holdings WHERE agent = ? AND person = ?`, e.Agent, e.Person)
	if err != nil {
		return e, err
	}
	if count >= mostEntries {
		return e, refusal.Errorf("%s has %d entries, which is the limit; go on with another agent", e.Title(), count)
	}
	e.ID, err = store.Value[string](tx, `INSERT INTO holdings
		(agent, person, place, date, kind, symbol, quantity, price, amount, fee, currency, ratio, note, replaces, added_by, added_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING 'h' || number`,
		e.Agent, e.Person, e.place, e.Date, e.Kind, e.Symbol, e.Quantity, e.Price, e.Amount, e.Fee, e.Currency, e.Ratio,
		tx.Scrub(e.Note), numberOf(e.Replaces), by.Name, tx.Now)
	if err != nil || e.Note == "" { // only a note can hold foreign text
		return e, err
	}
	return e, e.carrier().Mark(tx, e.Source)
}

// record audits a change. Of a private entry it gives only the id and the owner.
func record(tx *store.Tx, by audit.Actor, action string, e Entry) error {
	detail := audit.Detail{"entry": e.ID, "person": e.Person}
	if e.Person == "" {
		detail = audit.Detail{"entry": e.ID, "title": e.String()}
	}
	if e.Replaces != "" {
		detail["replaces"] = e.Replaces
	}
	return audit.Append(tx, by, action, e.Agent, detail)
}
