package relay

import (
	"time"

	"countersign/channel"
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
		for _, t := range known {
			if t.Channel != name {
				continue
			}
			if h.State != channel.OK {
				if t.closesChat() {
					closedChats++
				} else if onlyAChat && t.Code != connecting {
					// A closed chat must not hide an outage.
					h.Cause, h.Remedy, onlyAChat = h.Cause+" Besides: "+t.Cause, h.Remedy+" Besides: "+t.Remedy, false
				}
				continue
			}
			h.State, h.Remedy, h.Code, h.Since = t.state(), t.Remedy, t.Code, t.Since
			onlyAChat = t.closesChat()
			if h.Cause, err = t.describe(q); err != nil {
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

func (t fault) describe(q store.Querier) (string, error) {
	where, err := t.where(q)
	if where == "" {
		return t.Cause, err
	}
	return "In " + where + ": " + t.Cause, err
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
		for _, t := range known {
			if t.affects(c.To) {
				status.Trouble = t.Channel + " is " + string(t.state()) + ": " + t.Cause
				break
			}
		}
		all = append(all, status)
	}
	return all, nil
}
