package cli

import (
	"errors"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"countersign/channel/people"
	"countersign/cmd/internal/app"
	"countersign/cmd/internal/config"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/vault"
)

// operator is who acts in a command without --as.
var operator = audit.Person("", "cli", "cli")

// A session is one command's use of a home.
type session struct {
	cmdline.Session
	app     *app.App
	home    config.Home
	plugins config.Plugins
	// loaded is what the files held when the command began.
	loaded *config.Config
	// stale means that the settings in force are the service's last good ones.
	stale bool
	// unattended keeps the vault from asking for its passphrase.
	unattended bool
	// as names who acts, where the command has --as.
	as string
}

// open builds commands that run in [program.inHome].
func (p *program) open() cmdline.Opener[*session] { return p.inHome }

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
			if invalid == nil && s.Running {
				invalid = app.Refusal(s.DB, home)
			}
			if invalid == nil && s.stale {
				if err := s.app.UseLastGood(home); err != nil {
					return err
				}
			} else if invalid == nil {
				if err := s.app.UseKnownAgents(c); err != nil {
					return err
				}
				s.loaded = c
			} else if err := s.app.UseLastGood(home); err != nil {
				return invalid
			} else {
				slog.Warn("the settings are invalid, so this goes by those that the service last took", "problem", invalid)
			}
			s.Zone, s.stale = s.app.Config().Instance.Zone, s.stale || invalid != nil
			return do(s)
		})(cmd, args)
	}
}

// inDatabase is [program.inHome] for a command that reads no settings.
func (p *program) inDatabase(do func(*session) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		s := &session{plugins: p.plugins}
		s.Session = cmdline.Session{
			Ctx: cmd.Context(), Args: args, Printer: p.printerFor(cmd),
			IsRunning: s.isRunning, Act: s.act, LearnSecrets: s.learnSecrets, ReadCredentials: s.readCredentials,
		}
		if s.home, err = config.FindHome(p.homeFlag); err != nil {
			return err
		}
		s.as, _ = cmd.Flags().GetString("as") // "" where the command lacks the flag
		if s.Running, err = store.Locked(s.home.Lock()); err != nil {
			return err
		}
		if s.Running {
			if err := app.RefuseMigration(s.home, p.plugins.Modules); err != nil {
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
		if s.app, err = app.Open(s.Ctx, options, p.secrets, p.plugins.Modules); err != nil {
			return err
		}
		s.Host = s.app.Host
		defer func() { err = errors.Join(err, s.app.Close()) }()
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
	err := s.Vault.MaskAll(s.Ctx)
	if c, invalid := config.Load(s.home, s.plugins); invalid == nil {
		err = errors.Join(err, c.Resolve(s.DB.Secrets))
	}
	slog.Debug("credentials were read for masking", "unread", err)
}

// act makes a change as the person named by --as, or else as the operator.
func (s *session) act(change func(*store.Tx, control.Actor) error) error {
	// Only free text can carry a secret in, and opening the vault can be slow.
	if len(s.Args) > 1 || s.FreeText {
		s.LearnSecrets()
	}
	err := s.DB.Write(s.Ctx, func(tx *store.Tx) (err error) {
		if err := s.syncPeople(tx); err != nil {
			return err
		}
		var by control.Actor
		if s.as != "" {
			if by.Person, err = people.Named(tx, s.as); err != nil {
				return err
			}
		}
		by.Audit = audit.Person(by.Person.Name, "cli", "cli")
		return change(tx, by)
	})
	if err == nil && !s.Running {
		slog.Info("the service is not running; it will act on this when it starts")
	}
	return err
}

// editConfig changes the file, and puts the result in force for this command.
func (s *session) editConfig(change func(*config.Editor) error) error {
	c, err := config.Edit(s.Ctx, s.home, s.plugins, change)
	if err == nil {
		s.app.Use(c)
		s.loaded, s.stale = c, false
	}
	return err
}

// syncPeople does at once what a running service would do within a second. It reads the
// files again, so as not to bring back someone whom the service has removed meanwhile.
func (s *session) syncPeople(tx *store.Tx) error {
	if s.Running && !s.stale && s.app.Config() == s.loaded {
		c, invalid := config.Load(s.home, s.plugins)
		if s.stale = invalid != nil; !s.stale {
			c.Instance.Former = s.loaded.Instance.Former
			s.app.Use(c)
			s.loaded = c
		}
	}
	if s.stale {
		return nil
	}
	return s.app.SyncPeople(tx)
}

func (p *program) printerFor(cmd *cobra.Command) cmdline.Printer {
	asJSON, _ := cmd.Flags().GetBool("json") // a flag that the command lacks reads as its zero value
	return cmdline.Printer{Out: p.out, JSON: asJSON, Zone: time.Local}
}

func (s *session) isRunning() (bool, error) { return store.Locked(s.home.Lock()) }

// readCredentials ignores those of other tables, which this shell may well lack.
func (s *session) readCredentials(table string) error {
	if err := s.app.Resolve(s.Ctx, s.app.Config()); !s.app.Config().Resolved(table) {
		return err
	}
	return nil
}
