package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"countersign/approvals"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
)

func (p *program) approvalsCommand() *cobra.Command {
	var always bool
	var reason string
	approve := cmdline.WithAs(&cobra.Command{Use: "approve ID", Short: "Approve a proposal", Args: cmdline.Exactly("ID"), RunE: p.inHome(func(s *session) error {
		if always {
			return s.decide(approvals.Always, "")
		}
		return s.decide(approvals.Yes, "")
	})})
	approve.Flags().BoolVar(&always, "always", false, "also allow such calls from now on")
	reject := cmdline.WithAs(&cobra.Command{Use: "reject ID [REASON]", Short: "Reject a proposal", Args: cmdline.AtLeast("ID"), RunE: p.inHome(func(s *session) error {
		return s.decide(approvals.No, strings.TrimSpace(strings.Join(s.Args[1:], " ")+" "+reason))
	})})
	reject.Flags().StringVar(&reason, "reason", "", "what to tell the agent")
	dismiss := cmdline.WithAs(&cobra.Command{
		Use: "dismiss ID [WHAT HAPPENED]", Short: "Record that a failed or unknown action was checked, which ends its warning", Args: cmdline.AtLeast("ID"),
		RunE: p.inHome(func(s *session) error {
			return s.ActAndSay(func(tx *store.Tx, by control.Actor) (string, error) {
				return s.Control.Dismiss(tx, by, s.Args[0], strings.Join(s.Args[1:], " "))
			})
		}),
	})
	return cmdline.Group("approvals", "List and decide proposals",
		p.open().List("List pending proposals", "list the newest of any state", (*session).listProposals),
		cmdline.WithJSON(&cobra.Command{Use: "show ID", Short: "Show a proposal in full", Args: cmdline.Exactly("ID"), RunE: p.inHome((*session).showProposal)}),
		approve, reject, dismiss)
}

func (s *session) decide(verdict approvals.Verdict, reason string) error {
	var p approvals.Proposal
	s.FreeText = strings.TrimSpace(reason) != ""
	err := s.Act(func(tx *store.Tx, by control.Actor) (err error) {
		p, err = s.Control.Decide(tx, by, s.Args[0], verdict, reason)
		return err
	})
	switch {
	case err != nil:
		return err
	case p.State == approvals.Pending:
		return s.Printf("%s has your approval and waits for a second person.", p.ID)
	}
	return s.Printf("%s is %s.", p.ID, p.History())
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
	return cmdline.PrintRows(s.Printer, reports, "Nothing waits for approval.", "ID STATE AGENT TOOL EXPIRES ACTION", func(p control.ProposalReport) []any {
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
	proposal, err := approvals.Get(s.DB, s.Args[0])
	if err != nil {
		return err
	}
	reports, err := control.ReportOn(s.DB, proposal)
	if err != nil {
		return err
	}
	p := reports[0]
	lines := cmdline.Facts("Proposal", p.ID, "State", string(p.State)+" ("+p.History()+")", "Agent", p.Caller(), "Tool", p.Tool, "Action", p.Summary,
		"Task", p.Task, "For", p.Trigger, "Requester", p.Requester, "Why", p.Why, "Opinion", p.Opinion,
		"Staged", s.Time(p.CreatedAt), "Expires", s.Time(p.ExpiresAt), "Digest", p.Digest)
	for _, card := range p.Cards {
		lines = append(lines, cmdline.Facts("Card", card.Person+" on "+card.Channel+": "+card.Delivery+". "+card.Trouble)...)
	}
	// The selector that makes a note's sign an emoji would be printed escaped.
	return s.PrintReport(p, lines, strings.ReplaceAll(p.Details().String(), approvals.Warning, "⚠ "))
}

func (p *program) grantsCommand() *cobra.Command {
	return cmdline.Group("grants", "List and revoke what is always allowed",
		cmdline.WithJSON(&cobra.Command{Use: "list", Short: "List the grants", Args: cmdline.Exactly(), RunE: p.inHome(func(s *session) error {
			grants, err := approvals.Grants(s.DB)
			if err != nil {
				return err
			}
			return cmdline.PrintRows(s.Printer, grants, "There are no grants.", "ID BY SINCE ALLOWS", func(g approvals.Grant) []any {
				return []any{g.ID, g.GrantedBy, g.CreatedAt, g.Covers()}
			})
		})}),
		p.open().Change("revoke ID", "End a grant", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
			g, err := s.Control.Revoke(tx, by, s.Args[0])
			return "Revoked " + g.ID + ": " + g.Covers() + " needs approval again.", err
		}))
}
