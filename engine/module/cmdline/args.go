package cmdline

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"countersign/store/text"
)

// Group returns a command that only holds others. Unlike cobra's own, it fails on a
// mistyped subcommand instead of printing help and succeeding.
func Group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, RunE: NeedSubcommand}
	cmd.AddCommand(commands...)
	return cmd
}

// NeedSubcommand is the RunE of a [Group].
func NeedSubcommand(cmd *cobra.Command, args []string) error {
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

// Exactly demands one argument for each name.
func Exactly(names ...string) cobra.PositionalArgs {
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

// AtLeast is [Exactly] with any number of further arguments.
func AtLeast(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		return Exactly(names...)(cmd, args[:min(len(args), len(names))])
	}
}

// AtMostOne allows one argument, and refuses an empty one, which would read as none.
func AtMostOne(name string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return nil
		case args[0] == "":
			return fmt.Errorf("%s is empty; give it a value, or leave it out", name)
		}
		return Exactly(name)(cmd, args)
	}
}

// ReadFlag parses a flag's text, and leaves into as it is without one.
func ReadFlag[T any](name, typed string, into *T, parse func(string) (T, error)) (err error) {
	if typed == "" {
		return nil
	}
	if *into, err = parse(typed); err != nil {
		return fmt.Errorf("--%s: %w", name, err)
	}
	return nil
}

// WithJSON adds the flag --json, which the [Printer] follows.
func WithJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("json", false, "print JSON")
	return cmd
}

// WithAs adds the flag --as, which [Session.Act] follows.
func WithAs(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().String("as", "", "the `PERSON` who does this (default: the operator)")
	return cmd
}
