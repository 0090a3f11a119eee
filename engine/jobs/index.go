package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"countersign/engine/budget"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	// batchSize is how many changed parts one transaction indexes, and so what a button press may wait for.
	batchSize = 25
	// mostWords is how many bytes of one job can be searched, half from each end.
	mostWords = 32 << 10
	// perMillisecond leaves room between the numbers of jobs for those that start at the same time.
	perMillisecond = 1_000_000
)

// Index brings the index up to date with what had changed when it began, the newest jobs first. Days are those
// of the zone. It can be cut off at any point, and several processes can run it at once.
func Index(ctx context.Context, db *store.DB, zone *time.Location) error {
	type change struct {
		number int64
		job    string
	}
	for before := int64(1<<63 - 1); ctx.Err() == nil; {
		changes, err := store.All(db, func(c *change) []any { return []any{&c.number, &c.job} },
			`SELECT number, job FROM job_parts INDEXED BY job_parts_changed WHERE changes != indexed AND number < ? ORDER BY number DESC LIMIT ?`, before, batchSize)
		if err != nil || len(changes) == 0 {
			return err
		}
		before = changes[len(changes)-1].number
		// Reading takes the longer, so it is done before the transaction.
		var entries []entry
		for _, c := range slices.Backward(changes) {
			if slices.ContainsFunc(entries, func(e entry) bool { return e.ID == c.job }) {
				continue
			}
			e, err := newEntry(db, c.job, zone)
			if err != nil {
				return fmt.Errorf("index the job %s: %w", c.job, err)
			}
			entries = append(entries, e)
		}
		err = db.Write(ctx, func(tx *store.Tx) error {
			for _, e := range entries {
				if err := e.save(tx); err != nil {
					return fmt.Errorf("index the job %s: %w", e.ID, err)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// IsIndexed reports whether the index has every change.
func IsIndexed(q store.Querier) (bool, error) {
	return store.Value[bool](q, `SELECT NOT EXISTS (SELECT 1 FROM job_parts INDEXED BY job_parts_changed WHERE changes != indexed)`)
}

// An entry is what the index holds of one job.
type entry struct {
	Job
	listed      bool
	words, tags string
	shares      map[shareKey]*share
	// seen is a JSON object with how often each part had changed before it was read, and deleted lists those that were gone.
	seen    string
	deleted []string
}

func newEntry(q store.Querier, job string, zone *time.Location) (e entry, err error) {
	e.ID = job
	if e.seen, err = store.Value[string](q, `SELECT json_group_object(id, changes) FROM job_parts WHERE job = ?`, job); err != nil {
		return e, err
	}
	err = e.read(q, zone)
	if errors.Is(err, store.ErrUnreadable) || errors.Is(err, store.ErrNotFound) { // one damaged row must not keep the other jobs out
		e.Job = Job{ID: job, Title: "This job has a stored row that cannot be read", State: string(taskboard.Failed), StartedAt: time.Now()}
		e.listed, e.words, e.tags = true, job, everyJob
		return e, nil
	}
	return e, err
}

func (e *entry) read(q store.Querier, zone *time.Location) error {
	p, err := loadParts(q, e.ID)
	if err != nil {
		return err
	}
	if e.deleted, e.listed = p.deleted, p.isListed(); !e.listed {
		return nil
	}
	story, err := (&teller{parts: p, q: q}).tell()
	if err != nil {
		return err
	}
	e.Job, e.shares = story.Job, p.shares(zone)
	words := append([]string{story.Title, story.From, story.Result}, p.ids...)
	tags := []string{everyJob, dayTag(budget.DayOf(story.StartedAt, zone))}
	for _, agent := range story.Agents {
		tags = addNew(tags, agentTag(agent))
	}
	for _, t := range p.tasks {
		tags = addNew(tags, personTag(t.Requester))
	}
	for _, each := range p.proposals {
		tags = addNew(tags, personTag(each.Requester))
	}
	for key := range e.shares {
		tags = addNew(addNew(tags, dayTag(key.day)), personTag(key.person))
	}
	for _, s := range story.Steps {
		words, tags = append(words, s.What, s.Quote), addNew(addNew(tags, dayTag(budget.DayOf(s.At, zone))), personTag(s.person))
	}
	e.words, e.tags = searchable(text.Ends(strings.Join(words, "\n"), mostWords)), strings.Join(tags, " ")
	return nil
}

func (e *entry) save(tx *store.Tx) error {
	// If a part is gone, someone else has indexed its deletion meanwhile, and this entry would bring its words back.
	overtaken, err := store.Value[bool](tx, `SELECT EXISTS (SELECT 1 FROM json_each(?) seen
		WHERE NOT EXISTS (SELECT 1 FROM job_parts WHERE job_parts.id = seen.key))`, e.seen)
	if err != nil || overtaken {
		return err
	}
	if err := forget(tx, e.ID); err != nil {
		return err
	}
	// A part that has changed since it was read stays marked.
	err = tx.Exec(`UPDATE job_parts SET indexed = seen.value FROM json_each(?) seen WHERE job_parts.id = seen.key`, e.seen)
	if err != nil {
		return err
	}
	for _, id := range e.deleted {
		if err := tx.Exec(`DELETE FROM job_parts WHERE id = ? AND changes = indexed`, id); err != nil {
			return err
		}
	}
	if !e.listed {
		return nil
	}
	number, err := store.Value[int64](tx, `INSERT INTO jobs SELECT coalesce(max(number) + 1, ?1), ?2, ?3 FROM jobs
		WHERE number >= ?1 AND number < ?1 + ?4 RETURNING number`, e.StartedAt.UnixMilli()*perMillisecond, e.ID, store.JSON(e.Job), perMillisecond)
	if err != nil {
		return err
	}
	for key, s := range e.shares {
		err := tx.Exec(`INSERT INTO job_shares VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`,
			number, key.day, key.agent, key.person, s.nano, s.unpriced, s.cards, s.approved, s.rejected)
		if err != nil {
			return err
		}
	}
	return tx.Exec(`INSERT INTO jobs_text (rowid, words, tags) VALUES (?, ?, ?)`, number, e.words, e.tags)
}

func forget(tx *store.Tx, job string) error {
	number, found, err := store.Maybe(tx, store.Column[int64], `DELETE FROM jobs WHERE id = ? RETURNING number`, job)
	if err != nil || !found {
		return err
	}
	if err := tx.Exec(`DELETE FROM job_shares WHERE job = ?`, number); err != nil {
		return err
	}
	return tx.Exec(`DELETE FROM jobs_text WHERE rowid = ?`, number)
}
