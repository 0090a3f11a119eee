package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/engine/memory"
	"countersign/store"
)

func (p *program) memoryCommand() *cobra.Command {
	var agent, search string
	list := p.listCommand("List the newest entries, or the best matches", "", func(s *session, _ bool, limit int) error {
		return s.listMemory(strings.ToLower(agent), search, limit)
	})
	list.Flags().StringVar(&agent, "agent", "", "only those of this `AGENT`")
	list.Flags().StringVar(&search, "search", "", "only those that have any of these `WORDS`")
	show := withJSON(&cobra.Command{Use: "show AGENT KEY", Short: "Show an entry", Args: exactly("AGENT", "KEY"), RunE: p.inHome(func(s *session) error {
		e, err := memory.Get(s.DB, strings.ToLower(s.args[0]), s.args[1])
		if err != nil {
			return err
		}
		return s.printReport(e, facts("Key", e.Name(), "Saved", s.time(e.UpdatedAt)+" by "+e.UpdatedBy, "Foreign text", e.Source), e.Text)
	})})
	set := p.changeCommand("set AGENT KEY TEXT", "Add or correct an entry", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
		return "Saved.", s.Control.SetMemory(tx, by, s.args[0], s.args[1], s.args[2])
	})
	forget := p.changeCommand("forget AGENT KEY", "Delete an entry", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
		return "Forgotten.", s.Control.ForgetMemory(tx, by, s.args[0], s.args[1])
	})
	return group("memory", "Read and correct what agents remember", list, show, set, forget)
}

func (s *session) listMemory(agent, search string, limit int) error {
	entries, err := memory.Search(s.DB, memory.View{Agent: agent, Operator: true}, search, limit)
	// An agent that has been removed may still have entries.
	if err == nil && len(entries) == 0 {
		err = s.checkAgents(agent)
	}
	if err != nil {
		return err
	}
	return printRows(s.printer, entries, "There are no such entries.", "AGENT KEY SAVED FOREIGN TEXT", func(e memory.Entry) []any {
		return []any{e.Agent, e.Name(), e.UpdatedAt, e.Source, e.Text}
	})
}
