package retention

import (
	"context"
	"fmt"
	"time"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel/relay"
	"countersign/engine/budget"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/trial"
	"countersign/engine/module"
	"countersign/store"
	"countersign/taskboard"
)

const (
	// batchSize is how many rows one transaction looks at, and so what a command may wait for.
	batchSize = 50
	// minStatsAge keeps findings and spend for as long as the charts and the agents' statistics look back.
	minStatsAge = 60 * day
)

type sweep struct {
	Pruner
	ages Config
	// cutoff returns the time before which a record has reached an age.
	cutoff func(age time.Duration) time.Time
	gone   map[string]int
	total  int
}

// A step deletes one batch. It is told how many rows earlier batches have left in place.
type step func(tx *store.Tx, before time.Time, kept int) (seen, gone int, err error)

// round goes through every kind of record once. A kind comes before those that its rows can keep from being deleted.
func (s *sweep) round(ctx context.Context) error {
	figures := max(s.ages.Conversations, minStatsAge)
	for _, kind := range []struct {
		name string
		age  time.Duration
		step step
	}{
		{"agent_messages", s.ages.AgentMessages, inBulk(taskboard.DeleteMessages)},
		{"tasks", s.ages.Tasks, each(taskboard.Finished, s.deleteTask)},
		{"conversations_expired", s.ages.Conversations, each(journal.Idle, expire)},
		{"runs", s.ages.Conversations, deleteRuns},
		{"conversations", 0, inBulk(deleteConversations)},
		{"proposals", s.ages.Tasks, each(approvals.Ended, s.deleteProposal)},
		{"deliveries", s.ages.Deliveries, each(relay.SettledBefore, deleteDelivery)},
		{"threads", s.ages.Tasks, each(relay.QuietThreads, forgetThread)},
		{"cards", 0, inBulk(func(tx *store.Tx, _ time.Time, limit int) (int, error) { return relay.DeleteCards(tx, limit) })},
		{"attachment_chunks", day, inBulk(deleteFiles)}, // a younger file may be on its way to an answer
		{"findings", figures, inBulk(guard.DeleteFindings)},
		{"ledger_days", figures, inBulk(budget.DeleteDays)},
	} {
		kept, before := 0, s.cutoff(kind.age)
		err := s.DB.InBatches(ctx, func(tx *store.Tx) (bool, error) {
			seen, gone, err := kind.step(tx, before, kept)
			kept += seen - gone
			tx.AfterCommit(func() { s.count(kind.name, gone) })
			return seen == batchSize, err
		})
		if err != nil {
			return fmt.Errorf("delete old %s: %w", kind.name, err)
		}
	}
	return nil
}

func (s *sweep) count(kind string, n int) {
	if n > 0 {
		s.gone[kind] += n
		s.total += n
	}
}

func inBulk(remove func(tx *store.Tx, before time.Time, limit int) (int, error)) step {
	return func(tx *store.Tx, before time.Time, _ int) (int, int, error) {
		n, err := remove(tx, before, batchSize)
		return n, n, err
	}
}

func each[T any](old func(q store.Querier, before time.Time, skip, limit int) ([]T, error), remove func(*store.Tx, T, time.Time) (bool, error)) step {
	return func(tx *store.Tx, before time.Time, kept int) (seen, gone int, err error) {
		rows, err := old(tx, before, kept, batchSize)
		for _, row := range rows {
			removed, err := remove(tx, row, before)
			if err != nil {
				return 0, 0, err
			}
			if removed {
				gone++
			}
		}
		return len(rows), gone, err
	}
}

// needed reports whether any of the packages needs the row. An error counts as a need.
func needed[ID any](q store.Querier, id ID, needs ...func(store.Querier, ID) (bool, error)) (bool, error) {
	for _, need := range needs {
		if needed, err := need(q, id); err != nil || needed {
			return true, err
		}
	}
	return false, nil
}

func (s *sweep) forget(tx *store.Tx, id string) error {
	if s.Forget == nil {
		return nil
	}
	return s.Forget(tx, id)
}

func (s *sweep) deleteTask(tx *store.Tx, id string, before time.Time) (bool, error) {
	if keep, err := needed(tx, id, journal.NeedsTask, approvals.Needs, handedOnOpenWork); keep {
		return false, err
	}
	if deleted, err := taskboard.Delete(tx, id, before); err != nil || !deleted {
		return false, err
	}
	if err := taint.ForgetTask(tx, id); err != nil {
		return false, err
	}
	return true, s.forget(tx, id)
}

// handedOnOpenWork keeps the task through which a schedule inherits the limits of skills.
func handedOnOpenWork(q store.Querier, id string) (bool, error) {
	runs, err := journal.LatestRuns(q, id, -1)
	for _, r := range runs {
		if open, err := taskboard.HasOpenFrom(q, r.ID); err != nil || open {
			return true, err
		}
	}
	return false, err
}

func (s *sweep) deleteProposal(tx *store.Tx, id string, _ time.Time) (bool, error) {
	needs := []func(store.Querier, string) (bool, error){journal.NeedsProposal, taskboard.NeedsProposal}
	for _, m := range module.Each[module.ConsentHolder](s.Modules) {
		needs = append(needs, m.NeedsProposal)
	}
	if keep, err := needed(tx, id, needs...); keep {
		return false, err
	}
	if err := journal.DeleteOutputs(tx, id); err != nil {
		return false, err
	}
	if err := approvals.Delete(tx, id); err != nil {
		return false, err
	}
	return true, s.forget(tx, id)
}

func expire(tx *store.Tx, conversation int64, before time.Time) (bool, error) {
	if keep, err := needed(tx, conversation, approvals.NeedsConversation, taskboard.NeedsConversation, servesOpenTask); keep {
		return false, err
	}
	return journal.Expire(tx, conversation, before)
}

func servesOpenTask(q store.Querier, conversation int64) (bool, error) {
	tasks, err := journal.TasksWorkedIn(q, conversation)
	for _, id := range tasks {
		if open, err := needed(q, id, taskboard.IsOpen); open {
			return true, err
		}
	}
	return false, err
}

// deleteRuns deletes the messages that no model is shown any more, and then their run
// unless something refers to it.
func deleteRuns(tx *store.Tx, before time.Time, kept int) (seen, gone int, err error) {
	trimmed := map[int64]bool{}
	return each(journal.EndedRuns, func(tx *store.Tx, r journal.Run, _ time.Time) (bool, error) {
		past, err := journal.PastOf(tx, r.Conversation)
		if err != nil || r.Number >= past.FirstRun {
			return false, err
		}
		if err = journal.DeleteMessages(tx, r); err == nil && !trimmed[r.Conversation] {
			trimmed[r.Conversation], err = true, taint.TrimAddresses(tx, r.Conversation)
		}
		if err != nil {
			return false, err
		}
		ofOpenTask := func(q store.Querier, _ string) (bool, error) { return taskboard.IsOpen(q, r.Task) }
		if keep, err := needed(tx, r.ID, journal.NeedsRun, taskboard.NeedsRun, approvals.Needs, trial.NeedsRun, ofOpenTask); keep {
			return false, err
		}
		if err := journal.DeleteRun(tx, r); err != nil {
			return false, err
		}
		return true, taint.ForgetRun(tx, r.ID)
	})(tx, before, kept)
}

func deleteConversations(tx *store.Tx, _ time.Time, limit int) (int, error) {
	emptied, err := journal.Emptied(tx, limit)
	for _, id := range emptied {
		if err := journal.DeleteConversation(tx, id); err != nil {
			return 0, err
		}
		if err := taint.ForgetConversation(tx, id); err != nil {
			return 0, err
		}
	}
	return len(emptied), err
}

func deleteDelivery(tx *store.Tx, d relay.Settled, _ time.Time) (bool, error) {
	if keep, err := needed(tx, d.Subject, taskboard.IsOpen, approvals.Needs); keep {
		return false, err
	}
	return d.Delete(tx)
}

func forgetThread(tx *store.Tx, work string, before time.Time) (bool, error) {
	if keep, err := needed(tx, work, taskboard.IsOpen); keep {
		return false, err
	}
	return true, relay.ForgetThreads(tx, work, before)
}

// deleteFiles deletes the bytes of attachments that neither a delivery nor a coming answer needs.
func deleteFiles(tx *store.Tx, before time.Time, limit int) (int, error) {
	waiting, err := journal.AttachedFiles(tx)
	if err != nil {
		return 0, err
	}
	return relay.DeleteFiles(tx, before, waiting, limit)
}
