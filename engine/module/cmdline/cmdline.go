// Package cmdline is what the core and the modules build their CLI commands from.
//
// This package is not part of the promised API and may change.
package cmdline

import (
	"cmp"
	"context"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/engine/module"
	"countersign/store"
)

// Poll is how often a command looks for what it waits for.
const Poll = 200 * time.Millisecond

// A Commander is a module with a CLI command. If the core has a group of that name, the
// command's subcommands are added to it.
type Commander interface{ CLI(Open) *cobra.Command }

// A Session is one command's use of a home.
type Session struct {
	*module.Host
	Printer
	Ctx  context.Context
	Args []string
	// Running says whether the service was running when the command began, and IsRunning whether it is now.
	Running   bool
	IsRunning func() (bool, error)
	// FreeText makes Act learn the secrets, so that [store.Tx.Scrub] masks them. Set it if a flag or a
	// lone argument holds text that will be stored. With two arguments or more, that happens anyway.
	FreeText bool
	// Act makes a change as the person named by --as, or else as the operator.
	Act func(change func(*store.Tx, control.Actor) error) error
	// LearnSecrets reads the credentials that this shell can, only so that they are masked.
	LearnSecrets func()
	// ReadCredentials resolves the settings, and fails only if a credential of that table is missing.
	ReadCredentials func(table string) error
	// AdminLink returns a one-time link that signs in the person named by --as, or else the operator, and opens the admin page at a path.
	AdminLink func(path string) (string, error)
}

func (s *Session) session() *Session { return s }

// ActAndSay makes a change with Act, and prints the sentence that the change returns.
func (s *Session) ActAndSay(change func(*store.Tx, control.Actor) (string, error)) error {
	var done string
	err := s.Act(func(tx *store.Tx, by control.Actor) (err error) {
		done, err = change(tx, by)
		return err
	})
	if err != nil {
		return err
	}
	return s.Printf("%s", done)
}

// CheckAgents refuses an id that is neither empty nor an agent's.
func (s *Session) CheckAgents(ids ...string) error {
	for _, id := range ids {
		if _, err := s.Agents().Named(id); id != "" && err != nil {
			return err
		}
	}
	return nil
}

// An Opener returns a command's RunE, which opens the home and calls do. S is a [Session], or embeds one.
type Opener[S interface{ session() *Session }] func(do func(S) error) func(*cobra.Command, []string) error

// Open is the [Opener] that modules get.
type Open = Opener[*Session]

// List returns a list subcommand. It has --all if there is help for it.
func (open Opener[S]) List(short, allHelp string, list func(s S, all bool, limit int) error) *cobra.Command {
	var all bool
	var limit uint
	cmd := WithJSON(&cobra.Command{Use: "list", Short: short, Args: Exactly(), RunE: open(func(s S) error {
		s.session().Limit = cmp.Or(int(min(limit, math.MaxInt32)), math.MaxInt32)
		return list(s, all, s.session().Limit)
	})})
	cmd.Flags().UintVar(&limit, "limit", 1000, "the most rows to print; 0 means no limit")
	if allHelp != "" {
		cmd.Flags().BoolVar(&all, "all", false, allHelp)
	}
	return cmd
}

// Change returns a command that takes the arguments named in use, makes a change, and
// prints the sentence that the change returns. An argument named TEXT counts as [Session.FreeText].
func (open Opener[S]) Change(use, short string, change func(S, *store.Tx, control.Actor) (string, error)) *cobra.Command {
	return WithAs(&cobra.Command{Use: use, Short: short, Args: Exactly(strings.Fields(use)[1:]...), RunE: open(func(s S) error {
		s.session().FreeText = strings.Contains(use, "TEXT")
		return s.session().ActAndSay(func(tx *store.Tx, by control.Actor) (string, error) { return change(s, tx, by) })
	})})
}
