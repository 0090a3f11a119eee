package app

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/cmd/internal/admin"
	"countersign/cmd/internal/api"
	"countersign/cmd/internal/backup"
	"countersign/cmd/internal/config"
	"countersign/engine/retention"
	"countersign/store"
	"countersign/store/health"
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
