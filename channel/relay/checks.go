package relay

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/text"
)

const (
	checkTimeout = 5 * time.Second
	// checksAtOnce keeps a long list of approvers within a service's rate limit.
	checksAtOnce = 4
)

// DeliveryChecks reports the deliveries that failed or are unknown.
func DeliveryChecks(q store.Querier) []health.Result {
	const remedy = "See `countersign deliveries list`, then `countersign deliveries retry ID` or `countersign deliveries dismiss ID`."
	counts, err := CountDeliveries(q)
	if err != nil {
		return []health.Result{health.Unreadable("deliveries", err)}
	}
	var results []health.Result
	if counts.Failed > 0 {
		results = append(results, health.Warning("deliveries:failed", text.Count(counts.Failed, "message")+" could not be delivered.", remedy))
	}
	if counts.Unknown > 0 {
		results = append(results, health.Warning("deliveries:unknown", text.Count(counts.Unknown, "message")+" may have arrived twice, or not at all.", remedy))
	}
	if results == nil {
		results = append(results, health.Good("deliveries", "None failed or is unknown; %d pending.", counts.Pending))
	}
	return results
}

// HealthChecks reports what the service last recorded of each channel.
func (o *Outbox) HealthChecks(q store.Querier, running bool) []health.Result {
	all, err := o.Health(q)
	if err != nil {
		return []health.Result{health.Unreadable("health", err)}
	}
	var results []health.Result
	for _, h := range all {
		f := health.Warning("health:"+h.Name, "It is "+string(h.State)+": "+h.Cause, cmp.Or(h.Remedy, "If this lasts, see the service's log."))
		switch {
		case h.State == channel.OK:
			f = health.Good(f.Check, "No trouble is on record.")
		case !running:
			f.Detail = "When the service last ran, it was " + string(h.State) + ": " + h.Cause
		case h.State == channel.Blocked:
			f.Status = health.Fail
		}
		results = append(results, f)
	}
	return results
}

// ProbeChecks asks a channel's service about the credentials, and about the chat of each
// approver and notify address. It posts nothing and receives nothing. Without a database,
// a chat that has moved is asked for under its first id.
func (o *Outbox) ProbeChecks(ctx context.Context, db *store.DB, name string, adapter channel.Adapter, everyone []people.Person) []health.Result {
	check := "channel:" + name
	prober, ok := adapter.(channel.Prober)
	if !ok {
		return []health.Result{health.Good(check, "Its settings are valid, and its adapter offers no further test.")}
	}
	var bot string
	err := call(ctx, checkTimeout, func(ctx context.Context) (err error) {
		bot, err = prober.Identify(ctx)
		return err
	})
	if err != nil {
		e := classify(err)
		f := health.Failure(check, e.Cause, cmp.Or(e.Remedy, "Check [channels."+name+"] and the network."))
		if e.RetryAfter > 0 {
			f.Status = health.Warn
		}
		return []health.Result{f}
	}
	conn, places := &Conn{db: db, name: name}, o.requiredPlaces(name, everyone)
	results, turns := make([]health.Result, len(places)), make(chan struct{}, checksAtOnce)
	var probes sync.WaitGroup
	for i, a := range places {
		turns <- struct{}{}
		probes.Go(func() {
			defer func() { <-turns }()
			results[i] = conn.checkReach(ctx, prober, a)
		})
	}
	probes.Wait()
	return slices.Insert(results, 0, health.Good(check, "The credentials work; the bot is %s.", bot))
}

func (c *Conn) checkReach(ctx context.Context, prober channel.Prober, a Address) health.Result {
	who := cmp.Or(a.Person, a.Place.Chat)
	check := "reach:" + c.name + ":" + who
	err := call(ctx, checkTimeout, func(ctx context.Context) (err error) {
		at := channel.Place{Chat: a.Place.Chat, Direct: a.Place.Direct}
		if c.db != nil {
			if at, err = c.currentPlace(at); err != nil {
				return err
			}
		}
		return prober.Reach(ctx, at)
	})
	if err == nil {
		return health.Good(check, "Nothing shows that %s is closed to the bot.", who)
	}
	e := classify(err)
	if e.Failure == channel.ChatClosed {
		return health.Failure(check, who+" cannot be reached: "+e.Cause, cmp.Or(e.Remedy, "Let the bot post in that chat."))
	}
	return health.Warning(check, "Whether "+who+" can be reached is unknown: "+e.Cause, "Run the check again in a minute.")
}

const reprobeEvery = time.Minute

// requiredPlaces returns the places on a channel where cards and notices must arrive.
func (o *Outbox) requiredPlaces(name string, everyone []people.Person) []Address {
	notify := o.config().Notify
	var places []Address
	for _, p := range everyone {
		if p.Role == people.Approver || slices.ContainsFunc(notify, func(a Address) bool { return p.In([]string{a.Entry()}) }) {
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
func (c *Conn) probe(ctx context.Context) {
	prober, ok := c.adapter.(channel.Prober)
	if !ok {
		return
	}
	answered := map[channel.Place]bool{}
	for ctx.Err() == nil {
		if err := c.probeOnce(ctx, prober, answered); err != nil && ctx.Err() == nil {
			c.log.Error("chats could not be probed", "error", err)
		}
		store.Sleep(ctx, reprobeEvery)
	}
}

// probeOnce asks about the closed chats, and about those that must be reached and have had no
// clear answer yet. It adds those that get one to answered.
func (c *Conn) probeOnce(ctx context.Context, prober channel.Prober, answered map[channel.Place]bool) error {
	known, err := loadFaults(c.db)
	if err != nil {
		return err
	}
	// A probe cannot detect every cause of a closed chat, so it reopens only those that a probe found closed.
	mayReopen := map[channel.Place]bool{}
	everyone, err := people.All(c.db)
	if err != nil {
		return err
	}
	for _, a := range c.outbox.requiredPlaces(c.name, everyone) {
		if place := (channel.Place{Chat: a.Place.Chat, Direct: a.Place.Direct}); !answered[place] {
			mayReopen[place] = false
		}
	}
	for _, f := range known {
		if f.Channel == c.name && f.closesChat() {
			mayReopen[f.Place] = f.Probed
		}
	}
	for place, reopen := range mayReopen {
		if known.pausedUntil(c.name, place.Chat).After(time.Now()) {
			continue
		}
		now, err := c.currentPlace(place)
		if err != nil {
			return err
		}
		answer := call(ctx, requestTimeout, func(ctx context.Context) error { return prober.Reach(ctx, now) })
		closed := answer != nil && classify(answer).Failure == channel.ChatClosed
		switch {
		case answer == nil && reopen:
			err = c.db.Write(ctx, func(tx *store.Tx) error { return reopenChat(tx, c.name, place.Chat) })
		case closed && !reopen:
			f := closedChat(c.name, place, classify(answer).Problem)
			f.Probed = true
			err = c.db.Write(ctx, f.record)
		}
		if err != nil {
			return err
		}
		answered[place] = answer == nil || closed
	}
	return nil
}
