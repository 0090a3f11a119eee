package workflow

import (
	"slices"
	"time"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
)

// AnnounceLongCall tells those who wait for a call that may take hours that it has started. A schedule stays silent,
// and a person's own call that needed no card has been answered already.
func (w *Workflow) AnnounceLongCall(tx *store.Tx, p approvals.Proposal, limit time.Duration) error {
	msg := relay.Outgoing{Kind: relay.Notice, Subject: p.ID, Text: channel.Text{relay.Lines(
		relay.Line(relay.Strong("⏳ Running"), " · ", p.ID, " · for up to ", text.Duration(limit)), relay.Line(shown(p.Summary)), approvals.TailOrKill(p.ID),
	)}}
	if p.Task != "" {
		t, err := taskboard.Get(tx, p.Task)
		if err != nil || t.Scheduled && t.Parent != "" {
			return err
		}
		return w.Report(tx, t, msg)
	}
	waiting, err := approvals.WaitingConversations(tx, p.ID)
	if err != nil || len(waiting) == 0 || p.Kind() == approvals.ManualCall && len(p.Votes) == 0 {
		return err
	}
	c, err := journal.GetConversation(tx, waiting[0])
	if err != nil {
		return err
	}
	return w.Outbox.Post(tx, c.With, msg)
}

// RunbooksAt returns the running proposals of runbooks whose outcome a person's chat waits for.
func RunbooksAt(q store.Querier, at relay.Address) ([]string, error) {
	return runningRunbooks(q, func(p approvals.Proposal) (bool, error) {
		waiting, err := approvals.WaitingConversations(q, p.ID)
		for _, id := range waiting {
			if c, err := journal.GetConversation(q, id); err != nil || c.With == at {
				return true, err
			}
		}
		return false, err
	})
}

// RunbooksOf returns the running proposals of runbooks that a task, or one below it, has staged.
func RunbooksOf(q store.Querier, task string) ([]string, error) {
	return runningRunbooks(q, func(p approvals.Proposal) (bool, error) {
		above, err := taskboard.Ancestry(q, p.Task)
		return slices.Contains(above, task), err
	})
}

func runningRunbooks(q store.Querier, wanted func(approvals.Proposal) (bool, error)) (ids []string, err error) {
	running, err := approvals.InState(q, approvals.Running, -1)
	for _, p := range running {
		if p.Facts.TimeLimit == 0 {
			continue
		}
		is, err := wanted(p)
		if err != nil {
			return nil, err
		}
		if is {
			ids = append(ids, p.ID)
		}
	}
	return ids, err
}

// KeepOwner records whose direct chat a person's own call comes from, while that is still known from those who wait
// for it. Its output is private to them. A call that was staged under format 1 does not say so itself.
func KeepOwner(tx *store.Tx, p approvals.Proposal) error {
	if p.Kind() != approvals.ManualCall || p.Facts.Owner != "" {
		return nil
	}
	owner, err := OwnerOf(tx, p)
	if err != nil || owner == "" {
		return err
	}
	return approvals.SetOwner(tx, p.ID, owner)
}
