package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/store"
	"countersign/store/text"
)

// group returns a command that only holds others. Unlike cobra's own, it fails on a
// mistyped subcommand instead of printing help and succeeding.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, RunE: needSubcommand}
	cmd.AddCommand(commands...)
	return cmd
}

func needSubcommand(cmd *cobra.Command, args []string) error {
	var names []string
	for _, sub := range cmd.Commands() {
		if !sub.Hidden {
			names = append(names, sub.Name())
		}
	}
	if len(args) == 0 {
		return errors.New(cmd.Name() + " needs a subcommand; " + text.Suggest("", names))
	}
	return fmt.Errorf("%s has no subcommand %q; %s", cmd.Name(), args[0], text.Suggest(args[0], names))
}

// exactly demands one argument for each name.
func exactly(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s is missing; write it like this: %s", names[len(args)], cmd.UseLine())
		case len(args) > len(names):
			return fmt.Errorf("there are too many arguments; write it like this: %s", cmd.UseLine())
		}
		return nil
	}
}

// atLeast is [exactly] with any number of further arguments.
func atLeast(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		return exactly(names...)(cmd, args[:min(len(args), len(names))])
	}
}

// atMostOne allows one argument, and refuses an empty one, which would read as none.
func atMostOne(name string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return nil
		case args[0] == "":
			return fmt.Errorf("%s is empty; give it a value, or leave it out", name)
		}
		return exactly(name)(cmd, args)
	}
}

// neverEmpty are the flags of any command where an unset shell variable would do harm: choose
// the default home or the operator, lift a limit, or drop a condition.
var neverEmpty = []string{
	"acceptance", "as", "at", "blocked-by", "budget", "catch-up", "channel", "from", "head", "home",
	"key", "priority", "report-to", "schedule", "subject", "timeout", "timezone", "wait-for",
}

func refuseEmptyFlags(cmd *cobra.Command, _ []string) error {
	for _, name := range neverEmpty {
		// An empty list prints as [].
		if flag := cmd.Flag(name); flag != nil && flag.Changed && strings.Trim(flag.Value.String(), "[] ") == "" {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
		}
	}
	return nil
}

// readFlag parses a flag's text, and leaves into as it is without one.
func readFlag[T any](name, typed string, into *T, parse func(string) (T, error)) (err error) {
	if typed == "" {
		return nil
	}
	if *into, err = parse(typed); err != nil {
		return fmt.Errorf("--%s: %w", name, err)
	}
	return nil
}

// interruptible lets a command undo what it has half done, and leave the terminal as it was found.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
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

// changeCommand returns a command that takes the arguments named in use, makes a change, and
// prints the sentence that the change returns.
func (p *program) changeCommand(use, short string, change func(*session, *store.Tx, control.Actor) (string, error)) *cobra.Command {
	return withAs(&cobra.Command{Use: use, Short: short, Args: exactly(strings.Fields(use)[1:]...),
		RunE: p.inHome(func(s *session) error { return s.actAndSay(change) })})
}

// withText lets a command take free text after its id, and demands the named arguments.
func withText(cmd *cobra.Command, required ...string) *cobra.Command {
	cmd.Args = atLeast(append([]string{"ID"}, required...)...)
	cmd.SetFlagErrorFunc(flagOrText)
	return cmd
}

// flagOrText explains a wrong flag where it may have been meant as text.
func flagOrText(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; if it is part of the text, put -- before the text, or else see `%s --help`", err, cmd.CommandPath())
}
