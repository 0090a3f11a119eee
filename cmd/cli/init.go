package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"
	_ "time/tzdata" // for machines without zone files, whichever main is built

	"github.com/spf13/cobra"

	"countersign/cmd/internal/app"
	"countersign/cmd/internal/config"
	"countersign/cmd/internal/demo"
	"countersign/cmd/internal/setup"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/vault"
)

func (p *program) initCommand() *cobra.Command {
	var o setup.Options
	answerFlags := []string{"model", "base-url", "api-key", "price", "channel", "set", "approver", "store"}
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Set up the model, messengers and the first approver",
		Long: "Ask for the model, the messengers and the first approver, check the answers, and add them to countersign.toml.\n\n" +
			"With any flag other than --vault and --no-check, it asks nothing.",
		Example: "  countersign init\n  countersign init --api-key env:OPENROUTER_API_KEY --set telegram.token=file:bot.token --approver alice",
		Args:    cmdline.Exactly(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			o.Unattended = slices.ContainsFunc(answerFlags, cmd.Flags().Changed)
			return p.initHome(cmd.Context(), o, false)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Model, "model", "", "the model's `NAME` (default on OpenRouter: "+config.StarterModel+")")
	flags.StringVar(&o.BaseURL, "base-url", "", "the `URL` of an OpenAI-compatible server (default: OpenRouter)")
	flags.StringVar(&o.APIKey, "api-key", "", "a `REFERENCE` to the model's key: env:NAME, file:PATH or secret:NAME")
	flags.StringVar(&o.Price, "price", "", "free, or dollars per million tokens as `IN,OUT`, where the server lists no price")
	flags.StringSliceVar(&o.Channels, "channel", nil, "add the messenger of this `KIND`")
	flags.StringArrayVar(&o.Settings, "set", nil, "add a messenger with the setting `KIND.KEY=VALUE`; a credential must be a reference")
	flags.StringVar(&o.Approver, "approver", "", "add the approver `NAME`, and print their pairing codes")
	flags.BoolVar(&o.Store, "store", false, "copy the referenced credentials into the vault")
	flags.StringVar(&o.Slot, "vault", "", "the `SLOT` for a new vault's master key: keyring, systemd or file")
	flags.BoolVar(&o.NoCheck, "no-check", false, "make no request to the model or a messenger")
	return cmd
}

// initHome runs the set-up. With thenRun, the caller starts the service afterwards.
func (p *program) initHome(ctx context.Context, o setup.Options, thenRun bool) error {
	ctx, stop := interruptible(ctx)
	ask := setup.NewPrompter(os.Stdin, p.log)
	wizard := setup.Wizard{Options: o, Home: p.home, Plugins: p.plugins, Secrets: p.secrets, Ask: ask}
	approver, err := wizard.Run(ctx)
	stop()
	if err != nil {
		return err
	}
	cmd := commandWith(context.WithoutCancel(ctx))
	p.handOverRecoveryKey(cmd, o.Unattended)
	if approver != "" {
		err := p.inHome(func(s *session) error {
			s.Running, s.unattended = s.Running || thenRun, o.Unattended
			if len(setup.Pairable(s.app.Config(), approver)) == 0 {
				return nil
			}
			return s.invite(approver, !o.NoCheck)
		})(cmd, nil)
		if err != nil {
			return err
		}
	}
	running, err := p.isRunning()
	switch {
	case thenRun:
		ask.Say("\nStarting the service; Ctrl-C stops it. Write to the bot, or send it /help.")
	case running:
		ask.Say("\nThe running service takes this up within seconds; `countersign status` shows how it is doing.")
	default:
		ask.Say("\nNext: start the service with `countersign run`, and ask the bot to write a file. That brings the first card.")
	}
	return err
}

// commandWith returns a command without flags, for running a part of one command inside another.
func commandWith(ctx context.Context) *cobra.Command {
	cmd := &cobra.Command{}
	cmd.SetContext(ctx)
	return cmd
}

const (
	demoDrainLimit = 5 * time.Second
	demoDrainPoll  = 50 * time.Millisecond
)

// firstRun is `run` in a home without a configuration.
func (p *program) firstRun(ctx context.Context) error {
	if err := config.WriteStarterAgent(p.home); err != nil {
		return err
	}
	if !p.chatsOnTerminal() {
		return fmt.Errorf("there is no model: %s does not exist; run `countersign init`", p.home.ConfigFile())
	}
	if os.Getenv("OPENROUTER_API_KEY") == "" {
		// A supervisor that starts the service must see a failure, not a demo.
		if !hasInput() {
			return fmt.Errorf("there is no model: %s does not exist; run `countersign init`, set OPENROUTER_API_KEY to get a starter home, "+
				"or try the scripted demo model with `countersign run --demo`", p.home.ConfigFile())
		}
		if atTerminal() {
			return p.offerSetup(ctx)
		}
		fmt.Fprintf(p.log, "There is no model yet: %s does not exist, and OPENROUTER_API_KEY is not set.\n"+
			"Run `countersign init`, or set that variable, to get a real home. Until then, here is the demo (countersign run --demo).\n\n", p.home.ConfigFile())
		return p.runDemo(ctx)
	}
	if err := config.WriteStarter(p.home, config.OpenRouterStarter); err != nil {
		return err
	}
	fmt.Fprintf(p.log, "Made a home in %s, using %s through OpenRouter.\n", p.home, config.StarterModel)
	p.handOverRecoveryKey(commandWith(ctx), true)
	fmt.Fprint(p.log, "\nWrite to the agent here, or try /help.\n\n")
	return p.run(ctx, false)
}

// chatsOnTerminal reports whether the build has what the demo and the starter home need.
func (p *program) chatsOnTerminal() bool { return hasKind(p.plugins.Kinds, "terminal") }

// offerSetup lets the person at the terminal choose between a real home and the demo.
func (p *program) offerSetup(ctx context.Context) error {
	ask := setup.NewPrompter(os.Stdin, p.log)
	ask.Say("There is no model yet: %s does not exist.", p.home.ConfigFile())
	choice, err := ask.Choose(ctx, "Set up a real home now (init), or try a scripted model first (demo)?", "init", "init", "demo")
	if err != nil {
		return err
	}
	if choice == "demo" {
		return p.runDemo(ctx)
	}
	if err := p.initHome(ctx, setup.Options{}, true); err != nil {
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
	p.home = config.Home(dir)
	if err := demo.WriteHome(p.home); err != nil {
		return err
	}
	c, err := p.loadConfig()
	if err != nil {
		return err
	}
	if p.level.Level() == slog.LevelInfo {
		p.level.Set(slog.LevelWarn)
	}
	fmt.Fprintf(p.out, "%s\nIts home, %s, is removed when it ends.\n", demo.Greeting, p.home)

	serving, stop := context.WithCancel(ctx)
	defer stop()
	var monitor sync.WaitGroup
	fired := make(chan struct{})
	err = p.serve(serving, app.Service{
		Config: c, FixedModel: demo.Model{},
		Started: func(ctx context.Context, a *app.App) {
			monitor.Go(func() { demo.Monitor(ctx, a.Host, p.home, fired) })
		},
		InputEnded: func(a *app.App) {
			<-fired
			drain(serving, a)
			stop()
		},
	})
	monitor.Wait()
	if err != nil {
		return err
	}
	a, err := app.Open(ctx, vault.Options{Home: dir}, p.secrets, p.plugins.Modules)
	if err != nil {
		return err
	}
	s := &session{program: p, app: a, Session: cmdline.Session{Host: a.Host, Printer: cmdline.Printer{Out: p.out, Zone: c.Instance.Zone}}}
	return errors.Join(s.printDemoAudit(), a.Close())
}

func (s *session) printDemoAudit() error {
	fmt.Fprint(s.out, "\nThe audit of this demo:\n\n")
	if err := s.listAudit("", 100); err != nil {
		return err
	}
	fmt.Fprintln(s.out)
	return s.verifyAudit()
}

// drain waits until the demo has finished the work that the last line of input began.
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
