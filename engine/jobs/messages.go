package jobs

import (
	"slices"
	"strings"

	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/model"
)

func (t *teller) addMessages() error {
	t.answers = map[string]string{}
	for _, r := range t.runs {
		if r.State != journal.Running && r.EndedAt.Before(t.since) && r.ID != t.job {
			continue
		}
		messages, err := journal.Spoken(t.q, r.Run, mostOfOnePart)
		if err != nil {
			return err
		}
		for i, m := range messages {
			switch {
			case m.Saving || m.News || strings.TrimSpace(m.Content) == "":
			case m.Role == model.RoleUser:
				err = t.addInput(r.Run, m)
			case i == len(messages)-1 && len(m.Calls) == 0 && r.State != journal.Running:
				t.answers[r.ID] = m.Content
			default:
				t.add(Step{At: m.At, Kind: Note, Text: r.Agent + " said", Quote: m.Content, Subject: r.ID})
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// addInput adds a person's message. A task's brief and the program's own notes repeat what other steps say.
func (t *teller) addInput(r journal.Run, m journal.TimedEntry) error {
	content := m.Content[min(m.TextStart, len(m.Content)):]
	if r.Task != "" || strings.HasPrefix(content, "[Countersign] ") {
		return nil
	}
	c, err := journal.GetConversation(t.q, r.Conversation)
	if err != nil {
		return err
	}
	place, err := placeOf(t.q, c.With)
	t.add(Step{
		At: m.At, Kind: Request, Text: c.With.Person + " wrote to " + r.Agent + place, Quote: ownWords(content, c.With.Person), Subject: r.ID, person: c.With.Person,
	})
	return err
}

// ownWords returns a person's message without the context that the model got before it. Foreign text is
// set apart first, so that none of it can pose as theirs.
func ownWords(message, person string) string {
	passages, own := taint.Unframe(message)
	lead := "\n[" + person + " writes]\n"
	if i := strings.LastIndex(own, lead); i >= 0 {
		own, passages = own[i+len(lead):], slices.DeleteFunc(passages, func(p taint.Passage) bool { return p.Source != taint.Forwarded })
	}
	own = strings.TrimSpace(taint.WithoutWarnings(own))
	for _, p := range passages {
		own += "\n\nFrom " + p.Source + ":\n" + p.Text
	}
	return own
}

// arrivals complete "The message" or "A notice", by the state of its delivery.
var arrivals = map[string]string{
	"delivered": " reached ", "pending": " is on its way to ", "failed": " did not reach ", "unknown": " may not have reached ", "dismissed": " was given up on its way to ",
}

func (t *teller) addDeliveries() error {
	if !t.withPosts {
		return nil
	}
	for _, id := range t.ids[max(0, len(t.ids)-mostRows):] {
		deliveries, err := relay.DeliveriesAbout(t.q, id, mostOfOnePart)
		if err != nil {
			return err
		}
		for _, d := range slices.Backward(deliveries) {
			to := d.Person + " on " + d.Address.Channel
			if !d.Address.Place.Direct {
				if to, err = relay.RoomName(t.q, d.Address); err != nil {
					return err
				}
			}
			s := Step{At: d.CreatedAt, Kind: Note, Text: "The message" + arrivals[d.State] + to, Quote: d.Cause, Subject: id}
			if d.Kind != relay.Answer {
				s.Text, s.What = "A notice"+arrivals[d.State]+to, d.Text
			}
			if d.State == "delivered" {
				s.Quote = ""
			} else {
				s.State = d.State
			}
			t.add(s)
		}
	}
	return nil
}
