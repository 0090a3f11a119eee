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
	"time"
	_ "time/tzdata" // for machines without zone files, whichever main is built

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

// supervisor takes systemd's variables out of the environment. It must be called before any child
// process starts, and the set-up may start one.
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
	if err := backup.DiscardStage(string(p.home)); err != nil {
		slog.Warn("what an unfinished restore has unpacked could not be removed", "error", err)
	}
	c, err := p.loadConfig()
	if errors.Is(err, config.ErrNoConfig) {
		return p.firstRun(ctx)
	}
	if err != nil {
		return err
	}
	// A supervisor starts the service unasked, and an empty home would soon rotate the good backups away.
	if err := refuseLostDatabase(p.home); err != nil && !anew {
		return err
	}
	// The database is made before the lock file, so that a first start that is killed does not look like a lost database.
	if p.home.LacksDatabase() {
		if err := p.migrate(ctx, p.home.Database()); err != nil {
			return err
		}
	}
	return p.serve(ctx, app.Service{Config: c, Started: afterStart})
}

// migrate creates the database at path, or brings it to this release's format.
func (p *program) migrate(ctx context.Context, path string) error {
	db, err := store.Open(ctx, path, p.secrets, app.Schemas(p.plugins.Modules)...)
	if err != nil {
		return err
	}
	return db.Close()
}

// afterStart lets the vault follow key rotations, and logs what the quick checks find.
func afterStart(ctx context.Context, a *app.App) {
	if err := a.Vault.Follow(ctx); err != nil {
		slog.Warn("the service will need a restart after `countersign secret rotate`", "error", err)
	}
	for _, r := range doctor.AtStart(a) {
		slog.Warn(r.Detail, "check", r.Check, "remedy", r.Remedy)
	}
}

// serve runs the service until a signal. A second signal ends the process at once.
func (p *program) serve(ctx context.Context, s app.Service) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	context.AfterFunc(ctx, stop)
	s.Plugins, s.Secrets, s.Version, s.Stdin, s.Stdout = p.plugins, p.secrets, currentVersion(), os.Stdin, p.out
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	s.Supervisor = supervisor()
	s.HangUps, s.Passphrase = hangUps, askPassphrase
	s.Listening = p.announceAdminPage
	s.Doctor = func(ctx context.Context, a *app.App) []health.Result {
		return doctor.Examine(ctx, doctor.Options{Home: p.home, Plugins: p.plugins, Secrets: p.secrets, App: a})
	}
	if s.InputEnded == nil {
		s.InputEnded = func(*app.App) { slog.Info("a channel's input has ended; the service goes on until it is stopped") }
	}
	return s.Run(ctx)
}

// slackenTimers lets the kernel wake this process's threads up to 2 ms late. The Go runtime's monitor
// thread otherwise wakes every 20 µs while there is any work, which costs a quarter of a message's CPU time.
// More slack saves little, and delays the slowest replies.
func slackenTimers() {
	_, _, _ = syscall.AllThreadsSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(2*time.Millisecond), 0) // a build with cgo goes without
}
