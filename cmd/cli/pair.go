package cli

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"countersign/channel/people"
	"countersign/cmd/internal/config"
	"countersign/cmd/internal/setup"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/text"
)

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
	err := s.editConfig(func(d *config.Editor) (err error) {
		if done, err = setup.Admit(d, name, role); err != nil {
			return err
		}
		c, err := d.Config()
		person, listed := setup.Find(s.app.Config().People, name)
		if roleChanged := listed && done != ""; err != nil || roleChanged || len(setup.Pairable(c, name)) > 0 {
			return err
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

// invite makes and prints the person's codes. Links take a request to the messenger.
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
		codes, err = people.Invite(tx, operator, name, len(channels))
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
