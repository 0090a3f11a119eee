package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"time"
	_ "time/tzdata" // for machines without zone files, whichever main is built

	"github.com/spf13/cobra"

	"countersign/channel/people"
	"countersign/cmd/internal/app"
	"countersign/cmd/internal/backup"
	"countersign/cmd/internal/config"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/vault"
)

// A session adds what only the core's commands need to a [cmdline.Session].
type session struct {
	cmdline.Session
	*program
	app *app.App
	// loaded holds the settings as this command last read them from the files.
	loaded *config.Config
	// stale means that the settings in force are the service's last good ones.
	stale bool
	// unattended keeps the vault from asking for its passphrase.
	unattended bool
	// as is the value of --as.
	as string
}

// open returns the builder of list and change commands that run in [program.inHome].
func (p *program) open() cmdline.Opener[*session] { return p.inHome }

// inHome returns a RunE that opens the home and calls do. Beside a running service it works even
// if the settings have become invalid.
func (p *program) inHome(do func(*session) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, invalid := p.loadConfig()
		if running, _ := p.isRunning(); invalid != nil && !running { // invalid settings matter more than an unreadable lock
			return invalid
		}
		return p.inDatabase(func(s *session) error {
			if invalid == nil && s.Running {
				invalid = app.Refusal(s.DB, p.home)
			}
			if err := s.useSettings(c, invalid); err != nil {
				return err
			}
			s.Zone = s.Settings().Zone
			return do(s)
		})(cmd, args)
	}
}

// useSettings puts c in force. It falls back to the service's last good settings if c is invalid,
// or if the service has yet to follow a renamed agent.
func (s *session) useSettings(c *config.Config, invalid error) error {
	switch {
	case invalid != nil:
		if s.app.UseLastGood(s.home) != nil {
			return invalid
		}
		slog.Warn("the settings are invalid, so this goes by those that the service last took", "problem", invalid)
		s.stale = true
		return nil
	case s.stale:
		return s.app.UseLastGood(s.home)
	}
	s.loaded = c
	return s.app.UseKnownAgents(c)
}

func (p *program) loadConfig() (*config.Config, error) { return config.Load(p.home, p.plugins) }

func (p *program) isRunning() (bool, error) { return store.Locked(p.home.Lock()) }

// inDatabase is [program.inHome] for a command that reads no settings.
func (p *program) inDatabase(do func(*session) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		s := &session{program: p}
		s.Session = cmdline.Session{
			Ctx: cmd.Context(), Args: args, Printer: p.printerFor(cmd),
			IsRunning: s.isRunning, Act: s.act, LearnSecrets: s.learnSecrets, ReadCredentials: s.readCredentials, AdminLink: s.adminLink,
		}
		s.as, _ = cmd.Flags().GetString("as") // "" where the command lacks the flag
		if s.Running, err = p.isRunning(); err != nil {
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
			return askPassphrase()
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
	if c, invalid := s.loadConfig(); invalid == nil {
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
	if err != nil {
		return err
	}
	s.app.Use(c)
	s.loaded, s.stale = c, false
	return nil
}

// syncPeople stores the configured people now, as a running service would within a second. It reads
// the files again, so that it does not bring back someone whom the service has just removed.
func (s *session) syncPeople(tx *store.Tx) error {
	if s.Running && !s.stale && s.app.Config() == s.loaded {
		c, invalid := s.loadConfig()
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

// readCredentials fails only if a credential of that table is missing. This shell may well lack the others.
func (s *session) readCredentials(table string) error {
	if err := s.app.Resolve(s.Ctx, s.app.Config()); !s.app.Config().Resolved(table) {
		return err
	}
	return nil
}

// refuseLostDatabase keeps a command from creating an empty database where the real one is gone,
// which would then report that all is well.
func refuseLostDatabase(home config.Home) error {
	if !home.LostDatabase() {
		return nil
	}
	if err := backup.CheckWhole(string(home)); err != nil {
		return err
	}
	return fmt.Errorf("there is no database at %s, although a service has run in this home; "+
		"bring it back with `countersign restore`, or begin anew with `countersign run --anew`", home.Database())
}

// renameTimeout is how long a command waits for the service to follow a renamed folder.
const renameTimeout = 5 * time.Second

// followFolders has the database catch up with agents' folders that were renamed, removed or
// replaced. A running service must do that itself, as it knows which runs are under way.
func (s *session) followFolders() error {
	for deadline := time.Now().Add(renameTimeout); ; {
		plan, err := control.CompareFolders(s.DB, s.home.Agents())
		switch {
		case err != nil:
			return err
		case plan.Empty(), s.Running && len(plan.Moves) == 0:
			return nil
		case !s.Running:
			return s.followFoldersOffline()
		case time.Now().After(deadline) || !store.Sleep(s.Ctx, cmdline.Poll):
			slog.Warn("the service renames an agent once its current step has ended, so this goes by the old ids", "agent", plan.Moves[0].From)
			s.stale = true
			return nil
		}
	}
}

func (s *session) followFoldersOffline() error {
	c, invalid := s.loadConfig()
	if invalid != nil {
		return nil //nolint:nilerr // a command that needs the settings says so
	}
	return s.app.FollowFolders(s.Ctx, c, func() (bool, error) {
		started, err := s.isRunning()
		return !started, err
	})
}
