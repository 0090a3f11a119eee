package app

import (
	"context"
	"crypto/rand"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/cmd/internal/admin"
	"countersign/cmd/internal/api"
	"countersign/cmd/internal/backup"
	"countersign/cmd/internal/config"
	"countersign/engine/retention"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/text"
)

// serveAdmin runs the admin page, and starts it anew when its settings change.
func (r *running) serveAdmin(ctx context.Context) {
	var serving sync.WaitGroup
	var inForce admin.Config
	stop := func() {}
	// The step runs again after each reload, because that wakes every worker.
	r.DB.Work(ctx, "admin", func(ctx context.Context) (time.Time, error) {
		if err := r.DB.Write(ctx, admin.VoidPasses); err != nil {
			return time.Time{}, err
		}
		if r.App.Config().Admin == inForce {
			return time.Time{}, nil
		}
		stop()
		serving.Wait()
		inForce = r.App.Config().Admin
		server := &admin.Server{
			Config: inForce, Host: r.Host,
			Doctor:    func(ctx context.Context) []health.Result { return r.Doctor(ctx, r.App) },
			Listening: func(base string) { r.Listening(ctx, r.App, base) },
		}
		serverCtx, cancel := context.WithCancel(ctx)
		stop = cancel
		serving.Go(func() { server.Run(serverCtx) })
		return time.Time{}, nil
	})
	stop()
	serving.Wait()
}

func (r *running) scheduleBackups(ctx context.Context) {
	backup.Scheduler{DB: r.DB, Outbox: r.Outbox, Settings: func() (backup.Source, backup.Config) {
		c := r.App.Config()
		return backup.Source{Home: string(c.Home), DB: r.DB, Vault: r.Vault, Dir: c.Home.Path(c.Backup.Dir)}, c.Backup
	}}.Run(ctx)
}

func (r *running) pruneRecords(ctx context.Context) {
	retention.Pruner{
		Host: r.Host, Config: func() retention.Config { return r.App.Config().Retention }, Forget: api.Forget,
		Tell: func(tx *store.Tx, text string) error { return r.notify(tx, "⚠️ "+text) },
	}.Run(ctx)
}

// An openChannel channel has its adapter, which has not been run yet.
type openChannel struct {
	config.Channel
	adapter channel.Adapter
}

type liveConn struct {
	*relay.Conn
	settings channel.Settings
	stop     context.CancelFunc
	done     chan struct{}
}

// connSet holds the running connections by channel name. A stored map is never changed.
type connSet struct {
	atomic.Pointer[map[string]*liveConn]
}

func (s *connSet) get(name string) *relay.Conn {
	if live := (*s.Load())[name]; live != nil {
		return live.Conn
	}
	return nil
}

// replaceConns stops the connections whose settings have changed or are gone, and then starts
// the new ones. The others stay connected. Calls must not overlap.
func (r *running) replaceConns(channels []openChannel) {
	next := map[string]*liveConn{}
	var stopped []*liveConn
	for name, live := range *r.conns.Load() {
		if slices.ContainsFunc(channels, func(ch openChannel) bool { return ch.Name == name && reflect.DeepEqual(ch.Settings, live.settings) }) {
			next[name] = live
			continue
		}
		live.stop()
		stopped = append(stopped, live)
	}
	for _, live := range stopped {
		<-live.done
	}

	var fresh []func()
	for _, ch := range channels {
		if next[ch.Name] != nil {
			continue
		}
		ctx, stop := context.WithCancel(context.Background())
		live := &liveConn{Conn: r.Outbox.Conn(r.DB, ch.Name, ch.adapter, r.handler), settings: ch.Settings, stop: stop, done: make(chan struct{})}
		next[ch.Name] = live
		fresh = append(fresh, func() {
			defer close(live.done)
			live.Run(ctx, func() { r.InputEnded(r.App) })
		})
	}
	r.conns.Store(&next)
	for _, run := range fresh {
		go run()
	}
}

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
