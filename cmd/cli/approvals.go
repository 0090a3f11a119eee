package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"countersign/approvals"
	"countersign/engine/control"
	"countersign/store"
)

func (p *program) approvalsCommand() *cobra.Command {
	var always bool
	var reason string
	approve := withAs(&cobra.Command{Use: "approve ID", Short: "Approve a proposal", Args: exactly("ID"), RunE: p.inHome(func(s *session) error {
		if always {
			return s.decide(approvals.Always, "")
		}
		return s.decide(approvals.Yes, "")
	})})
	approve.Flags().BoolVar(&always, "always", false, "also allow such calls from now on")
	reject := withAs(&cobra.Command{Use: "reject ID [REASON]", Short: "Reject a proposal", Args: atLeast("ID"), RunE: p.inHome(func(s *session) error {
		return s.decide(approvals.No, strings.TrimSpace(strings.Join(s.args[1:], " ")+" "+reason))
	})})
	reject.Flags().StringVar(&reason, "reason", "", "what to tell the agent")
	dismiss := withAs(&cobra.Command{
		Use: "dismiss ID [WHAT HAPPENED]", Short: "Record that a failed or unknown action was checked, which ends its warning", Args: atLeast("ID"),
		RunE: p.inHome(func(s *session) error {
			return s.actAndSay(func(s *session, tx *store.Tx, by control.Actor) (string, error) {
				return s.Control.Dismiss(tx, by, s.args[0], strings.Join(s.args[1:], " "))
			})
		}),
	})
	return group("approvals", "List and decide proposals",
		p.listCommand("List pending proposals", "list the newest of any state", (*session).listProposals),
		withJSON(&cobra.Command{Use: "show ID", Short: "Show a proposal in full", Args: exactly("ID"), RunE: p.inHome((*session).showProposal)}),
		approve, reject, dismiss)
}

func (s *session) decide(verdict approvals.Verdict, reason string) error {
	var p approvals.Proposal
	s.freeText = strings.TrimSpace(reason) != ""
	err := s.act(func(tx *store.Tx, by control.Actor) (err error) {
		p, err = s.Control.Decide(tx, by, s.args[0], verdict, reason)
		return err
	})
	switch {
	case err != nil:
		return err
	case p.State == approvals.Pending:
		return s.printf("%s has your approval and waits for a second person.", p.ID)
	}
	return s.printf("%s is %s.", p.ID, p.History())
}

func (s *session) listProposals(all bool, limit int) error {
	var proposals []approvals.Proposal
	var err error
	if all {
		proposals, err = approvals.Latest(s.DB, limit)
	} else {
		proposals, err = approvals.InState(s.DB, approvals.Pending, limit)
	}
	if err != nil {
		return err
	}
	reports, err := control.ReportOn(s.DB, proposals...)
	if err != nil {
		return err
	}
	return printRows(s.printer, reports, "Nothing waits for approval.", "ID STATE AGENT TOOL EXPIRES ACTION", func(p control.ProposalReport) []any {
		state, expires := string(p.State), any("-")
		if p.State == approvals.Pending {
			expires = p.ExpiresAt
		}
		if len(p.Troubles()) > 0 {
			state += " (card trouble)"
		}
		return []any{p.ID, state, p.Caller(), p.Tool, expires, p.Summary}
	})
}

func (s *session) showProposal() error {
	proposal, err := approvals.Get(s.DB, s.args[0])
	if err != nil {
		return err
	}
	reports, err := control.ReportOn(s.DB, proposal)
	if err != nil {
		return err
	}
	p := reports[0]
	lines := facts("Proposal", p.ID, "State", string(p.State)+" ("+p.History()+")", "Agent", p.Caller(), "Tool", p.Tool, "Action", p.Summary,
		"Task", p.Task, "For", p.Trigger, "Requester", p.Requester, "Why", p.Why, "Opinion", p.Opinion,
		"Staged", s.time(p.CreatedAt), "Expires", s.time(p.ExpiresAt), "Digest", p.Digest)
	for _, card := range p.Cards {
		lines = append(lines, facts("Card", card.Person+" on "+card.Channel+": "+card.Delivery+". "+card.Trouble)...)
	}
	// The selector that makes a note's sign an emoji would be printed escaped.
	return s.printReport(p, lines, strings.ReplaceAll(p.Details().String(), approvals.Warning, "⚠ "))
}

func (p *program) grantsCommand() *cobra.Command {
	return group("grants", "List and revoke what is always allowed",
		withJSON(&cobra.Command{Use: "list", Short: "List the grants", Args: exactly(), RunE: p.inHome(func(s *session) error {
			grants, err := approvals.Grants(s.DB)
			if err != nil {
				return err
			}
			return printRows(s.printer, grants, "There are no grants.", "ID BY SINCE ALLOWS", func(g approvals.Grant) []any {
				return []any{g.ID, g.GrantedBy, g.CreatedAt, g.Covers()}
			})
		})}),
		p.changeCommand("revoke ID", "End a grant", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
			g, err := s.Control.Revoke(tx, by, s.args[0])
			return "Revoked " + g.ID + ": " + g.Covers() + " needs approval again.", err
		}))
}
