package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	_ "time/tzdata" // for machines without zone files, whichever main is built

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"countersign/cmd/internal/setup"
	"countersign/store/vault"
)

var errValueAsArgument = errors.New("a secret is never taken as an argument, which other users and the shell's history can see; " +
	"give only its name, and type it at the prompt or pipe it in")

// takingValue keeps a command with one argument from echoing a secret that was typed after
// it, even one that starts with a dash.
func takingValue(cmd *cobra.Command) *cobra.Command {
	cmd.Args = cobra.MatchAll(func(_ *cobra.Command, args []string) error {
		if len(args) > 1 {
			return errValueAsArgument
		}
		return nil
	}, cmd.Args)
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, _ error) error {
		return fmt.Errorf("a flag is unknown or incomplete, and is not shown as it may be a secret; see `%s --help`", cmd.CommandPath())
	})
	return cmd
}

func readSecretValue(name string) (string, error) {
	if atTerminal() {
		return askHidden("Value of " + name + " (not shown)")
	}
	// One byte too many, even after a line ending, is enough for the vault to refuse it.
	piped, err := io.ReadAll(io.LimitReader(os.Stdin, int64(vault.MaxValueBytes+len("\r\n")+1)))
	if err != nil {
		return "", fmt.Errorf("read the value from standard input: %w", err)
	}
	value, hadNewline := strings.CutSuffix(string(piped), "\n")
	if hadNewline {
		value = strings.TrimSuffix(value, "\r")
	}
	if value == "" {
		return "", errors.New("standard input is empty; pipe the value in, or run this at a terminal")
	}
	return value, nil
}

// readPassphrase takes the passphrase from the environment, or else asks for it. check is given for a
// new passphrase, which must pass it and is then asked for a second time.
func readPassphrase(question string, check func(string) error) (string, error) {
	if passphrase := os.Getenv("COUNTERSIGN_PASSPHRASE"); passphrase != "" {
		return passphrase, nil
	}
	if !atTerminal() {
		return "", errors.New("there is no terminal to ask for the passphrase; run this at one, or set COUNTERSIGN_PASSPHRASE")
	}
	passphrase, err := askHidden(question)
	if err != nil || check == nil {
		return passphrase, err
	}
	if err := check(passphrase); err != nil {
		return "", err
	}
	again, err := askHidden("The same again")
	if err == nil && again != passphrase {
		err = errors.New("the two passphrases differ; nothing was changed")
	}
	return passphrase, err
}

// askPassphrase asks for the recovery passphrase or key, and returns "" if there is no terminal.
func askPassphrase() (string, error) {
	if !atTerminal() {
		return "", nil
	}
	return askHidden("Recovery passphrase or key")
}

// askHidden reads a line from the terminal without echo. Echo is restored even after Ctrl-C.
func askHidden(question string) (string, error) {
	ctx, stop := interruptible(context.Background())
	defer stop()
	answer, err := setup.NewPrompter(os.Stdin, os.Stderr).AskHidden(ctx, question)
	if errors.Is(err, setup.ErrStopped) {
		err = errors.New("interrupted; nothing was changed")
	}
	return answer, err
}

func atTerminal() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// hasInput reports whether anyone can type to this process.
func hasInput() bool {
	info, err := os.Stdin.Stat()
	return err == nil && (info.Mode()&os.ModeNamedPipe != 0 || atTerminal())
}

// onScreen reports whether a person is at the terminal, and sees standard output there.
func onScreen() bool { return atTerminal() && term.IsTerminal(int(os.Stdout.Fd())) }
