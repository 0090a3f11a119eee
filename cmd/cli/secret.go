package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	_ "time/tzdata" // for machines without zone files, whichever main is built

	"github.com/spf13/cobra"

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
	if err := s.Vault.Set(s.Ctx, operator, name, value, replacement); err != nil {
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
	if err := s.Vault.Set(s.Ctx, operator, secret.Name, value, nil); err != nil {
		return err
	}
	return s.Printf("%s has its new value. Revoke the old one where it was issued.", secret.Name)
}

func (s *session) bindSecret(b vault.Binding) error {
	var secret vault.Secret
	err := s.DB.Write(s.Ctx, func(tx *store.Tx) (err error) {
		if err := vault.Bind(tx, operator, s.Args[0], b); err != nil {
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
	if err := s.DB.Write(s.Ctx, func(tx *store.Tx) error { return vault.Remove(tx, operator, name) }); err != nil {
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
