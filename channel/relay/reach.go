package relay

import (
	"slices"

	"countersign/channel/people"
	"countersign/store"
)

// ReachesApprover reports whether some approver can be written to and heard on some
// channel. Trouble within its grace does not count.
func (o *Outbox) ReachesApprover(tx *store.Tx) (bool, error) {
	known, err := loadFaults(tx)
	if err != nil {
		return false, err
	}
	ripe := slices.DeleteFunc(known, func(t fault) bool { return t.graceEndsAt(o.config().Grace).After(tx.Now) })
	approvers, err := people.Approvers(tx)
	for _, p := range approvers {
		for _, chat := range DirectChats(p, o.config().Channels) {
			if !ripe.affect(chat) {
				return true, err
			}
		}
	}
	return false, err
}
