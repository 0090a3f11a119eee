package relay

import (
	"slices"
	"time"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/store"
	"countersign/store/text"
)

// Health is the state of one channel. Where several things are wrong, it tells the worst.
type Health struct {
	Name   string        `json:"name"`
	State  channel.State `json:"state"`
	Cause  string        `json:"cause"`
	Remedy string        `json:"remedy"`
	Code   string        `json:"code,omitempty"`
	Since  time.Time     `json:"since,omitzero"`
}

// Health returns the health of each channel, as the service last recorded it.
func (o *Outbox) Health(q store.Querier) ([]Health, error) {
	known, err := loadFaults(q)
	if err != nil {
		return nil, err
	}
	all := []Health{}
	for _, name := range o.config().Channels {
		h := Health{Name: name, State: channel.OK}
		closedChats, onlyAChat := 0, false
		for _, f := range known {
			if f.Channel != name {
				continue
			}
			if h.State != channel.OK {
				if f.closesChat() {
					closedChats++
				} else if onlyAChat && f.Code != connecting {
					// A closed chat must not hide an outage.
					h.Cause, h.Remedy, onlyAChat = h.Cause+" Besides: "+f.Cause, h.Remedy+" Besides: "+f.Remedy, false
				}
				continue
			}
			h.State, h.Remedy, h.Code, h.Since = f.state(), f.Remedy, f.Code, f.Since
			onlyAChat = f.closesChat()
			if h.Cause, err = f.describe(q); err != nil {
				return nil, err
			}
		}
		if closedChats > 0 {
			h.Cause += " Also closed: " + text.Count(closedChats, "other chat") + "."
		}
		all = append(all, h)
	}
	return all, nil
}

func (f fault) describe(q store.Querier) (string, error) {
	where, err := f.where(q)
	if where == "" {
		return f.Cause, err
	}
	return "In " + where + ": " + f.Cause, err
}

// A CopyStatus says how one copy of a card has fared.
type CopyStatus struct {
	Person  string `json:"person"`
	Channel string `json:"channel"`
	// Delivery is pending, delivered, failed, unknown, dropped or dismissed.
	Delivery string `json:"delivery"`
	// Trouble is what keeps the copy from arriving or from being answered, if anything.
	Trouble string `json:"trouble,omitempty"`
}

// CardStatus returns how each copy of the subject's latest card has fared.
func CardStatus(q store.Querier, subject string) ([]CopyStatus, error) {
	copies, err := Copies(q, subject)
	if err != nil {
		return nil, err
	}
	known, err := loadFaults(q)
	if err != nil {
		return nil, err
	}
	all := []CopyStatus{}
	for _, c := range copies {
		r, _, err := store.Maybe(q, (*row).fields, selectRows+`WHERE code = ? AND code != '' AND kind = 'card'`, c.Code)
		if err != nil {
			return nil, err
		}
		status := CopyStatus{Person: c.To.Person, Channel: c.To.Channel, Delivery: r.publicState(), Trouble: r.Cause}
		if !c.ShownAt.IsZero() {
			status.Delivery = delivered
		}
		for _, f := range known {
			if f.affects(c.To) {
				status.Trouble = f.Channel + " is " + string(f.state()) + ": " + f.Cause
				break
			}
		}
		all = append(all, status)
	}
	return all, nil
}

// ReachesApprover reports whether some approver can be written to and heard on some // channel. A fault within its grace does not count.
func (o *Outbox) ReachesApprover(tx *store.Tx) (bool, error) {
	known, err := loadFaults(tx)
	if err != nil {
		return false, err
	}
	pastGrace := slices.DeleteFunc(known, func(f fault) bool { return f.graceEndsAt(o.config().Grace).After(tx.Now) })
	approvers, err := people.Approvers(tx)
	for _, p := range approvers {
		for _, chat := range DirectChats(p, o.config().Channels) {
			if !pastGrace.affect(chat) {
				return true, err
			}
		}
	}
	return false, err
}
