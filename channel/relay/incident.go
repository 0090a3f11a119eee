package relay

import (
	"slices"
	"time"

	"countersign/channel"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// A recovery is announced once it has lasted for delivery.grace. Each time the fault
// comes back within relapseWindow, the next recovery must last longer.
const (
	shortestSettle = 5 * time.Second
	longestSettle  = 30 * time.Minute
	relapseWindow  = time.Hour
	relapseFactor  = 8
)

// An incident is what people were last told about a channel, or about one closed chat.
type incident struct {
	Channel, Chat string
	Label         string
	Told          channel.State
	Since         time.Time
	ClearSince    time.Time
	Relapses      int
	Unproven      bool
}

func (i *incident) fields() []any {
	return []any{&i.Channel, &i.Chat, &i.Label, &i.Told, &i.Since, &i.ClearSince, &i.Relapses, &i.Unproven}
}

// covers reports whether the fault is part of the incident. Each closed chat is an
// incident of its own, as each needs its own remedy.
func (i *incident) covers(f fault) bool {
	if f.closesChat() {
		return i.Channel == f.Channel && i.Chat == f.Place.Chat
	}
	return i.Channel == f.Channel && i.Chat == ""
}

// incidentNews returns what people have yet to be told about each channel, and when to look again.
func (m *monitor) incidentNews(tx *store.Tx, known, pastGrace faults) (map[string]channel.Text, time.Time, error) {
	incidents, err := store.All(tx, (*incident).fields, `SELECT channel, chat, label, told, since, clear_since, relapses, unproven FROM incidents`)
	if err != nil {
		return nil, time.Time{}, err
	}
	for _, f := range pastGrace {
		if !slices.ContainsFunc(incidents, func(i incident) bool { return i.covers(f) }) {
			i := incident{Channel: f.Channel, Told: channel.OK}
			if f.closesChat() {
				i.Chat = f.Place.Chat
			}
			incidents = append(incidents, i)
		}
	}
	news := map[string]channel.Text{}
	var next time.Time
	for _, i := range incidents {
		before := i
		var text channel.Text
		switch worst := slices.IndexFunc(pastGrace, i.covers); {
		case worst >= 0:
			text, err = i.announceFault(tx, pastGrace[worst])
		case i.Told == channel.OK:
		case i.Unproven || slices.ContainsFunc(known, i.covers):
			i.ClearSince = time.Time{}
		default:
			var at time.Time
			text, at, err = i.announceRecovery(tx, m.config().Grace)
			next = store.Earliest(next, at)
		}
		if err == nil && i != before {
			err = tx.Exec(`INSERT OR REPLACE INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?, ?)`,
				i.Channel, i.Chat, i.Label, i.Told, i.Since, i.ClearSince, i.Relapses, i.Unproven)
		}
		if err != nil {
			return nil, next, err
		}
		if text != nil {
			news[i.Channel] = append(news[i.Channel], text...)
		}
	}
	return news, next, nil
}

// announceFault returns the announcement of a fault, unless one as bad has been made.
func (i *incident) announceFault(tx *store.Tx, f fault) (channel.Text, error) {
	if i.Told == channel.OK {
		i.Relapses++
		if tx.Now.Sub(i.ClearSince) > relapseWindow {
			i.Relapses = 0
		}
		i.Since = f.Since
	}
	i.ClearSince = time.Time{}
	if i.Told == channel.Blocked || i.Told == f.state() {
		return nil, nil
	}
	cause, err := f.describe(tx)
	if err != nil {
		return nil, err
	}
	i.Told, i.Label = f.state(), ""
	headline := "⚠️ Channel " + f.Channel + " is " + string(i.Told)
	if f.closesChat() {
		if i.Label, err = f.where(tx); err != nil {
			return nil, err
		}
		headline += " in one chat"
	}
	lines := []channel.Block{Line(Strong(headline)), Line(cause), Line("What to do: ", f.Remedy)}
	if i.Relapses > 0 {
		lines = append(lines, Line("This keeps happening, so you will next hear of it when it has been steady for a while."))
	}
	return channel.Text{Lines(lines...)},
		audit.Append(tx, audit.System("relay"), "channel."+string(i.Told), f.Channel, audit.Detail{"code": f.Code, "cause": cause})
}

// announceRecovery returns the announcement of a recovery, or else when it will be due.
func (i *incident) announceRecovery(tx *store.Tx, grace time.Duration) (channel.Text, time.Time, error) {
	if i.ClearSince.IsZero() {
		i.ClearSince = tx.Now
	}
	settle := max(grace, shortestSettle)
	for range min(i.Relapses, 4) {
		settle *= relapseFactor
	}
	if due := i.ClearSince.Add(min(settle, longestSettle)); due.After(tx.Now) {
		return nil, due, nil
	}
	i.Told = channel.OK
	headline := "✅ Channel " + i.Channel + " has recovered"
	if i.Label != "" {
		headline += " in " + i.Label
	}
	lasted := text.Duration(i.ClearSince.Sub(i.Since))
	return channel.Text{Line(Strong(headline), " and is ok again. The trouble lasted ", lasted, ".")}, time.Time{},
		audit.Append(tx, audit.System("relay"), "channel.recovered", i.Channel, audit.Detail{"chat": i.Chat, "lasted": lasted})
}
