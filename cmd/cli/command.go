package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	_ "time/tzdata" // for machines without zone files, whichever main is built

	"github.com/spf13/cobra"

	"countersign/cmd/internal/backup"
	"countersign/cmd/internal/config"
	"countersign/engine/module/cmdline"
)

// withoutHome are the commands that never open a home.
var withoutHome = []string{"version", "help", "completion", cobra.ShellCompRequestCmd, cobra.ShellCompNoDescRequestCmd}

// beforeCommand checks the flags, finds the home, gives up root, and refuses a half-restored home.
func (p *program) beforeCommand(cmd *cobra.Command, _ []string) error {
	if err := refuseEmptyFlags(cmd); err != nil {
		return err
	}
	_, path, _ := strings.Cut(cmd.CommandPath(), " ")
	name, _, _ := strings.Cut(path, " ")
	if demo, _ := cmd.Flags().GetBool("demo"); demo || slices.Contains(withoutHome, name) {
		return nil
	}
	home, err := config.FindHome(p.homeFlag)
	if err != nil {
		if cmd.HasSubCommands() {
			return nil // a group only names its subcommands
		}
		return err
	}
	p.home = home
	if cmd.Annotations[keepsRoot] == "" {
		if err := p.becomeOwner(); err != nil {
			return err
		}
	}
	// These commands finish or report an unfinished restore themselves.
	if fix, _ := cmd.Flags().GetBool("fix"); name == "restore" || name == "report" || name == "doctor" && !fix {
		return nil
	}
	if err := backup.CheckWhole(string(home)); err != nil {
		return err
	}
	if backup.Staged(string(home)) {
		slog.Warn("a restore into " + string(home) + " has not finished, and the home is as it was. " + backup.StageAdvice(string(home)))
	}
	return nil
}

// needInstance refuses a folder that holds no instance, so that a mistyped --home does not get a database.
func (p *program) needInstance() error {
	_, noDatabase := os.Stat(p.home.Database())
	if _, noConfig := os.Stat(p.home.ConfigFile()); noConfig != nil && noDatabase != nil {
		return fmt.Errorf("there is no instance in %s; name the home with --home, or run `countersign init`", p.home)
	}
	return nil
}

// neverEmpty lists the flags that must not be given an empty value. An unset shell variable would
// otherwise choose the default home or the operator, lift a limit, or drop a condition.
var neverEmpty = []string{
	"acceptance", "as", "at", "blocked-by", "budget", "catch-up", "channel", "from", "head", "home",
	"key", "max-data-age", "only-on-open-days", "only-when-open", "priority", "report-to", "schedule", "subject", "timeout", "timezone", "wait-for",
}

func refuseEmptyFlags(cmd *cobra.Command) error {
	for _, name := range neverEmpty {
		// An empty list prints as [].
		if flag := cmd.Flag(name); flag != nil && flag.Changed && strings.Trim(flag.Value.String(), "[] ") == "" {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
		}
	}
	return nil
}

// interruptible returns a context that SIGINT and SIGTERM cancel, so that a command can undo what it
// has half done and restore the terminal.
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

// execute runs the command. It fails in two cases that cobra counts as success: when output was
// lost, and when help was printed in place of work.
func (p *program) execute(ctx context.Context) (*cobra.Command, error) {
	out := &checkedWriter{to: p.out}
	p.out = out
	root := p.root()
	root.SetOut(out)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil {
		return cmd, err
	}
	if failure := out.failure.Load(); failure != nil {
		return cmd, *failure
	}
	return cmd, helpInsteadOfWork(cmd)
}

// helpInsteadOfWork catches a -h that may have come from a script's variable, as in
// `ask "$TEXT" && deploy`.
func helpInsteadOfWork(cmd *cobra.Command) error {
	if wanted, _ := cmd.Flags().GetBool("help"); !wanted { // a command without the flag reads as false
		return nil
	}
	switch {
	case cmd.Name() == askName:
		return errors.New("nothing was asked, and only an approval exits with 0; if -h or --help is part of the text, put -- before the text")
	case cmd.Flags().NArg() > 0:
		return errors.New("nothing was done but to print help; if -h or --help is part of a text, put -- before the text")
	}
	return nil
}

// A checkedWriter remembers its first failure, so that a caller need not check each write.
type checkedWriter struct {
	to      io.Writer
	failure atomic.Pointer[error]
}

func (w *checkedWriter) Write(data []byte) (int, error) {
	n, err := w.to.Write(data)
	if err != nil {
		err = fmt.Errorf("the output is lost, though any change has been made: %w", err)
		w.failure.CompareAndSwap(nil, &err)
	}
	return n, err
}
