package cli

import (
	"context"
	"errors"
	"log/slog"
	"math"

	"github.com/spf13/cobra"

	"countersign/channel/people"
	"countersign/cmd/internal/app"
	"countersign/cmd/internal/config"
	"countersign/engine/control"
	"countersign/store"
	"countersign/store/audit"
)

// A session is one command's use of a home.
type session struct {
	*app.App
	printer
	ctx     context.Context
	args    []string
	running bool
	// as names who acts, where the command has --as.
	as string
}

// inHome returns a command's function that runs do on the opened home.
func (p *program) inHome(do func(*session) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		home, err := config.FindHome(p.homeFlag)
		if err != nil {
			return err
		}
		c, err := config.Load(home, p.plugins)
		if err != nil {
			return err
		}
		if err := c.Resolve(p.secrets); err != nil {
			slog.Debug("this command needs no credential, and reads them only to mask them", "error", err)
		}
		s := &session{ctx: cmd.Context(), args: args, printer: printer{out: p.out, zone: c.Roster.Zone}}
		// A flag that the command lacks reads as its zero value.
		s.json, _ = cmd.Flags().GetBool("json")
		s.as, _ = cmd.Flags().GetString("as")
		if s.running, err = store.Locked(home.Lock()); err != nil {
			return err
		}
		if s.App, err = app.Open(s.ctx, c, p.secrets); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, s.Close()) }()
		return do(s)
	}
}

// act makes a change as the person named by --as, or else as the operator.
func (s *session) act(change func(*store.Tx, control.Actor) error) error {
	err := s.DB.Write(s.ctx, func(tx *store.Tx) (err error) {
		// A running service keeps the list of people itself.
		if !s.running {
			if err := s.SyncPeople(tx); err != nil {
				return err
			}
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

func withJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("json", false, "print JSON")
	return cmd
}

func withAs(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().String("as", "", "the `PERSON` who does this (default: the operator)")
	return cmd
}

// listOptions are the flags of a listing.
type listOptions struct {
	all   bool
	limit uint
}

// listCommand returns a list subcommand. It has --all if there is help for it.
func (p *program) listCommand(short, allHelp string, list func(s *session, all bool, limit int) error) *cobra.Command {
	var o listOptions
	cmd := withJSON(&cobra.Command{Use: "list", Short: short, Args: exactly(), RunE: p.inHome(func(s *session) error {
		s.limit = int(min(o.limit, math.MaxInt32))
		if s.limit == 0 {
			s.limit = math.MaxInt32
		}
		return list(s, o.all, s.limit)
	})})
	cmd.Flags().UintVar(&o.limit, "limit", 1000, "the most rows to print; 0 means no limit")
	if allHelp != "" {
		cmd.Flags().BoolVar(&o.all, "all", false, allHelp)
	}
	return cmd
}

// changeCommand returns a command that takes one id, makes a change, and prints the
// sentence that the change returns.
func (p *program) changeCommand(use, short string, change func(*session, *store.Tx, control.Actor) (string, error)) *cobra.Command {
	return withAs(&cobra.Command{Use: use, Short: short, Args: exactly("ID"), RunE: p.inHome(func(s *session) error { return s.actAndSay(change) })})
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
