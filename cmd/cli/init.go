package cli

import (
	"context"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"countersign/cmd/internal/config"
	"countersign/cmd/internal/setup"
	"countersign/engine/module/cmdline"
	"countersign/store"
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
			home, err := config.FindHome(p.homeFlag)
			if err != nil {
				return err
			}
			o.Unattended = slices.ContainsFunc(answerFlags, cmd.Flags().Changed)
			return p.initHome(cmd.Context(), home, o, false)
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
func (p *program) initHome(ctx context.Context, home config.Home, o setup.Options, thenRun bool) error {
	ctx, stop := interruptible(ctx)
	ask := setup.NewPrompter(os.Stdin, p.log)
	wizard := setup.Wizard{Options: o, Home: home, Plugins: p.plugins, Secrets: p.secrets, Ask: ask}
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
	running, err := store.Locked(home.Lock())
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
