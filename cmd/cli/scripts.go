package cli

import (
	"math"
	"strings"

	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/engine/script"
	"countersign/store"
)

func (p *program) scriptsCommand() *cobra.Command {
	var agent string
	list := p.listCommand("List the approved scripts", "", func(s *session, _ bool, limit int) error {
		return s.listScripts(strings.ToLower(agent), limit)
	})
	list.Flags().StringVar(&agent, "agent", "", "only those of this `AGENT`")
	show := withJSON(&cobra.Command{Use: "show AGENT NAME", Short: "Show the approved version", Args: exactly("AGENT", "NAME"), RunE: p.inHome(func(s *session) error {
		found, err := script.Get(s.DB, strings.ToLower(s.args[0]), s.args[1])
		if err != nil {
			return err
		}
		return s.printReport(found, facts("Name", found.Name, "SHA-256", found.Hash, "Network", networkOf(found),
			"Approved", s.time(found.ApprovedAt)+" as "+approvalOf(found), "Foreign text", found.Source), strings.TrimSuffix(found.Content, "\n"))
	})})
	remove := p.changeCommand("rm AGENT NAME", "Take back a script's approval", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
		return "Removed. It needs a new approval before it runs again.", s.Control.RemoveScript(tx, by, s.args[0], s.args[1])
	})
	return group("scripts", "Read and remove the scripts that agents may run", list, show, remove)
}

func networkOf(s script.Script) string {
	if s.Network {
		return "yes"
	}
	return "no"
}

func (s *session) listScripts(agent string, limit int) error {
	scripts, err := script.Newest(s.DB, agent, math.MaxInt64, limit)
	// An agent that has been removed may still have scripts.
	if err == nil && len(scripts) == 0 {
		err = s.checkAgents(agent)
	}
	if err != nil {
		return err
	}
	return printRows(s.printer, scripts, "There are no approved scripts.", "AGENT NAME VERSION NETWORK PROPOSAL APPROVED", func(each script.Script) []any {
		return []any{each.Agent, each.Name, each.Version(), networkOf(each), approvalOf(each), each.ApprovedAt}
	})
}

func approvalOf(s script.Script) string {
	if s.Void {
		return s.Proposal + " (void: its approver was removed)"
	}
	return s.Proposal
}
