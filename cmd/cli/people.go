package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"countersign/channel/people"
	"countersign/cmd/internal/config"
	"countersign/cmd/internal/setup"
	"countersign/engine/control"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/words"
)

func (p *program) pairCommand() *cobra.Command {
	var typed string
	cmd := withJSON(&cobra.Command{Use: "pair PERSON", Short: "Print the codes that link a person's chat accounts", Args: exactly("PERSON")})
	cmd.Flags().StringVar(&typed, "role", "", "approver or member (default for someone new: approver if there is none yet)")
	cmd.RunE = p.inHome(func(s *session) error {
		var role people.Role
		if cmd.Flags().Changed("role") {
			if err := role.UnmarshalText([]byte(typed)); err != nil {
				return err
			}
		}
		return s.pair(personName(s.args[0]), role)
	})
	return cmd
}

func personName(typed string) string { return strings.ToLower(strings.TrimPrefix(typed, "@")) }

// editConfig changes the file, and puts the result in force for this command.
func (s *session) editConfig(change func(*config.Draft) error) error {
	c, err := config.Edit(s.ctx, s.home, s.plugins, change)
	if err == nil {
		s.Use(c)
		s.loaded, s.stale = c, false
	}
	return err
}

func (s *session) pair(name string, role people.Role) error {
	var done string
	err := s.editConfig(func(d *config.Draft) (err error) {
		if done, err = setup.Admit(d, name, role); err != nil {
			return err
		}
		c, err := d.Config()
		if _, listed := setup.Find(s.Config().People, name); err == nil && len(setup.Pairable(c, name)) == 0 && (done == "" || !listed) {
			return fmt.Errorf("there is no channel on which %s could pair; `countersign init` adds a messenger, "+
				"and `countersign people rm %[1]s --channel NAME` removes an account that countersign.toml gives them", name)
		}
		return err
	})
	if err != nil {
		return err
	}
	if done != "" && s.json {
		slog.Info(done)
	} else if done != "" {
		if err := s.printf("%s", done); err != nil {
			return err
		}
	}
	return s.invite(name, true)
}

type invitation struct {
	Person    string        `json:"person"`
	Role      people.Role   `json:"role"`
	ExpiresAt time.Time     `json:"expires_at"`
	Running   bool          `json:"running"`
	Codes     []pairingCode `json:"codes"`
}

type pairingCode struct {
	Channel string `json:"channel"`
	Code    string `json:"code"`
	Link    string `json:"link,omitempty"`
	// Problem says why the channel could not be asked for a link.
	Problem string `json:"problem,omitempty"`
}

// invite makes and prints the person's codes. Links take a request to the messenger.
func (s *session) invite(name string, withLinks bool) error {
	c := s.Config()
	c.Vault = func(name string) (string, error) { return s.Vault.Get(s.ctx, name) }
	person, _ := setup.Find(c.People, name)
	channels := setup.Pairable(c, name)
	result := invitation{Person: name, Role: person.Role, Running: s.running, Codes: []pairingCode{}}
	var codes []string
	err := s.DB.Write(s.ctx, func(tx *store.Tx) (err error) {
		if err := s.syncPeople(tx); err != nil {
			return err
		}
		result.ExpiresAt = tx.Now.Add(people.CodeLifetime)
		codes, err = people.Invite(tx, audit.Person("", "cli", "cli"), name, len(channels))
		return err
	})
	if err != nil {
		return err
	}
	for i, ch := range channels {
		code := pairingCode{Channel: ch.Name, Code: codes[i]}
		if withLinks {
			if code.Link, err = setup.Link(s.ctx, c, ch, code.Code, s.DB.Secrets); err != nil {
				code.Problem = s.DB.Secrets.Scrub(err.Error())
			}
		}
		result.Codes = append(result.Codes, code)
	}
	return s.printInvitation(result)
}

func (s *session) printInvitation(in invitation) error {
	if s.json {
		return s.printJSON(in)
	}
	if len(in.Codes) == 0 {
		return nil
	}
	lines := []string{fmt.Sprintf("To pair %s (%s):", in.Person, in.Role)}
	for _, c := range in.Codes {
		how := fmt.Sprintf("send `!pair %s` to the bot in a direct chat", c.Code)
		if c.Link != "" {
			how = "open " + c.Link + " or " + how
		}
		lines = append(lines, "  "+c.Channel+": "+how)
		if c.Problem != "" {
			lines = append(lines, "    The code is good, but the channel could not be reached from here: "+c.Problem)
		}
	}
	lines = append(lines, fmt.Sprintf("Each code works once, for whoever sends it first, and expires in %s, at %s.",
		words.Duration(people.CodeLifetime), words.Time(in.ExpiresAt, s.zone)))
	if !in.Running {
		lines = append(lines, "The service is not running: start it with `countersign run` before sending a code.")
	}
	return s.printf("%s", strings.Join(lines, "\n"))
}

func (p *program) peopleCommand() *cobra.Command {
	var onChannel string
	remove := &cobra.Command{Use: "rm PERSON", Short: "Remove a person or one of their accounts, and void its open cards", Args: exactly("PERSON")}
	remove.Flags().StringVar(&onChannel, "channel", "", "remove only the account on the channel `NAME`")
	remove.RunE = p.inHome(func(s *session) error {
		if remove.Flags().Changed("channel") && onChannel == "" {
			return errors.New("--channel is empty; give it a value, or leave it out to remove the person")
		}
		return s.removePerson(personName(s.args[0]), strings.ToLower(onChannel))
	})
	return group("people", "List and remove people and their accounts", p.listCommand("List people and their accounts", "", listPeople), remove)
}

// currentPeople returns everyone, with their paired accounts and what the file says now.
func (s *session) currentPeople() ([]people.Person, error) {
	if err := s.DB.Write(s.ctx, s.syncPeople); err != nil {
		return nil, err
	}
	return people.All(s.DB)
}

func listPeople(s *session, _ bool, limit int) error {
	all, err := s.currentPeople()
	if err != nil {
		return err
	}
	return printRows(s.printer, all[:min(limit, len(all))], "Nobody is listed; `countersign pair NAME` adds someone.", "NAME ROLE ACCOUNTS", func(p people.Person) []any {
		var accounts []string
		for _, name := range slices.Sorted(maps.Keys(p.Accounts)) {
			accounts = append(accounts, name+":"+p.Accounts[name])
		}
		return []any{p.Name, p.Role, cmp.Or(strings.Join(accounts, " "), "none yet")}
	})
}

func (s *session) removePerson(name, onChannel string) error {
	if _, err := s.currentPeople(); err != nil {
		return err
	}
	person, err := people.Named(s.DB, name)
	if err != nil {
		return err
	}
	if onChannel != "" && person.Accounts[onChannel] == "" {
		return fmt.Errorf("%s has no account on %q; `countersign people list` shows the accounts", name, onChannel)
	}
	var namedBy []string
	// Even if the file cannot be changed, the paired accounts must go.
	unedited := s.editConfig(func(d *config.Draft) (err error) {
		namedBy, err = setup.Dismiss(d, name, onChannel)
		return err
	})
	err = s.act(func(tx *store.Tx, by control.Actor) error {
		if _, err := people.Unpair(tx, by.Stamp, name, onChannel); err != nil {
			return err
		}
		return s.Book.Reissue(tx)
	})
	if err != nil {
		return err
	}
	if unedited != nil {
		return fmt.Errorf("what %s had paired is removed, but what countersign.toml gives them is still in force: %w", name, unedited)
	}
	approvers, err := people.Approvers(s.DB)
	if err != nil {
		return err
	}
	if person.Role == people.Approver && !slices.ContainsFunc(approvers, func(p people.Person) bool { return len(p.Accounts) > 0 }) {
		slog.Warn("no approver has an account now, so cards reach nobody; add one with `countersign pair NAME --role approver`")
	}
	switch {
	case onChannel != "":
		return s.printf("Removed the account of %s on %s. Its open cards are void.", name, onChannel)
	case len(namedBy) > 0:
		return s.printf("Removed the accounts of %s, and their open cards are void. They stay listed as a member, as removing them would break:\n  %s\n"+
			"Take them out there, and run this again.", name, strings.Join(namedBy, "\n  "))
	}
	return s.printf("Removed %s. Their open cards are void.", name)
}
