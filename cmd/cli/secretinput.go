package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"countersign/store/vault"
)

// terminalLineBytes is where a terminal silently cuts a line.
const terminalLineBytes = 4095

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
	if term.IsTerminal(int(os.Stdin.Fd())) {
		return askUnseen("Value of " + name + " (not shown): ")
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

func readNewPassphrase() (string, error) {
	if passphrase := os.Getenv("COUNTERSIGN_PASSPHRASE"); passphrase != "" {
		return passphrase, nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return "", errors.New("there is no terminal to ask for the passphrase; run this at one, or set COUNTERSIGN_PASSPHRASE")
	}
	first, err := askUnseen("New recovery passphrase: ")
	if err != nil {
		return "", err
	}
	second, err := askUnseen("The same again: ")
	if err == nil && first != second {
		err = errors.New("the two passphrases differ; nothing was changed")
	}
	return first, err
}

// askUnseen reads a line from the terminal without echo, which comes back even after Ctrl-C.
func askUnseen(prompt string) (string, error) {
	fd := int(os.Stdin.Fd())
	before, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(interrupted)
	fmt.Fprint(os.Stderr, prompt)
	defer fmt.Fprintln(os.Stderr)

	var typed []byte
	read := make(chan error, 1)
	go func() {
		var err error
		typed, err = term.ReadPassword(fd)
		read <- err
	}()
	select {
	case <-interrupted:
		return "", errors.Join(errors.New("interrupted; nothing was changed"), term.Restore(fd, before))
	case err := <-read:
		if len(typed) >= terminalLineBytes {
			return "", errors.New("this is too long for a terminal's line, and was cut; pipe it in instead")
		}
		return string(typed), err
	}
}
