package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"countersign/channel/relay"
	"countersign/cmd/internal/config"
	"countersign/cmd/internal/liveness"
	"countersign/engine"
	"countersign/engine/commands"
	"countersign/engine/model"
	"countersign/engine/model/router"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/scrub"
	"countersign/store/vault"
)

// A Service is what `countersign run` runs.
type Service struct {
	Config  *config.Config
	Plugins config.Plugins
	Secrets *scrub.Scrubber
	Version string
	Stdin   io.Reader
	Stdout  io.Writer
	// Supervisor is told how the service is doing.
	Supervisor liveness.Supervisor
	// Passphrase asks for the recovery passphrase, at the start only. It may be nil.
	Passphrase func() (string, error)
	// HangUps make the service read its files again, even if they seem unchanged.
	HangUps <-chan os.Signal
	// FixedModel replaces the configured one, if it is set.
	FixedModel model.Completer
	// Started is called once the settings are in force, before any work.
	Started func(context.Context, *App)
	// Doctor runs every check for the admin page, and Listening is told that page's address.
	Doctor    func(context.Context, *App) []health.Result
	Listening func(ctx context.Context, a *App, base string)
	// InputEnded is called when a channel says that no event will ever come again.
	InputEnded func(*App)
}

// running is the state of a [Service] while it runs.
type running struct {
	Service
	*App
	conns   connSet
	handler relay.Handler
	router  *router.Router
	// connections are those of the modules.
	connections []module.Connections
	engine      *engine.Engine
	// modelsBehind means that agents have been renamed, and the router does not know yet.
	modelsBehind bool
	// rereads asks the reloader to read the files now. Each request is the channel for the outcome.
	rereads chan chan<- error
	// changed tells the reloader that its files may have changed.
	changed chan struct{}
	// credentialFiles are the files that the settings named when they were last read.
	credentialFiles atomic.Pointer[[]string]
}

// Run works until ctx ends. It refuses a home in which another service is running.
func (s Service) Run(ctx context.Context) (err error) {
	home := s.Config.Home
	lock, err := store.Lock(home.Lock())
	if errors.Is(err, store.ErrLocked) {
		return fmt.Errorf("another countersign is already running in %s and holds its lock; stop that one, or give this one a home of its own with --home", home)
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := os.MkdirAll(home.Agents(), 0o700); err != nil {
		return err
	}
	var started atomic.Bool
	a, err := Open(ctx, vault.Options{Home: string(home), Passphrase: func() (string, error) {
		if started.Load() || s.Passphrase == nil {
			return "", nil
		}
		return s.Passphrase()
	}}, s.Secrets, s.Plugins.Modules)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.Close()) }()

	r := &running{Service: s, App: a, router: router.New(a.DB, a.Outbox), rereads: make(chan chan<- error), changed: make(chan struct{}, 1)}
	r.handler = commands.NewHandler(a.Host)
	r.conns.Store(&map[string]*liveConn{})
	c, err := r.identifyAgents(ctx)
	if err != nil {
		return err
	}
	next, err := r.prepare(ctx, c)
	if err != nil {
		return err
	}
	started.Store(true)
	return r.serve(ctx, next)
}

func (r *running) serve(ctx context.Context, first prepared) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for _, m := range module.Each[module.Connector](r.Modules) {
		r.connections = append(r.connections, m.Connect(r.Host))
	}
	defer r.closeConnections()
	r.Reload = func(context.Context) error { return r.reread(ctx) }
	r.Model = r.router.Model
	if r.FixedModel != nil {
		r.Model = func(string) model.Completer { return r.FixedModel }
	}
	r.Transcriber = r.transcriber
	r.engine = engine.New(r.Host, r.conns.get, r.connections...)
	if err := r.apply(ctx, first, "service.started"); err != nil {
		return err
	}
	c := first.config
	r.credentialFiles.Store(&c.CredentialFiles)
	watchdog := &liveness.Watchdog{
		DB: r.DB, Outbox: r.Outbox, Supervisor: r.Supervisor, Marker: c.Home.Path("countersign.alive"), ClockJumped: r.engine.ClockJumped,
		Zone: func() *time.Location { return r.Settings().Zone }, Heartbeat: func() liveness.Config { return r.App.Config().Heartbeat },
	}
	if err := watchdog.Begin(ctx, r.engine.Leftovers); err != nil {
		return err
	}
	slog.Info("started", "version", r.Version, "home", c.Home, "agents", c.Instance.IDs(), "channels", c.Delivery.Channels)
	if r.Started != nil {
		r.Started(ctx, r.App)
	}

	// Channels and the modules' connections outlive the engine, so that its last calls can end and its last messages go out.
	lasting, stopLasting := context.WithCancel(context.WithoutCancel(ctx))
	var workers, reloader sync.WaitGroup
	r.replaceConns(first.adapters)
	workers.Go(func() { r.watchHome(lasting) })
	workers.Go(func() { r.watchAsks(lasting) })
	workers.Go(func() { r.Outbox.Monitor(lasting, r.DB) })
	workers.Go(func() { r.router.Run(ctx) })
	workers.Go(func() { r.serveAdmin(ctx) })
	workers.Go(func() { r.scheduleBackups(ctx) })
	workers.Go(func() { r.pruneRecords(ctx) })
	workers.Go(func() { r.watchStorage(ctx) })
	workers.Go(func() { r.watchPanics(ctx) })
	workers.Go(func() { watchdog.Run(ctx) })
	reloader.Go(func() { r.followSettings(ctx) })
	err := r.engine.Run(ctx)
	stop() // the engine may have failed by itself
	reloader.Wait()
	r.replaceConns(nil)
	stopLasting()
	workers.Wait()
	r.closeConnections()
	if err != nil {
		return err
	}
	watchdog.End()
	slog.Info("stopped")
	return r.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		return audit.Append(tx, byService, "service.stopped", "", nil)
	})
}

func (r *running) transcriber() model.Transcriber {
	c := r.App.Config()
	if c.Transcription == nil {
		return nil
	}
	return c.Transcription.Resolve(c.Model)
}

func (r *running) closeConnections() {
	for _, each := range r.connections {
		each.Close()
	}
	r.connections = nil
}
