package results

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"countersign/channel/relay"
	"countersign/engine/internal/handoff"
	"countersign/engine/modules/results/internal/alike"
	"countersign/store"
	"countersign/store/text"
)

const (
	// mostItems is for one agent.
	mostItems = 200_000
	// mostCompared is how many of the newest items with each of its keys one item is compared with.
	mostCompared = 100
	// copiesFor is how long a title marks other addresses as copies. Some headlines come round every week.
	copiesFor = 6 * 24 * time.Hour
)

// A sieve sorts the items of one call into new ones and repeats.
type sieve struct {
	tx     *store.Tx
	agent  string
	person string
	// room is what new items are stored under. Items from before its name was known have roomID.
	room, roomID string
	offers       []offer
	batch        batch
	work         work

	known  progresses
	parsed map[int64]alike.Item
	// given are the numbers of the items that this call has stored.
	given map[int64]bool
}

func newSieve(tx *store.Tx, c handoff.Caller, offers []offer) (*sieve, error) {
	s := &sieve{
		tx: tx, agent: c.Record.Agent, offers: offers, batch: batch{c.Task.ID, c.Record.Root, tx.Now},
		known: progresses{}, parsed: map[int64]alike.Item{}, given: map[int64]bool{},
	}
	own, err := s.batch.progress(tx)
	if err != nil {
		return nil, err
	}
	s.work = own.work
	if err := s.setReaders(c.Task.ReportTo, c.Task.Requester); err != nil {
		return nil, err
	}
	stored, err := store.Value[int](tx, `SELECT count(*) FROM reported_items WHERE agent = ?`, s.agent)
	if err == nil && stored+len(offers) > mostItems {
		err = fmt.Errorf("nothing was checked: %d of your items are on record, and the limit is %d; say so in your report, as old ones go only after %s",
			stored, mostItems, text.Duration(itemsKept))
	}
	return s, err
}

// setReaders names a room alike whether a task file gives its #name or a message its id. Other names need not be unique.
func (s *sieve) setReaders(at relay.Address, requester string) error {
	if at.Channel == "" || at.Place.Direct {
		s.person = at.Person
		// Whoever asked can read the result, and must not learn from it what the person has had in private.
		if at.Person != "" && requester != "" && requester != at.Person {
			s.room, s.roomID = "for others", "for others"
		}
		return nil
	}
	s.roomID = at.Channel + ":" + at.Place.Chat
	s.room = s.roomID
	name, err := relay.RoomName(s.tx, at)
	if strings.HasPrefix(name, "#") {
		s.room = at.Channel + ":" + name
	}
	return err
}

// admit reports whether an item is new, and if so holds it for the work's report.
func (s *sieve) admit(o offer) (bool, error) {
	same, originals, err := s.matches(o.parsed)
	if err != nil {
		return false, err
	}
	earlier, taken, err := s.firstTaken(same)
	if err != nil {
		return false, err
	}
	if taken {
		return false, s.tx.Exec(`UPDATE reported_items SET seen_at = ? WHERE number = ?`, s.tx.Now, earlier.Number)
	}
	for _, replaced := range same {
		if err := s.tx.Exec(`DELETE FROM reported_items WHERE number = ?`, replaced.Number); err != nil {
			return false, err
		}
	}
	if earlier, taken, err = s.firstTaken(originals); err != nil {
		return false, err
	}
	if taken { // it is stored too, as a feed may list it for longer than a title counts
		return false, s.add(o, Item{CopyOf: earlier.Number, batch: earlier.batch, reported: earlier.reported})
	}
	return true, s.add(o, Item{batch: s.batch})
}

// firstTaken returns the first of the items that has been reported, or is held for another report. What an earlier call has held
// for this very work is not taken: told to leave it out, the agent would drop an item that then counts as reported.
func (s *sieve) firstTaken(items []Item) (Item, bool, error) {
	for _, item := range items {
		p, err := s.known.of(s.tx, item)
		if err != nil {
			return item, false, err
		}
		if s.given[item.Number] || item.reported || p.fate >= relay.Underway && p.work != s.work {
			return item, true, nil
		}
	}
	return Item{}, false, nil
}

// matches returns the stored items that are this one, and those of which it is a copy.
func (s *sieve) matches(item alike.Item) (same, originals []Item, err error) {
	like, err := s.like(item.Keys())
	var retitled []Item
	for _, stored := range like {
		switch alike.Compare(item, s.parse(stored)) {
		case alike.Fully:
			same = append(same, stored)
		case alike.ByAddress:
			retitled = append(retitled, stored)
		case alike.ByTitle:
			if stored.CopyOf == 0 && s.tx.Now.Sub(stored.At) < copiesFor {
				originals = append(originals, stored)
			}
		case alike.Different:
		}
	}
	// An address that has several titles in this call, or on record, is that of a page with several stories.
	if len(same) == 0 && len(retitled) > 0 &&
		!slices.ContainsFunc(s.offers, func(o offer) bool { return alike.Compare(item, o.parsed) == alike.ByAddress }) &&
		!slices.ContainsFunc(retitled, func(i Item) bool { return alike.Compare(s.parse(retitled[0]), s.parse(i)) == alike.ByAddress }) {
		same = retitled
	}
	return same, originals, err
}

// like returns the stored items for the same readers that share one of the keys.
func (s *sieve) like(keys alike.Keys) ([]Item, error) {
	const newest = ` AND agent = ?1 AND person = ?2 AND room IN (?3, ?4) ORDER BY number DESC LIMIT ?5)`
	return store.All(s.tx, (*Item).fields, selectItems+`WHERE number IN (
		SELECT * FROM (SELECT number FROM reported_items INDEXED BY reported_items_by_address WHERE address_key = ?6 AND address_key != ''`+newest+`
		UNION SELECT * FROM (SELECT number FROM reported_items INDEXED BY reported_items_by_title WHERE title_key = ?7 AND title_key != ''`+newest+`
		UNION SELECT * FROM (SELECT number FROM reported_items INDEXED BY reported_items_by_whole WHERE whole_key = ?8`+newest+`)`,
		s.agent, s.person, s.room, s.roomID, mostCompared, keys.Address, keys.Title, keys.Whole)
}

// parse reads each stored item once, as all the items of a call may be compared with it.
func (s *sieve) parse(stored Item) alike.Item {
	item, known := s.parsed[stored.Number]
	if !known {
		item, _ = alike.Parse(stored.URL, stored.Title) // an empty one matches nothing
		s.parsed[stored.Number] = item
	}
	return item
}

// add stores an item with the batch and the state of another.
func (s *sieve) add(o offer, as Item) error {
	keys := o.parsed.Keys()
	number, err := store.Value[int64](s.tx, `INSERT INTO reported_items (agent, person, room, url, title, address_key, title_key, whole_key, copy_of,
		task, run, given_at, seen_at, reported) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING number`,
		s.agent, s.person, s.room, o.URL, o.Title, keys.Address, keys.Title, keys.Whole, as.CopyOf,
		as.batch.task, as.batch.run, as.batch.givenAt, s.tx.Now, as.reported)
	s.given[number] = true
	return err
}
