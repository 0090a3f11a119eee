package shell

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
)

// CLI implements [cmdline.Commander].
func (Module) CLI(open cmdline.Open) *cobra.Command {
	var agent string
	list := open.List("List the approved scripts", "", func(s *cmdline.Session, _ bool, limit int) error {
		scripts, err := newestScripts(s.DB, strings.ToLower(agent), 0, limit)
		// An agent that has been removed may still have scripts, so the name is checked only if there are none.
		if err == nil && len(scripts) == 0 {
			err = s.CheckAgents(strings.ToLower(agent))
		}
		if err != nil {
			return err
		}
		return cmdline.PrintRows(s.Printer, scripts, "There are no approved scripts.", "AGENT NAME VERSION NETWORK SECRETS PROPOSAL APPROVED", func(each Script) []any {
			return []any{each.Agent, each.Name, each.Version(), networkOf(each), cmp.Or(strings.Join(each.Secrets, ","), "none"), approvalOf(each), each.ApprovedAt}
		})
	})
	list.Flags().StringVar(&agent, "agent", "", "only those of this `AGENT`")
	show := cmdline.WithJSON(&cobra.Command{Use: "show AGENT NAME", Short: "Show the approved version", Args: cmdline.Exactly("AGENT", "NAME"), RunE: open(func(s *cmdline.Session) error {
		found, err := getScript(s.DB, strings.ToLower(s.Args[0]), s.Args[1])
		if err != nil {
			return err
		}
		return s.PrintReport(found, cmdline.Facts("Name", found.Name, "SHA-256", found.Hash, "Network", networkOf(found), "Secrets", strings.Join(found.Secrets, ", "),
			"Approved", s.Time(found.ApprovedAt)+" as "+approvalOf(found), "Foreign text", found.Source), strings.TrimSuffix(found.Content, "\n"))
	})})
	remove := open.Change("rm AGENT NAME", "Take back a script's approval", func(s *cmdline.Session, tx *store.Tx, by control.Actor) (string, error) {
		return "Removed. It needs a new approval before it runs again.", removeScript(tx, by, s.Args[0], s.Args[1])
	})
	return cmdline.Group("scripts", "Read and remove the scripts that agents may run", list, show, remove)
}

func networkOf(s Script) string {
	if s.Network {
		return cmp.Or(s.Hosts, "yes")
	}
	return "no"
}

func approvalOf(s Script) string {
	if s.Void {
		return s.Proposal + " (void: its approver was removed)"
	}
	return s.Proposal
}
