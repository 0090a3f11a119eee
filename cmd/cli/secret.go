package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	_ "time/tzdata" // for machines without zone files, whichever main is built

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"countersign/cmd/internal/app"
	"countersign/cmd/internal/setup"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/text"
	"countersign/store/vault"
)

// maxSearchedBytes is the size of the largest file that is searched for a secret's name.
const maxSearchedBytes = 1 << 20

func (p *program) secretCommand() *cobra.Command {
	var binding vault.Binding
	withBinding := func(cmd *cobra.Command) *cobra.Command {
		cmd.Flags().StringArrayVar(&binding.Agents, "agent", nil, "an `AGENT` that may use it in a request; may be repeated")
		cmd.Flags().StringArrayVar(&binding.Hosts, "host", nil, "a `HOST` or HOST:PORT that it may be sent to; may be repeated")
		return cmd
	}
	return cmdline.Group("secret", "Keep credentials in the encrypted vault",
		withBinding(takingValue(&cobra.Command{Use: "set NAME", Short: "Store a secret, read from standard input", Args: cmdline.AtLeast("NAME"),
			RunE: p.inVault(func(s *session) error { return s.setSecret(binding) })})),
		withBinding(&cobra.Command{Use: "bind NAME", Short: "Replace the agents and hosts that a secret is bound to", Args: cmdline.Exactly("NAME"),
			RunE: p.inVault(func(s *session) error { return s.bindSecret(binding) })}),
		cmdline.WithJSON(&cobra.Command{Use: "list", Short: "List the secrets, without their values", Args: cmdline.Exactly(), RunE: p.inVault((*session).listSecrets)}),
		&cobra.Command{Use: "rm NAME", Short: "Delete a secret", Args: cmdline.Exactly("NAME"), RunE: p.inVault((*session).removeSecret)},
		takingValue(&cobra.Command{Use: "rotate [NAME]", Short: "Give a secret a new value from standard input, or without NAME, replace the master key", Args: cmdline.AtLeast(),
			RunE: p.inVault(func(s *session) error {
				if len(s.Args) == 0 {
					return s.rotateMasterKey()
				}
				return s.rotateSecret()
			})}),
		p.slotCommand(), p.recoveryKeyCommand())
}

// inVault is [program.inDatabase], followed by the vault's warnings, such as that its key is stored in clear.
func (p *program) inVault(do func(*session) error) func(*cobra.Command, []string) error {
	return p.inDatabase(func(s *session) error {
		if err := do(s); err != nil {
			return err
		}
		for _, w := range s.Vault.Warnings() {
			if w.Check != "vault:recovery" {
				slog.Warn(w.Detail + " " + w.Remedy)
			}
		}
		return nil
	})
}

func (s *session) setSecret(b vault.Binding) error {
	name := strings.ToLower(s.Args[0])
	if s.DB.Secrets.Scrub(s.Args[0]) != s.Args[0] {
		return errValueAsArgument
	}
	if err := errors.Join(vault.CheckName(name), b.Check()); err != nil {
		return err
	}
	slots, err := vault.Slots(s.DB)
	if err != nil {
		return err
	}
	value, err := readSecretValue(name)
	if err != nil {
		return err
	}
	var replacement *vault.Binding
	if len(b.Agents)+len(b.Hosts) > 0 {
		replacement = &b
	}
	if err := s.Vault.Set(s.Ctx, app.Operator, name, value, replacement); err != nil {
		return err
	}
	s.warnOfBinding(b)
	if len(slots) == 0 {
		s.adviseOnSlots()
	}
	return s.Printf("Stored %s. The settings can refer to it as \"secret:%[1]s\".", name)
}

func (s *session) rotateSecret() error {
	secret, err := vault.Find(s.DB, s.Args[0])
	if err != nil {
		return err
	}
	value, err := readSecretValue(secret.Name)
	if err != nil {
		return err
	}
	if err := s.Vault.Set(s.Ctx, app.Operator, secret.Name, value, nil); err != nil {
		return err
	}
	return s.Printf("%s has its new value. Revoke the old one where it was issued.", secret.Name)
}

func (s *session) bindSecret(b vault.Binding) error {
	var secret vault.Secret
	err := s.DB.Write(s.Ctx, func(tx *store.Tx) (err error) {
		if err := vault.Bind(tx, app.Operator, s.Args[0], b); err != nil {
			return err
		}
		secret, err = vault.Find(tx, s.Args[0])
		return err
	})
	if err != nil {
		return err
	}
	s.warnOfBinding(b)
	if len(secret.Agents) == 0 || len(secret.Hosts) == 0 {
		return s.Printf("No agent may use %s.", secret.Name)
	}
	return s.Printf("%s may be sent by %s to %s.", secret.Name, strings.Join(secret.Agents, ", "), strings.Join(secret.Hosts, ", "))
}

// warnOfBinding warns of a binding that no agent can use. It looks at the agents' folders, as the settings may be invalid.
func (s *session) warnOfBinding(b vault.Binding) {
	if (len(b.Agents) == 0) != (len(b.Hosts) == 0) {
		slog.Warn("no agent can use this secret until it has both an --agent and a --host")
	}
	folders, _ := os.ReadDir(s.home.Agents()) // without the folder, every agent is unknown
	for _, agent := range b.Agents {
		if !slices.ContainsFunc(folders, func(f os.DirEntry) bool { return strings.EqualFold(f.Name(), strings.TrimSpace(agent)) }) {
			slog.Warn("there is no such agent; one that gets this name later may use the secret", "agent", agent, "folder", s.home.Agents())
		}
	}
}

func (s *session) listSecrets() error {
	secrets, err := vault.List(s.DB)
	if err != nil {
		return err
	}
	cell := func(names []string) string { return cmp.Or(strings.Join(names, ","), "-") }
	return cmdline.PrintRows(s.Printer, secrets, "There are no secrets.", "NAME AGENTS HOSTS UPDATED", func(each vault.Secret) []any {
		return []any{each.Name, cell(each.Agents), cell(each.Hosts), each.UpdatedAt}
	})
}

func (s *session) removeSecret() error {
	name := strings.ToLower(strings.TrimSpace(s.Args[0]))
	if err := s.DB.Write(s.Ctx, func(tx *store.Tx) error { return vault.Remove(tx, app.Operator, name) }); err != nil {
		return err
	}
	for _, place := range s.referencesTo(name) {
		slog.Warn("the settings still refer to this secret; change them, or set it again", "at", place)
	}
	return s.Printf("Removed %s.", name)
}

// referencesTo searches the files as text, as they may not parse. It returns FILE:LINE.
func (s *session) referencesTo(name string) []string {
	reference := regexp.MustCompile(`(?i)^\s*(?:[^#\s].*)?\bsecret:\s*` + regexp.QuoteMeta(name) + `(?:[^\w.-]|$)`)
	paths := []string{s.home.ConfigFile()}
	folders, _ := os.ReadDir(s.home.Agents()) // what cannot be read refers to nothing
	for _, folder := range folders {
		dir := filepath.Join(s.home.Agents(), folder.Name())
		files, _ := os.ReadDir(dir)
		for _, file := range files {
			paths = append(paths, filepath.Join(dir, file.Name()))
		}
	}
	var places []string
	for _, path := range paths {
		text, _ := text.ReadFile(path, maxSearchedBytes)
		for i, line := range strings.Split(text, "\n") {
			if reference.MatchString(line) {
				places = append(places, fmt.Sprintf("%s:%d", path, i+1))
			}
		}
	}
	return places
}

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
