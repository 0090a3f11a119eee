package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // for machines without zone files, whichever main is built

	"github.com/spf13/cobra"

	"countersign/channel/people"
	"countersign/cmd/internal/app"
	"countersign/cmd/internal/config"
	"countersign/cmd/internal/setup"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/text"
)

func (p *program) peopleCommand() *cobra.Command {
	var onChannel string
	remove := &cobra.Command{Use: "rm PERSON", Short: "Remove a person or one of their accounts, and end what rests on their word", Args: cmdline.Exactly("PERSON")}
	remove.Flags().StringVar(&onChannel, "channel", "", "remove only the account on the channel `NAME`")
	remove.RunE = p.inHome(func(s *session) error {
		return s.removePerson(personName(s.Args[0]), strings.ToLower(onChannel))
	})
	return cmdline.Group("people", "List and remove people and their accounts", p.open().List("List people and their accounts", "", listPeople), remove)
}

// currentPeople returns everyone, with their paired accounts and what the file says now.
func (s *session) currentPeople() ([]people.Person, error) {
	if err := s.DB.Write(s.Ctx, s.syncPeople); err != nil {
		return nil, err
	}
	return people.All(s.DB)
}

func listPeople(s *session, _ bool, _ int) error {
	all, err := s.currentPeople()
	if err != nil {
		return err
	}
	return cmdline.PrintRows(s.Printer, all, "Nobody is listed; `countersign pair NAME` adds someone.", "NAME ROLE ACCOUNTS GROUPS", func(p people.Person) []any {
		var accounts []string
		for _, name := range slices.Sorted(maps.Keys(p.Accounts)) {
			accounts = append(accounts, name+":"+p.Accounts[name])
		}
		return []any{p.Name, p.Role, cmp.Or(strings.Join(accounts, " "), "none yet"), cmp.Or(strings.Join(p.Groups, " "), "-")}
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
	editErr := s.editConfig(func(editor *config.Editor) (err error) {
		namedBy, err = setup.Dismiss(editor, name, onChannel)
		return err
	})
	edited := editErr == nil
	var ended, out []string
	if onChannel == "" && edited {
		out = []string{name}
	}
	err = s.DB.Write(s.Ctx, func(tx *store.Tx) (err error) {
		ended, err = s.Control.ChangePeople(tx, func() error {
			if _, err := people.Unpair(tx, app.Operator, name, onChannel); err != nil {
				return err
			}
			if !edited {
				return nil
			}
			return people.Sync(tx, s.app.Config().People)
		}, out...)
		return err
	})
	if err != nil {
		return err
	}
	if !edited {
		return fmt.Errorf("what %s had paired is removed, but what countersign.toml gives them is still in force: %w", name, editErr)
	}
	approvers, err := people.Approvers(s.DB)
	if err != nil {
		return err
	}
	if person.Role == people.Approver && !slices.ContainsFunc(approvers, func(p people.Person) bool { return len(p.Accounts) > 0 }) {
		slog.Warn("no approver has an account now, so cards reach nobody; add one with `countersign pair NAME --role approver`")
	}
	done := fmt.Sprintf("Removed %s. Their open cards are void.", name)
	switch {
	case onChannel != "":
		done = fmt.Sprintf("Removed the account of %s on %s. Its open cards are void.", name, onChannel)
	case len(namedBy) > 0:
		done = fmt.Sprintf("Removed the accounts of %s, and their open cards are void. They stay listed as a member, as removing them would break:\n  %s\n"+
			"Take them out there, and run this again.", name, strings.Join(namedBy, "\n  "))
	}
	if now, _ := setup.Find(s.app.Config().People, name); len(now.Groups) < len(person.Groups) {
		left := slices.DeleteFunc(person.Groups, func(group string) bool { return slices.Contains(now.Groups, group) })
		ended = slices.Insert(ended, 0, "Groups that they have left: "+strings.Join(left, ", ")+".")
	}
	return s.Printf("%s", strings.Join(slices.Insert(ended, 0, done), "\n"))
}

func (p *program) pairCommand() *cobra.Command {
	var typed string
	cmd := cmdline.WithJSON(&cobra.Command{Use: "pair PERSON", Short: "Print the codes that link a person's chat accounts", Args: cmdline.Exactly("PERSON")})
	cmd.Flags().StringVar(&typed, "role", "", "approver or member (default for someone new: approver if there is none yet)")
	cmd.RunE = p.inHome(func(s *session) error {
		var role people.Role
		if cmd.Flags().Changed("role") {
			if err := role.UnmarshalText([]byte(typed)); err != nil {
				return err
			}
		}
		return s.pair(personName(s.Args[0]), role)
	})
	return cmd
}

func personName(typed string) string { return strings.ToLower(strings.TrimPrefix(typed, "@")) }

func (s *session) pair(name string, role people.Role) error {
	var done string
	err := s.editConfig(func(editor *config.Editor) (err error) {
		if done, err = setup.Admit(editor, name, role); err != nil {
			return err
		}
		c, err := editor.Config()
		if err != nil {
			return err
		}
		person, listed := setup.Find(s.app.Config().People, name)
		if roleChanged := listed && done != ""; roleChanged || len(setup.Pairable(c, name)) > 0 {
			return nil
		}
		wayOut := "`countersign init` adds a messenger"
		if len(person.Accounts) > 0 {
			wayOut += ", and `countersign people rm " + name + " --channel NAME` removes an account that countersign.toml gives them"
		}
		return fmt.Errorf("there is no channel on which %s could pair; %s", name, wayOut)
	})
	if err != nil {
		return err
	}
	if done != "" && s.JSON {
		slog.Info(done)
	} else if done != "" {
		if err := s.Printf("%s", done); err != nil {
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

// invite makes and prints the person's pairing codes. With withLinks, it also asks each messenger for a link.
func (s *session) invite(name string, withLinks bool) error {
	c := s.app.Config()
	c.Vault = func(name string) (string, error) { return s.Vault.Get(s.Ctx, name) }
	person, _ := setup.Find(c.People, name)
	channels := setup.Pairable(c, name)
	result := invitation{Person: name, Role: person.Role, Running: s.Running, Codes: []pairingCode{}}
	var codes []string
	err := s.DB.Write(s.Ctx, func(tx *store.Tx) (err error) {
		if err := s.syncPeople(tx); err != nil {
			return err
		}
		result.ExpiresAt = tx.Now.Add(people.CodeLifetime)
		codes, err = people.Invite(tx, app.Operator, name, len(channels))
		return err
	})
	if err != nil {
		return err
	}
	for i, ch := range channels {
		code := pairingCode{Channel: ch.Name, Code: codes[i]}
		if withLinks {
			if code.Link, err = setup.Link(s.Ctx, c, ch, code.Code, s.DB.Secrets); err != nil {
				code.Problem = s.DB.Secrets.Scrub(err.Error())
			}
		}
		result.Codes = append(result.Codes, code)
	}
	return s.printInvitation(result)
}

func (s *session) printInvitation(in invitation) error {
	if s.JSON {
		return s.PrintJSON(in)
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
		text.Duration(people.CodeLifetime), text.Time(in.ExpiresAt, s.Zone)))
	if !in.Running {
		lines = append(lines, "The service is not running: start it with `countersign run` before sending a code.")
	}
	return s.Printf("%s", strings.Join(lines, "\n"))
}
