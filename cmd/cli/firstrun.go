package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"countersign/cmd/internal/app"
	"countersign/cmd/internal/config"
	"countersign/cmd/internal/demo"
	"countersign/cmd/internal/setup"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/vault"
)

const (
	demoDrainLimit = 5 * time.Second
	demoDrainPoll  = 50 * time.Millisecond
)

// firstRun is `run` in a home without a configuration.
func (p *program) firstRun(ctx context.Context, home config.Home) error {
	if err := config.WriteStarterAgent(home); err != nil {
		return err
	}
	if !p.chatsOnTerminal() {
		return fmt.Errorf("there is no model: %s does not exist; run `countersign init`", home.ConfigFile())
	}
	if os.Getenv("OPENROUTER_API_KEY") == "" {
		// A supervisor that starts the service must see a failure, not a demo.
		if !hasInput() {
			return fmt.Errorf("there is no model: %s does not exist; run `countersign init`, set OPENROUTER_API_KEY to get a starter home, "+
				"or try the scripted demo model with `countersign run --demo`", home.ConfigFile())
		}
		if atTerminal() {
			return p.offerSetup(ctx, home)
		}
		fmt.Fprintf(p.log, "There is no model yet: %s does not exist, and OPENROUTER_API_KEY is not set.\n"+
			"Run `countersign init`, or set that variable, to get a real home. Until then, here is the demo (countersign run --demo).\n\n", home.ConfigFile())
		return p.runDemo(ctx)
	}
	if err := config.WriteStarter(home, config.OpenRouterStarter); err != nil {
		return err
	}
	fmt.Fprintf(p.log, "Made a home in %s, using %s through OpenRouter.\n", home, config.StarterModel)
	p.handOverRecoveryKey(commandWith(ctx), true)
	fmt.Fprint(p.log, "\nWrite to the agent here, or try /help.\n\n")
	return p.run(ctx, false)
}

// chatsOnTerminal reports whether the build has what the demo and the starter home need.
func (p *program) chatsOnTerminal() bool { return hasKind(p.plugins.Kinds, "terminal") }

// offerSetup lets the person at the terminal choose between a real home and the demo.
func (p *program) offerSetup(ctx context.Context, home config.Home) error {
	ask := setup.NewPrompter(os.Stdin, p.log)
	ask.Say("There is no model yet: %s does not exist.", home.ConfigFile())
	choice, err := ask.Choose(ctx, "Set up a real home now (init), or try a scripted model first (demo)?", "init", "init", "demo")
	if err != nil {
		return err
	}
	if choice == "demo" {
		return p.runDemo(ctx)
	}
	if err := p.initHome(ctx, home, setup.Options{}, true); err != nil {
		return err
	}
	return p.run(ctx, false)
}

func (p *program) runDemo(ctx context.Context) error {
	if !p.chatsOnTerminal() {
		return errors.New("the demo needs the terminal adapter, which this build lacks; add cli.Channels(terminal.Kind) to its main")
	}
	dir, err := os.MkdirTemp("", "countersign-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	home := config.Home(dir)
	if err := config.WriteStarter(home, demo.Config); err != nil {
		return err
	}
	c, err := config.Load(home, p.plugins)
	if err != nil {
		return err
	}
	if p.level.Level() == slog.LevelInfo {
		p.level.Set(slog.LevelWarn)
	}
	fmt.Fprintf(p.out, "%s\nIts home, %s, is removed when it ends.\n", demo.Greeting, home)

	serving, stop := context.WithCancel(ctx)
	defer stop()
	err = p.serve(serving, app.Service{Config: c, FixedModel: demo.Model{}, InputEnded: func(a *app.App) {
		drain(serving, a)
		stop()
	}})
	if err != nil {
		return err
	}
	a, err := app.Open(ctx, vault.Options{Home: dir}, p.secrets, p.plugins.Modules)
	if err != nil {
		return err
	}
	s := &session{app: a, Session: cmdline.Session{Host: a.Host, Printer: cmdline.Printer{Out: p.out, Zone: c.Instance.Zone}}}
	return errors.Join(s.Printf("\nThe audit of this demo:\n"), s.listAudit("", 100), s.Printf(""), s.verifyAudit(), a.Close())
}

// drain lets the demo finish what the last line of input began.
func drain(ctx context.Context, a *app.App) {
	ctx, cancel := context.WithTimeout(ctx, demoDrainLimit)
	defer cancel()
	for quiet := 0; quiet < 3 && store.Sleep(ctx, demoDrainPoll); quiet++ {
		status, err := a.Control.Status(a.DB, true)
		if err != nil {
			return
		}
		if status.Deliveries.Pending > 0 || slices.ContainsFunc(status.Agents, func(a control.AgentStatus) bool { return a.Runs > 0 }) {
			quiet = -1
		}
	}
}

// hasInput reports whether anyone can type to this process.
func hasInput() bool {
	info, err := os.Stdin.Stat()
	return err == nil && (info.Mode()&os.ModeNamedPipe != 0 || atTerminal())
}
