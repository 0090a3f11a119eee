package results

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"countersign/channel/relay"
	"countersign/engine/internal/handoff"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/trial"
	"countersign/engine/modules/results/internal/alike"
	"countersign/store"
	"countersign/store/text"
)

const (
	mostItemsAtOnce = 200
	// mostItems is for one agent.
	mostItems = 200_000
	// mostCompared is how many of the newest items with a like address, and with a like title, one item is compared with.
	mostCompared = 100
)

type itemArgs struct{ URL, Title string }

var errTrial = errors.New("a trial stores nothing")

func onlyNew(tx *store.Tx, c handoff.Caller, args struct{ Items []itemArgs }) (answer string, err error) {
	if !trial.IsTrial(c.Conversation) {
		return sift(tx, c, args.Items)
	}
	_, broken := tx.Try(func() error {
		answer, err = sift(tx, c, args.Items)
		return errTrial
	})
	return answer, errors.Join(err, broken)
}

func sift(tx *store.Tx, c handoff.Caller, items []itemArgs) (string, error) {
	s, err := newSieve(tx, c, len(items))
	if err != nil {
		return "", err
	}
	var lines []string
	for i, each := range items {
		each.URL, each.Title = strings.TrimSpace(tx.Scrub(each.URL)), text.Line(tx.Scrub(each.Title), longestTitle)
		if len(each.URL) > longestReference {
			return "", fmt.Errorf("nothing was checked: the url of item %d is over %d bytes; pass it by its title alone", i+1, longestReference)
		}
		item, err := alike.Parse(each.URL, each.Title)
		if err != nil {
			return "", fmt.Errorf("nothing was checked: item %d cannot be told from others, as %w", i+1, err)
		}
		isNew, err := s.admit(each, item)
		if err != nil {
			return "", err
		}
		if isNew {
			lines = append(lines, fmt.Sprintf("%d. %s", i+1, strings.Join(strings.Fields(each.Title+" "+each.URL), " ")))
		}
	}
	return listNew(lines, len(items)), nil
}

// listNew shortens the lines if need be. A result that is too long would lose its middle, and those items would still count as reported.
func listNew(lines []string, passed int) string {
	if len(lines) == 0 {
		return fmt.Sprintf("0 of %d are new. Leave them all out of your report.", passed)
	}
	head := fmt.Sprintf("%d of %d are new. Report these, and leave the others out:\n", len(lines), passed)
	if room := toolbox.MaxResultBytes - len(head); len(strings.Join(lines, "\n")) > room {
		for i, line := range lines {
			if short := text.Clip(line, room/len(lines)-len("…\n")); short != line {
				lines[i] = short + "…"
			}
		}
	}
	return head + strings.Join(lines, "\n")
}

// A sieve sorts the items of one call into new ones and repeats.
type sieve struct {
	tx           *store.Tx
	agent        string
	person, room string
	work         work
	known        fates
	// given are the numbers of the items that this call has handed back.
	given []int64
}

func newSieve(tx *store.Tx, c handoff.Caller, items int) (s *sieve, err error) {
	s = &sieve{tx: tx, agent: c.Record.Agent, known: fates{}}
	if s.work, err = workOf(c); err != nil {
		return nil, err
	}
	if to := c.Task.ReportTo; to.Channel == "" || to.Place.Direct {
		s.person = to.Person
	} else if s.room, err = roomOf(tx, to); err != nil {
		return nil, err
	}
	stored, err := store.Value[int](tx, `SELECT count(*) FROM reported_items WHERE agent = ?`, s.agent)
	if err == nil && stored+items > mostItems {
		err = fmt.Errorf("nothing was checked: %d of your items are on record, and the limit is %d; say so in your report, as old ones go only after %s",
			stored, mostItems, text.Duration(itemsKept))
	}
	return s, err
}

// roomOf names a room alike whether a task file gives its #name or a message its id. Other names need not be unique.
func roomOf(q store.Querier, at relay.Address) (string, error) {
	name, err := relay.RoomName(q, at)
	if !strings.HasPrefix(name, "#") {
		name = at.Place.Chat
	}
	return at.Channel + ":" + name, err
}

// admit reports whether an item is new, and if so holds it for the work's report.
func (s *sieve) admit(args itemArgs, item alike.Item) (bool, error) {
	same, err := s.sameAs(item)
	if err != nil {
		return false, err
	}
	for _, earlier := range same {
		fate, err := s.known.of(s.tx, earlier)
		if err != nil {
			return false, err
		}
		// A work that asks again, as after a crash, gets the same answer.
		askedAgain := earlier.batch.work == s.work && !earlier.reported && args == itemArgs{earlier.URL, earlier.Title} && !slices.Contains(s.given, earlier.Number)
		if fate >= relay.Underway && !askedAgain {
			return false, s.tx.Exec(`UPDATE reported_items SET seen_at = ? WHERE number = ?`, s.tx.Now, earlier.Number)
		}
	}
	for _, earlier := range same {
		if err := s.tx.Exec(`DELETE FROM reported_items WHERE number = ?`, earlier.Number); err != nil {
			return false, err
		}
	}
	return true, s.hold(args, item)
}

// sameAs returns the stored items for the same readers that are the same as this one.
func (s *sieve) sameAs(item alike.Item) ([]Item, error) {
	address, title := item.Keys()
	like, err := store.All(s.tx, (*Item).fields, selectItems+`WHERE number IN (
		SELECT * FROM (SELECT number FROM reported_items INDEXED BY reported_items_by_address
			WHERE agent = ?1 AND address_key = ?4 AND address_key != '' AND person = ?2 AND room = ?3 ORDER BY number DESC LIMIT ?6)
		UNION SELECT * FROM (SELECT number FROM reported_items INDEXED BY reported_items_by_title
			WHERE agent = ?1 AND title_key = ?5 AND title_key != '' AND person = ?2 AND room = ?3 ORDER BY number DESC LIMIT ?6))`,
		s.agent, s.person, s.room, address, title, mostCompared)
	return slices.DeleteFunc(like, func(stored Item) bool {
		other, err := alike.Parse(stored.URL, stored.Title)
		return err != nil || !alike.Same(item, other)
	}), err
}

func (s *sieve) hold(args itemArgs, item alike.Item) error {
	address, title := item.Keys()
	number, err := store.Value[int64](s.tx, `INSERT INTO reported_items (agent, person, room, url, title, address_key, title_key, task, run, given_at, seen_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?10, ?10) RETURNING number`, s.agent, s.person, s.room, args.URL, args.Title, address, title, s.work.task, s.work.run, s.tx.Now)
	s.given = append(s.given, number)
	return err
}
