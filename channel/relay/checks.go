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
	"countersign/store/checkup"
	"countersign/store/words"
)

const (
	checkTimeout = 5 * time.Second
	// checksAtOnce keeps a long list of approvers within a service's rate limit.
	checksAtOnce = 4
)

// DeliveryChecks reports the deliveries that failed or are unknown.
func DeliveryChecks(q store.Querier) []checkup.Finding {
	const remedy = "See `countersign deliveries list`, then `countersign deliveries retry ID` or `countersign deliveries dismiss ID`."
	counts, err := CountDeliveries(q)
	if err != nil {
		return []checkup.Finding{checkup.Unreadable("deliveries", err)}
	}
	var findings []checkup.Finding
	if counts.Failed > 0 {
		findings = append(findings, checkup.Warning("deliveries:failed", words.Count(counts.Failed, "message")+" could not be delivered.", remedy))
	}
	if counts.Unknown > 0 {
		findings = append(findings, checkup.Warning("deliveries:unknown", words.Count(counts.Unknown, "message")+" may have arrived twice, or not at all.", remedy))
	}
	if findings == nil {
		findings = append(findings, checkup.Good("deliveries", "None failed or is unknown; %d pending.", counts.Pending))
	}
	return findings
}

// HealthChecks reports what the service last recorded of each channel.
func (o *Outbox) HealthChecks(q store.Querier, running bool) []checkup.Finding {
	all, err := o.Health(q)
	if err != nil {
		return []checkup.Finding{checkup.Unreadable("health", err)}
	}
	var findings []checkup.Finding
	for _, h := range all {
		f := checkup.Warning("health:"+h.Name, "It is "+string(h.State)+": "+h.Cause, cmp.Or(h.Remedy, "If this lasts, see the service's log."))
		switch {
		case h.State == channel.OK:
			f = checkup.Good(f.Check, "No trouble is on record.")
		case !running:
			f.Detail = "When the service last ran, it was " + string(h.State) + ": " + h.Cause
		case h.State == channel.Blocked:
			f.Status = checkup.Fail
		}
		findings = append(findings, f)
	}
	return findings
}

// ProbeChecks asks a channel's service about the credentials, and about the chat of each
// approver and notify address. It posts nothing and receives nothing. Without a database,
// a chat that has moved is asked for under its first id.
func (o *Outbox) ProbeChecks(ctx context.Context, db *store.DB, name string, adapter channel.Adapter, everyone []people.Person) []checkup.Finding {
	check := "channel:" + name
	prober, ok := adapter.(channel.Prober)
	if !ok {
		return []checkup.Finding{checkup.Good(check, "Its settings are valid, and its adapter offers no further test.")}
	}
	var bot string
	err := call(ctx, checkTimeout, func(ctx context.Context) (err error) {
		bot, err = prober.Identify(ctx)
		return err
	})
	if err != nil {
		e := classify(err)
		f := checkup.Failure(check, e.Cause, cmp.Or(e.Remedy, "Check [channels."+name+"] and the network."))
		if e.RetryAfter > 0 {
			f.Status = checkup.Warn
		}
		return []checkup.Finding{f}
	}
	link, places := &Link{db: db, name: name}, o.mustReach(name, everyone)
	findings, turns := make([]checkup.Finding, len(places)), make(chan struct{}, checksAtOnce)
	var probes sync.WaitGroup
	for i, a := range places {
		turns <- struct{}{}
		probes.Go(func() {
			defer func() { <-turns }()
			findings[i] = link.checkReach(ctx, prober, a)
		})
	}
	probes.Wait()
	return slices.Insert(findings, 0, checkup.Good(check, "The credentials work; the bot is %s.", bot))
}

func (l *Link) checkReach(ctx context.Context, prober channel.Prober, a Address) checkup.Finding {
	who := cmp.Or(a.Person, a.Place.Chat)
	check := "reach:" + l.name + ":" + who
	err := call(ctx, checkTimeout, func(ctx context.Context) (err error) {
		at := channel.Place{Chat: a.Place.Chat, Direct: a.Place.Direct}
		if l.db != nil {
			if at, err = l.whereNow(at); err != nil {
				return err
			}
		}
		return prober.Reach(ctx, at)
	})
	if err == nil {
		return checkup.Good(check, "Nothing shows that %s is closed to the bot.", who)
	}
	e := classify(err)
	if e.Failure == channel.ChatClosed {
		return checkup.Failure(check, who+" cannot be reached: "+e.Cause, cmp.Or(e.Remedy, "Let the bot post in that chat."))
	}
	return checkup.Warning(check, "Whether "+who+" can be reached is unknown: "+e.Cause, "Run the check again in a minute.")
}
