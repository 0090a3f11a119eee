package memory

import (
	"strings"

	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
)

// CLI implements [cmdline.Commander].
func (Module) CLI(open cmdline.Open) *cobra.Command {
	var agent, search string
	list := open.List("List the newest entries, or the best matches", "", func(s *cmdline.Session, _ bool, limit int) error {
		entries, err := Search(s.DB, View{Agent: strings.ToLower(agent), Operator: true}, search, limit)
		// An agent that has been removed may still have entries, so the name is checked only if there are none.
		if err == nil && len(entries) == 0 {
			err = s.CheckAgents(strings.ToLower(agent))
		}
		if err != nil {
			return err
		}
		return cmdline.PrintRows(s.Printer, entries, "There are no such entries.", "AGENT KEY SAVED FOREIGN TEXT", func(e Entry) []any {
			return []any{e.Agent, e.Name(), e.UpdatedAt, e.Source, e.Text}
		})
	})
	list.Flags().StringVar(&agent, "agent", "", "only those of this `AGENT`")
	list.Flags().StringVar(&search, "search", "", "only those that have any of these `WORDS`")
	show := cmdline.WithJSON(&cobra.Command{Use: "show AGENT KEY", Short: "Show an entry", Args: cmdline.Exactly("AGENT", "KEY"), RunE: open(func(s *cmdline.Session) error {
		e, err := Get(s.DB, strings.ToLower(s.Args[0]), s.Args[1])
		if err != nil {
			return err
		}
		return s.PrintReport(e, cmdline.Facts("Key", e.Name(), "Saved", s.Time(e.UpdatedAt)+" by "+e.UpdatedBy, "Foreign text", e.Source), e.Text)
	})})
	set := open.Change("set AGENT KEY TEXT", "Add or correct an entry", func(s *cmdline.Session, tx *store.Tx, by control.Actor) (string, error) {
		return "Saved.", Set(s.Host, tx, by, s.Args[0], s.Args[1], s.Args[2])
	})
	forget := open.Change("forget AGENT KEY", "Delete an entry", func(s *cmdline.Session, tx *store.Tx, by control.Actor) (string, error) {
		return "Forgotten.", forgetByPerson(tx, by, s.Args[0], s.Args[1])
	})
	return cmdline.Group("memory", "Read and correct what agents remember", list, show, set, forget)
}
