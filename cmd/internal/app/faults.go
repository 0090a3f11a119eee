package app

import (
	"context"
	"crypto/rand"
	"log/slog"
	"time"

	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

const (
	tryStorageEvery = 2 * time.Second
	tellAgainAfter  = time.Minute
	// alarmsApart keeps a disk that is always nearly full from flooding the chat.
	alarmsApart = 15 * time.Minute
	// maxPanicSites is how many different panics one process reports in chat. The log has them all.
	maxPanicSites = 20
)

// watchStorage tells the approvers when the database stops working, and when it works again.
func (r *running) watchStorage(ctx context.Context) {
	var (
		known           *store.Fault
		since, tellFrom time.Time
		told            bool
	)
	r.DB.Work(ctx, store.FaultTopic, func(ctx context.Context) (time.Time, error) {
		fault := r.DB.Fault()
		if fault == nil {
			return time.Time{}, nil
		}
		if fault != known {
			slog.Error("nothing can be stored, so no work goes on; new messages wait on their servers", "error", fault)
			known, since, told = fault, time.Now(), false
			if fault.Damaged {
				tellFrom = time.Time{}
			}
		}
		if !told && time.Now().After(tellFrom) {
			tellFrom = time.Now().Add(tellAgainAfter)
			if told = r.raiseAlarm(ctx, fault); told {
				tellFrom = time.Now().Add(alarmsApart)
			}
		}
		if r.DB.Recover(ctx, func(tx *store.Tx) error { return r.recovered(tx, fault, since, told) }) == nil {
			slog.Info("the database works again")
		}
		return time.Now().Add(tryStorageEvery), nil
	})
}

func (r *running) recovered(tx *store.Tx, fault error, since time.Time, told bool) error {
	if err := audit.Append(tx, byService, "storage.recovered", "", audit.Detail{"cause": fault.Error(), "since": since.UTC()}); err != nil {
		return err
	}
	lasted := tx.Now.Sub(since)
	if !told && lasted <= r.App.Config().Delivery.Grace {
		return nil // a short fault that set off no alarm needs no all-clear
	}
	return r.notify(tx, "✅ Countersign can store its work again, after "+text.Duration(max(lasted, time.Second))+", and goes on where it stopped.")
}

// raiseAlarm writes to each approver on the first channel that works, and reports whether any was
// reached. It bypasses the outbox, which is in the failing database.
func (r *running) raiseAlarm(ctx context.Context, fault *store.Fault) (told bool) {
	text := "🛑 Countersign has stopped working: " + fault.Error() + ". New messages wait on the chat server meanwhile."
	if !fault.Damaged {
		text += " It goes on by itself once that is mended."
	}
	c := r.App.Config()
	everyone := c.People
	if stored, err := people.All(r.DB); err == nil {
		everyone = stored // it also has the paired accounts
	}
	for _, p := range everyone {
		for _, chat := range relay.DirectChats(p, c.Delivery.Channels) {
			conn := r.conns.get(chat.Channel)
			if p.Role != people.Approver || conn == nil {
				continue
			}
			err := conn.SendUnrecorded(ctx, chat.Place, rand.Text(), text)
			if err == nil {
				told = true
				break
			}
			slog.Error("an approver could not be told", "person", p.Name, "channel", chat.Channel, "error", err)
		}
	}
	return told
}

// watchPanics audits and reports each place at which a panic was caught, once.
func (r *running) watchPanics(ctx context.Context) {
	sites, known := make(chan string, maxPanicSites), map[string]bool{}
	defer store.WatchPanics(func(where string) {
		select {
		case sites <- where:
		default:
		}
	})()
	for len(known) < maxPanicSites {
		select {
		case <-ctx.Done():
			return
		case where := <-sites:
			if !known[where] {
				known[where] = r.DB.WriteRetry(ctx, func(tx *store.Tx) error { return r.panicked(tx, where) }) == nil
			}
		}
	}
}

func (r *running) panicked(tx *store.Tx, where string) error {
	if err := audit.Append(tx, byService, "service.panicked", "", audit.Detail{"where": where}); err != nil {
		return err
	}
	return r.notify(tx, "⚠️ Countersign has met a bug, and goes on. It is in "+text.Line(where, 200)+
		". On the host, `countersign report` writes what its maintainers need, and the log has the stack.")
}
