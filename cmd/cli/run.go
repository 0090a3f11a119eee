package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"countersign/cmd/internal/app"
	"countersign/cmd/internal/backup"
	"countersign/cmd/internal/config"
	"countersign/cmd/internal/doctor"
	"countersign/cmd/internal/liveness"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/health"
)

// supervisor is first called before any child can start, as the set-up may start one.
var supervisor = sync.OnceValue(liveness.TakeSupervisor)

func (p *program) runCommand() *cobra.Command {
	var demo, anew bool
	var level string
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the service",
		Long: "Run the service until SIGTERM or Ctrl-C.\n\nWithout a configuration, it makes a home with a starter agent if OPENROUTER_API_KEY is set,\n" +
			"and otherwise offers the demo.",
		Args: cmdline.Exactly(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := p.level.UnmarshalText([]byte(level)); err != nil {
				return fmt.Errorf("--log-level %q is not one of debug, info, warn and error", level)
			}
			supervisor()
			slackenTimers()
			if demo {
				return p.runDemo(cmd.Context())
			}
			return p.run(cmd.Context(), anew)
		},
	}
	cmd.Flags().BoolVar(&demo, "demo", false, "try it in a throwaway home, with a scripted demo model")
	cmd.Flags().BoolVar(&anew, "anew", false, "start with an empty database if this home's is lost")
	cmd.Flags().StringVar(&level, "log-level", "info", "debug, info, warn or error")
	return cmd
}

func (p *program) run(ctx context.Context, anew bool) error {
	home, err := config.FindHome(p.homeFlag)
	if err != nil {
		return err
	}
	if err := backup.DiscardStage(string(home)); err != nil {
		slog.Warn("what an unfinished restore has unpacked could not be removed", "error", err)
	}
	c, err := config.Load(home, p.plugins)
	if errors.Is(err, config.ErrNoConfig) {
		return p.firstRun(ctx, home)
	}
	if err != nil {
		return err
	}
	// A supervisor starts the service unasked, and an empty home would soon rotate the good backups away.
	if err := refuseLostDatabase(home); err != nil && !anew {
		return err
	}
	if err := p.makeDatabase(ctx, home); err != nil {
		return err
	}
	return p.serve(ctx, app.Service{Config: c, Started: started})
}

// makeDatabase comes before the service's lock file, so that a first start which is killed
// does not look like a lost database.
func (p *program) makeDatabase(ctx context.Context, home config.Home) error {
	if !home.LacksDatabase() {
		return nil
	}
	db, err := store.Open(ctx, home.Database(), p.secrets, app.Schemas(p.plugins.Modules)...)
	if err != nil {
		return err
	}
	return db.Close()
}

func started(ctx context.Context, a *app.App) {
	if err := a.Vault.Follow(ctx); err != nil {
		slog.Warn("the service will need a restart after `countersign secret rotate`", "error", err)
	}
	logWarnings(ctx, a)
}

// serve runs the service until a signal. A second signal ends the process at once.
func (p *program) serve(ctx context.Context, s app.Service) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	s.Plugins, s.Secrets, s.Version, s.Stdin, s.Stdout = p.plugins, p.secrets, currentVersion(), os.Stdin, p.out
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	s.Supervisor = supervisor()
	s.HangUps, s.Passphrase = hangUps, p.askPassphrase
	s.Listening = p.announceAdminPage
	s.Doctor = func(ctx context.Context, a *app.App) []health.Result {
		return doctor.Examine(ctx, doctor.Options{Home: s.Config.Home, Plugins: p.plugins, Secrets: p.secrets, App: a})
	}
	if s.InputEnded == nil {
		s.InputEnded = func(*app.App) { slog.Info("a channel's input has ended; the service goes on until it is stopped") }
	}
	return s.Run(ctx)
}
