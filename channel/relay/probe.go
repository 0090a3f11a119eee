package relay

import (
	"context"
	"slices"
	"time"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/store"
)

const reprobeEvery = time.Minute

// mustReach returns the places on a channel where cards and notices must arrive.
func (o *Outbox) mustReach(name string, everyone []people.Person) []Address {
	notify := o.config().Notify
	var places []Address
	for _, p := range everyone {
		if p.Role == people.Approver || slices.Contains(notify, Address{Person: p.Name}) {
			places = append(places, DirectChats(p, []string{name})...)
		}
	}
	for _, a := range notify {
		if a.Channel == name {
			places = append(places, a)
		}
	}
	return places
}

// probe finds closed chats before a card needs them, then watches for their reopening.
func (l *Conn) probe(ctx context.Context) {
	prober, ok := l.adapter.(channel.Prober)
	if !ok {
		return
	}
	answered := map[channel.Place]bool{}
	for ctx.Err() == nil {
		if err := l.probeOnce(ctx, prober, answered); err != nil && ctx.Err() == nil {
			l.log.Error("chats could not be probed", "error", err)
		}
		store.Sleep(ctx, reprobeEvery)
	}
}

// probeOnce asks about the closed chats, and about those that must be reached and have had no
// clear answer yet. It adds those that get one to answered.
func (l *Conn) probeOnce(ctx context.Context, prober channel.Prober, answered map[channel.Place]bool) error {
	known, err := loadFaults(l.db)
	if err != nil {
		return err
	}
	// A probe cannot see every kind of trouble, so it ends only what it has seen.
	mayReopen := map[channel.Place]bool{}
	everyone, err := people.All(l.db)
	if err != nil {
		return err
	}
	for _, a := range l.outbox.mustReach(l.name, everyone) {
		if place := (channel.Place{Chat: a.Place.Chat, Direct: a.Place.Direct}); !answered[place] {
			mayReopen[place] = false
		}
	}
	for _, t := range known {
		if t.Channel == l.name && t.closesChat() {
			mayReopen[t.Place] = t.Probed
		}
	}
	for place, reopen := range mayReopen {
		if known.holdUntil(l.name, place.Chat).After(time.Now()) {
			continue
		}
		now, err := l.whereNow(place)
		if err != nil {
			return err
		}
		answer := call(ctx, requestTimeout, func(ctx context.Context) error { return prober.Reach(ctx, now) })
		closed := answer != nil && classify(answer).Failure == channel.ChatClosed
		switch {
		case answer == nil && reopen:
			err = l.db.Write(ctx, func(tx *store.Tx) error { return reopenChat(tx, l.name, place.Chat) })
		case closed && !reopen:
			t := closedChat(l.name, place, classify(answer).Problem)
			t.Probed = true
			err = l.db.Write(ctx, t.record)
		}
		if err != nil {
			return err
		}
		answered[place] = answer == nil || closed
	}
	return nil
}
