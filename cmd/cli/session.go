package cli

import (
	"context"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"countersign/channel/people"
	"countersign/cmd/internal/app"
	"countersign/cmd/internal/config"
	"countersign/engine/control"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/vault"
)

// operator is who acts in a command without --as.
var operator = audit.Person("", "cli", "cli")

// A session is one command's use of a home.
type session struct {
	*app.App
	printer
	ctx     context.Context
	args    []string
	home    config.Home
	plugins config.Plugins
	running bool
	// loaded is what the files held when the command began.
	loaded *config.Config
	// stale means that the settings in force are the service's last good ones.
	stale bool
	// unattended keeps the vault from asking for its passphrase.
	unattended bool
	// freeText means that a flag holds text that will be stored.
	freeText bool
	// as names who acts, where the command has --as.
	as string
}

// inHome returns a command's function that runs do on the opened home. Beside a running
// service it works even if the settings have become invalid.
func (p *program) inHome(do func(*session) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		home, err := config.FindHome(p.homeFlag)
		if err != nil {
			return err
		}
		c, invalid := config.Load(home, p.plugins)
		if running, _ := store.Locked(home.Lock()); invalid != nil && !running { // the error below is the better one
			return invalid
		}
		return p.inDatabase(func(s *session) error {
			if invalid == nil && s.running {
				invalid = app.Refusal(s.DB, home)
			}
			if invalid == nil && s.stale {
				if err := s.UseLastGood(home); err != nil {
					return err
				}
			} else if invalid == nil {
				if err := s.UseKnownAgents(c); err != nil {
					return err
				}
				s.loaded = c
			} else if err := s.UseLastGood(home); err != nil {
				return invalid
			} else {
				slog.Warn("the settings are invalid, so this goes by those that the service last took", "problem", invalid)
			}
			s.zone, s.stale = s.Config().Registry.Zone, s.stale || invalid != nil
			return do(s)
		})(cmd, args)
	}
}

// inDatabase is [program.inHome] for a command that reads no settings.
func (p *program) inDatabase(do func(*session) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		s := &session{ctx: cmd.Context(), args: args, plugins: p.plugins, printer: p.printerFor(cmd)}
		if s.home, err = config.FindHome(p.homeFlag); err != nil {
			return err
		}
		s.as, _ = cmd.Flags().GetString("as") // "" where the command lacks the flag
		if s.running, err = store.Locked(s.home.Lock()); err != nil {
			return err
		}
		if s.running {
			if err := app.RefuseMigration(s.home); err != nil {
				return err
			}
		} else if err := refuseLostDatabase(s.home); err != nil {
			return err
		}
		options := vault.Options{Home: string(s.home), Passphrase: func() (string, error) {
			if s.unattended {
				return "", nil
			}
			return p.askPassphrase()
		}}
		if s.App, err = app.Open(s.ctx, options, p.secrets); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, s.Close()) }()
		if err := s.followFolders(); err != nil {
			return err
		}
		return do(s)
	}
}

// learnSecrets reads the credentials that this shell can, only to mask them in what is stored.
func (s *session) learnSecrets() {
	s.unattended = true
	defer func() { s.unattended = false }()
	err := s.Vault.MaskAll(s.ctx)
	if c, invalid := config.Load(s.home, s.plugins); invalid == nil {
		err = errors.Join(err, c.Resolve(s.DB.Secrets))
	}
	slog.Debug("credentials were read for masking", "unread", err)
}

// act makes a change as the person named by --as, or else as the operator.
func (s *session) act(change func(*store.Tx, control.Actor) error) error {
	// Only free text can carry a secret in, and opening the vault can be slow.
	if len(s.args) > 1 || s.freeText {
		s.learnSecrets()
	}
	err := s.DB.Write(s.ctx, func(tx *store.Tx) (err error) {
		if err := s.syncPeople(tx); err != nil {
			return err
		}
		var by control.Actor
		if s.as != "" {
			if by.Person, err = people.Named(tx, s.as); err != nil {
				return err
			}
		}
		by.Stamp = audit.Person(by.Person.Name, "cli", "cli")
		return change(tx, by)
	})
	if err == nil && !s.running {
		slog.Info("the service is not running; it will act on this when it starts")
	}
	return err
}

func (s *session) actAndSay(change func(*session, *store.Tx, control.Actor) (string, error)) error {
	var done string
	err := s.act(func(tx *store.Tx, by control.Actor) (err error) {
		done, err = change(s, tx, by)
		return err
	})
	if err != nil {
		return err
	}
	return s.printf("%s", done)
}

// editConfig changes the file, and puts the result in force for this command.
func (s *session) editConfig(change func(*config.Editor) error) error {
	c, err := config.Edit(s.ctx, s.home, s.plugins, change)
	if err == nil {
		s.Use(c)
		s.loaded, s.stale = c, false
	}
	return err
}

// syncPeople does at once what a running service would do within a second. It reads the
// files again, so as not to bring back someone whom the service has removed meanwhile.
func (s *session) syncPeople(tx *store.Tx) error {
	if s.running && !s.stale && s.Config() == s.loaded {
		c, invalid := config.Load(s.home, s.plugins)
		if s.stale = invalid != nil; !s.stale {
			c.Registry.Former = s.loaded.Registry.Former
			s.Use(c)
			s.loaded = c
		}
	}
	if s.stale {
		return nil
	}
	return s.SyncPeople(tx)
}
