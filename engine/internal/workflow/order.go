package workflow

import (
	"countersign/approvals"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

var unsuccessful = map[approvals.State]string{
	approvals.Failed: "failed", approvals.Unknown: "has an unknown outcome", approvals.Rejected: "was rejected", approvals.Expired: "expired",
	approvals.Withdrawn: "was withdrawn",
}

// conclude tells those who wait for a proposal how it has ended, and moves on the calls that
// were staged after it. It returns who waited.
func (f *Workflow) conclude(tx *store.Tx, p approvals.Proposal, news string, o Outcome) ([]waiter, error) {
	later, err := approvals.Later(tx, p)
	if err != nil {
		return nil, err
	}
	waiters, err := f.wakeWaiters(tx, p, news, o)
	if err != nil {
		return nil, err
	}
	for _, next := range later {
		if err := f.follow(tx, p, next); err != nil {
			return nil, err
		}
	}
	return waiters, nil
}

// follow deals with a call that may depend on an earlier one, which has ended. After a
// rejection or an expiry nothing has happened, so people may still approve it knowing that.
func (f *Workflow) follow(tx *store.Tx, earlier, next approvals.Proposal) error {
	tx.Wake(taskboard.ClerkTopic)
	if earlier.State == approvals.Done {
		return f.Approvals.Refresh(tx, next.ID)
	}
	why := earlier.ID + ", which came before it, " + unsuccessful[earlier.State]
	if next.State == approvals.Pending && len(next.Votes) == 0 && (earlier.State == approvals.Rejected || earlier.State == approvals.Expired) {
		return f.Approvals.Warn(tx, next, why+".")
	}
	by := audit.System("order")
	next, err := f.Approvals.CallOff(tx, by, next.ID, why)
	if err != nil {
		return err
	}
	if err := f.endFollowUp(tx, by, next.ID, taskboard.Canceled, why); err != nil {
		return err
	}
	_, err = f.wakeWaiters(tx, next, "Stage it again only if it is still right without that.", Outcome{})
	return err
}
