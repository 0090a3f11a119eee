package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/cmd/internal/config"
	"countersign/engine"
	"countersign/engine/commands"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/scrub"
)

// A Service is what `countersign run` runs.
type Service struct {
	Config  *config.Config
	Plugins config.Plugins
	Secrets *scrub.Scrubber
	Version string
	Stdin   io.Reader
	Stdout  io.Writer
	// Model replaces the configured one, if it is set.
	Model model.Completer
	// InputEnded is called when a channel says that no event will ever come again.
	InputEnded func(*App)
}

// Run works until ctx ends. It refuses a home in which another service is running.
func (s Service) Run(ctx context.Context) (err error) {
	home := s.Config.Home
	if err := s.Config.Resolve(s.Secrets); err != nil {
		return err
	}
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
	a, err := Open(ctx, s.Config, s.Secrets)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.Close()) }()
	return s.serve(ctx, a)
}

func (s Service) serve(ctx context.Context, a *App) error {
	links, err := s.links(a)
	if err != nil {
		return err
	}
	completer := s.Model
	if completer == nil {
		completer = model.New(s.Config.Model)
	}
	agents, err := engine.New(engine.Parts{
		DB: a.DB, Outbox: a.Outbox, Book: a.Book, Toolsets: s.Plugins.Toolsets, Roster: a.roster, TasksDir: s.Config.Home.Tasks(),
		Model: func() model.Completer { return completer },
		Link:  func(name string) *relay.Link { return links[name] },
	})
	if err != nil {
		return err
	}
	err = a.DB.Write(ctx, func(tx *store.Tx) error {
		return errors.Join(audit.Append(tx, audit.System("service"), "service.started", "", audit.Detail{"version": s.Version}), a.SyncPeople(tx))
	})
	if err != nil {
		return err
	}
	s.logStart()

	// The channels outlive the engine, so that what it finishes with can still go out.
	channels, closeChannels := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	workers.Go(func() { a.DB.WatchOtherWriters(channels) })
	workers.Go(func() { a.Outbox.Monitor(channels, a.DB) })
	for _, link := range links {
		workers.Go(func() {
			link.Run(channels, func() {
				if s.InputEnded != nil {
					s.InputEnded(a)
				}
			})
		})
	}
	err = agents.Run(ctx)
	closeChannels()
	workers.Wait()
	if err != nil {
		return err
	}
	slog.Info("stopped")
	return a.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		return audit.Append(tx, audit.System("service"), "service.stopped", "", nil)
	})
}

func (s Service) links(a *App) (map[string]*relay.Link, error) {
	desk := commands.NewDesk(a.Control, a.Outbox)
	links := map[string]*relay.Link{}
	for _, ch := range s.Config.Channels {
		adapter, err := ch.Open(channel.Env{Log: slog.With("channel", ch.Name), Stdin: s.Stdin, Stdout: s.Stdout})
		if err != nil {
			return nil, err
		}
		links[ch.Name] = a.Outbox.Link(a.DB, ch.Name, adapter, desk)
	}
	return links, nil
}

func (s Service) logStart() {
	c := s.Config
	slog.Info("started", "version", s.Version, "home", c.Home, "agents", c.Roster.IDs(), "channels", c.Delivery.Channels)
	if len(c.Roster.Agents) == 0 {
		slog.Warn("there is no agent; make a folder for one", "under", c.Home.Agents())
	}
	getsCards := func(p people.Person) bool {
		return p.Role == people.Approver && slices.ContainsFunc(c.Approvals.Channels, func(name string) bool { return p.Accounts[name] != "" })
	}
	if !slices.ContainsFunc(c.People, getsCards) {
		slog.Warn(`no approver has an account on a channel for approvals, so no card can be sent; add a [people.NAME] table with role = "approver"`,
			"channels", c.Approvals.Channels)
	}
}
