package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"countersign/channel/people"
	"countersign/cmd/internal/config"
	"countersign/cmd/internal/setup"
	"countersign/engine/module/cmdline"
	"countersign/store"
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
	return cmdline.PrintRows(s.Printer, all, "Nobody is listed; `countersign pair NAME` adds someone.", "NAME ROLE ACCOUNTS", func(p people.Person) []any {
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
	unedited := s.editConfig(func(d *config.Editor) (err error) {
		namedBy, err = setup.Dismiss(d, name, onChannel)
		return err
	})
	var ended, out []string
	if onChannel == "" && unedited == nil {
		out = []string{name}
	}
	err = s.DB.Write(s.Ctx, func(tx *store.Tx) (err error) {
		ended, err = s.Control.ChangePeople(tx, func() error {
			if _, err := people.Unpair(tx, operator, name, onChannel); err != nil || unedited != nil {
				return err
			}
			return people.Sync(tx, s.app.Config().People)
		}, out...)
		return err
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
	done := fmt.Sprintf("Removed %s. Their open cards are void.", name)
	switch {
	case onChannel != "":
		done = fmt.Sprintf("Removed the account of %s on %s. Its open cards are void.", name, onChannel)
	case len(namedBy) > 0:
		done = fmt.Sprintf("Removed the accounts of %s, and their open cards are void. They stay listed as a member, as removing them would break:\n  %s\n"+
			"Take them out there, and run this again.", name, strings.Join(namedBy, "\n  "))
	}
	return s.Printf("%s", strings.Join(slices.Insert(ended, 0, done), "\n"))
}
