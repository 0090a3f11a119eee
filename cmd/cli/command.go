package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"countersign/engine/module/cmdline"

	"github.com/spf13/cobra"
)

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

// interruptible lets a command undo what it has half done, and leave the terminal as it was found.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
}

// withText lets a command take free text after its id, and demands the named arguments.
func withText(cmd *cobra.Command, required ...string) *cobra.Command {
	cmd.Args = cmdline.AtLeast(append([]string{"ID"}, required...)...)
	cmd.SetFlagErrorFunc(flagOrText)
	return cmd
}

// flagOrText explains a wrong flag where it may have been meant as text.
func flagOrText(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; if it is part of the text, put -- before the text, or else see `%s --help`", err, cmd.CommandPath())
}
