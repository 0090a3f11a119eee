package runbook

import (
	"cmp"
	"strconv"

	"github.com/spf13/cobra"

	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/engine/commands"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/engine/module/page"
	"countersign/store"
	"countersign/store/refusal"
)

const (
	// tailInChat is in bytes, and about one screen of a phone.
	tailInChat = 1500
	nothingYet = "It has not printed a whole line yet."
)

func tailCommand(r *commands.Request) (channel.Text, error) {
	if r.Args == "" {
		return runningInChat(r)
	}
	c, err := findRunning(r.Tx, r.Args)
	if err != nil {
		return nil, err
	}
	if err := r.By.MustSeeWork(r.Tx, c.ID, r.Place.Direct); err != nil {
		return nil, err
	}
	printed := relay.Line(nothingYet)
	if c.Latest != "" {
		printed = channel.Code("", markup.Visible(lastLines(r.Tx.Scrub(c.Latest), tailInChat)))
	}
	return channel.Text{
		relay.Lines(relay.Line(relay.Strong(c.ID), " is ", c.Standing(), ":"), relay.Line(relay.Excerpt(c.Command, 300))),
		printed, relay.Line(relay.Command("kill "+c.ID), " ends it."),
	}, nil
}

func killCommand(r *commands.Request) (channel.Text, error) {
	if r.Args == "" {
		return runningInChat(r)
	}
	c, err := kill(r.Tx, r.By, r.Args)
	return commands.Say(killing(c)), err
}

func runningInChat(r *commands.Request) (channel.Text, error) {
	all, err := allRunning(r.Tx)
	if err != nil || len(all) == 0 {
		return commands.Say("No runbook is running."), err
	}
	var rows []channel.Block
	for _, c := range all {
		command := relay.Excerpt(c.Command, 100)
		if err := r.By.MustSeeWork(r.Tx, c.ID, r.Place.Direct); refusal.Is(err) {
			command = channel.Span{Text: "(private)"}
		} else if err != nil {
			return nil, err
		}
		rows = append(rows, relay.Line("• ", c.ID, " · ", command, " · ", c.Standing()))
	}
	hint := relay.Line(relay.Command("tail ID"), " shows one's output, and ", relay.Command("kill ID"), " ends it.")
	return append(commands.Listing("Running", rows, "countersign runbooks tail"), hint), nil
}

var errNoService = refusal.Errorf("the service is not running, so no runbook is; its next start reports those that it left")

func tailCLI(open cmdline.Open) *cobra.Command {
	show := func(s *cmdline.Session) error {
		if len(s.Args) == 0 {
			return printRunning(s)
		}
		if !s.Running {
			return errNoService
		}
		c, err := findRunning(s.DB, s.Args[0])
		if err != nil {
			return err
		}
		return s.PrintReport(c, cmdline.Facts("ID", c.ID, "Command", c.Command, "State", c.Standing()), cmp.Or(c.Latest, nothingYet))
	}
	return cmdline.WithJSON(&cobra.Command{
		Use: "tail [ID]", Short: "Show the latest output of a running runbook, or list them", Args: cmdline.AtMostOne("ID"), RunE: open(show),
	})
}

func killCLI(open cmdline.Open) *cobra.Command {
	end := func(s *cmdline.Session) error {
		if len(s.Args) == 0 {
			return printRunning(s)
		}
		if !s.Running {
			return errNoService
		}
		return s.ActAndSay(func(tx *store.Tx, by control.Actor) (string, error) {
			c, err := kill(tx, by, s.Args[0])
			return killing(c), err
		})
	}
	return cmdline.WithAs(&cobra.Command{Use: "kill [ID]", Short: "End a running runbook, or list them", Args: cmdline.AtMostOne("ID"), RunE: open(end)})
}

func printRunning(s *cmdline.Session) (err error) {
	var all []running
	if s.Running {
		all, err = allRunning(s.DB)
	}
	if err != nil {
		return err
	}
	return cmdline.PrintRows(s.Printer, all, "No runbook is running.", "ID STATE COMMAND", func(c running) []any { return []any{c.ID, c.Standing(), c.Command} })
}

// runningPanel shows as much of each output as fits in the side column.
func runningPanel(v *page.Visit) (any, error) {
	all, err := allRunning(v.DB)
	for i := range all {
		all[i].Latest = lastLines(all[i].Latest, tailInChat)
	}
	return all, err
}

func killForm(v *page.Visit, form *page.Form) (done string, err error) {
	err = form.Write(func(tx *store.Tx) error {
		c, err := kill(tx, v.By, form.Field("id"))
		if err == nil && strconv.FormatInt(c.number, 10) != form.Field("seen") {
			return refusal.Errorf("nothing changed: that command has ended, and %s now runs another", c.ID)
		}
		done = killing(c)
		return err
	})
	return done, err
}

// Seen tells the command from a later one of the same run.
func (c running) Seen() int64 { return c.number }
