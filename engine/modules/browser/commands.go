package browser

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/commands"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/engine/modules/browser/internal/chromium"
	"countersign/store"
)

// CLI implements [cmdline.Commander].
func (Module) CLI(open cmdline.Open) *cobra.Command {
	return cmdline.Group("browser", "Sign agents in to sites, and see and end their logins",
		cmdline.WithAs(&cobra.Command{
			Use: "login AGENT [SITE...]", Short: "Print a link to the live view, in which you sign the agent in", Args: cmdline.AtLeast("AGENT"), RunE: open(printLoginLink),
		}),
		open.List("List the logins", "", func(s *cmdline.Session, _ bool, _ int) error {
			all, err := logins(s.DB, "")
			if err != nil {
				return err
			}
			return cmdline.PrintRows(s.Printer, all, "There is no login. Make one with `countersign browser login AGENT`.", "ID AGENT STATE BY SINCE SITES",
				func(l Login) []any { return []any{l.ID, l.Agent, l.State(), l.By(), l.CreatedAt, l.Where()} })
		}),
		open.Change("logout ID", "End a login", func(s *cmdline.Session, tx *store.Tx, by control.Actor) (string, error) {
			return logOut(tx, by, s.Args[0])
		}))
}

func printLoginLink(s *cmdline.Session) error {
	a, err := s.Agents().Named(s.Args[0])
	if err != nil {
		return err
	}
	starts, _, err := parseSites(s.Ctx, a, s.Args[1:])
	if err != nil {
		return err
	}
	if _, err := chromium.Find(configOf(s.Settings()).Program); err != nil {
		return err
	}
	if !s.Running {
		return errors.New("the service shows the browser, and it is not running; start it, and run this again")
	}
	page := tabPath(a.ID)
	if starts != nil {
		page += "?sites=" + url.QueryEscape(strings.Join(starts, " "))
	}
	link, err := s.AdminLink(page)
	if err != nil {
		return err
	}
	return s.Printf("Open this link, which works once. Press “Open the browser”, sign in there, and press “Save the login”.\n%s", link)
}

// ChatCommands implements [commands.Chatter].
func (Module) ChatCommands() []commands.Command {
	offered := func(r *commands.Request) bool {
		return r.By.IsApprover() && slices.ContainsFunc(r.Agents().Agents, browses)
	}
	return []commands.Command{
		{After: "status", Name: "logins", Help: "list the sites that agents are signed in to", OwnWords: true, For: offered, Run: listInChat},
		{After: "status", Name: "logout", Args: "ID", Help: "end such a login", NeedsArgs: true, OwnWords: true, For: offered,
			Run: func(r *commands.Request) (channel.Text, error) {
				done, err := logOut(r.Tx, r.By, r.Args)
				return commands.Say(done), err
			}},
	}
}

func listInChat(r *commands.Request) (channel.Text, error) {
	if err := r.By.MustBeApprover("list the logins"); err != nil {
		return nil, err
	}
	all, err := logins(r.Tx, "")
	if err != nil || len(all) == 0 {
		return commands.Say("No agent is signed in to a site. Sign one in on its Browser tab of the admin page."), err
	}
	var lines []channel.Block
	for _, l := range all {
		state := ""
		if !l.ExpiredAt.IsZero() {
			state = " · ⚠️ expired"
		}
		lines = append(lines, relay.Line(relay.Strong(l.Agent), " at ", relay.Mono(l.Where()), ", by ", l.By(), state, " · ", relay.Command("logout "+l.ID)))
	}
	return channel.Text{relay.Lines(lines...)}, nil
}
