package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
	_ "time/tzdata" // for machines without zone files, whichever main is built

	"github.com/spf13/cobra"

	"countersign/approvals"
	"countersign/cmd/internal/app"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/text"
)

func (p *program) approvalsCommand() *cobra.Command {
	var always bool
	var reason, term string
	var approve *cobra.Command
	approve = cmdline.WithAs(&cobra.Command{Use: "approve ID", Short: "Approve a proposal", Args: cmdline.Exactly("ID"), RunE: p.inHome(func(s *session) error {
		if limited := approve.Flags().Changed("for"); limited && strings.TrimSpace(term) == "" {
			return errors.New("nothing was approved: --for is empty; write task, or a duration such as 1h")
		} else if limited || always {
			return s.decide(approvals.Always, term)
		}
		return s.decide(approvals.Yes, "")
	})})
	approve.Flags().BoolVar(&always, "always", false, "also allow such calls from now on")
	approve.Flags().StringVar(&term, "for", "", "also allow such calls for a `DURATION` such as 1h, or with \"task\" until its task ends")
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
	s.FreeText = verdict == approvals.No && strings.TrimSpace(reason) != ""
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
		"Task", p.Task, "For", cmp.Or(p.About, p.Trigger), "Requester", p.Requester, "Unchecked reason", p.AgentReason, "Why", p.Why, "Opinion", p.Opinion,
		"Staged", s.Time(p.CreatedAt), "Expires", s.Time(p.ExpiresAt), "Digest", p.Digest)
	lines = append(lines, cmdline.Facts("Who decides", p.Restriction())...)
	if p.State == approvals.Running {
		lines = append(lines, cmdline.Facts("Steps", p.Steps.Progress())...)
	}
	if p.HasPicture {
		lines = append(lines, cmdline.Facts("Picture", "On the admin page, at /proposals/"+p.ID+". `countersign admin url` prints a sign-in link.")...)
	}
	for _, card := range p.Cards {
		lines = append(lines, cmdline.Facts("Card", card.Person+" on "+card.Channel+": "+card.Delivery+". "+card.Trouble)...)
	}
	// The warning sign ends in a variation selector, which would be printed escaped.
	return s.PrintReport(p, lines, strings.ReplaceAll(append(p.Provenance(p.Facts.Owner), p.Details()...).String(), approvals.Warning, "⚠ "))
}

func (p *program) grantsCommand() *cobra.Command {
	return cmdline.Group("grants", "List and revoke what is allowed without a card",
		cmdline.WithJSON(&cobra.Command{Use: "list", Short: "List the grants", Args: cmdline.Exactly(), RunE: p.inHome(func(s *session) error {
			grants, err := approvals.Grants(s.DB)
			if err != nil {
				return err
			}
			return cmdline.PrintRows(s.Printer, grants, "There are no grants.", "ID BY SINCE HOLDS ALLOWS", func(g approvals.Grant) []any {
				return []any{g.ID, g.GrantedBy, g.CreatedAt, g.Until(s.Zone), g.Covers()}
			})
		})}),
		p.open().Change("revoke ID", "End a grant", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
			g, err := s.Control.Revoke(tx, by, s.Args[0])
			if err != nil {
				return "", err
			}
			now, err := g.AfterRevoking(tx)
			return "Revoked " + g.ID + ": " + g.Covers() + now, err
		}))
}

const (
	askName = "ask"
	// askFailed is the exit code of every error of ask, as 1 and 2 are answers.
	askFailed = 3
)

// An exitCode ends the program with that code, and without a message.
type exitCode int

func (c exitCode) Error() string { return "exit code " + strconv.Itoa(int(c)) }

func (p *program) askCommand() *cobra.Command {
	var timeout string
	cmd := cmdline.WithJSON(&cobra.Command{
		Use: askName + " TEXT", Short: "Put a card to the approvers, and wait for the answer", Args: cmdline.AtLeast("TEXT"),
		Long: "Put a card to the approvers, and wait for the answer, also through a restart of the service.\n\n" +
			"Exit codes: 0 approved, 1 rejected, 2 expired, 3 on an error or after --help.",
		RunE: p.inHome(func(s *session) error {
			var limit time.Duration
			if err := cmdline.ReadFlag("timeout", timeout, &limit, text.ParseDuration); err != nil {
				return err
			}
			signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
			if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
				signals = append(signals, syscall.SIGHUP)
			}
			ctx, stop := signal.NotifyContext(s.Ctx, signals...)
			defer stop()
			question, done, err := s.putQuestion(limit)
			if err != nil {
				return err
			}
			slog.Info("waiting for an answer", "proposal", question.ID, "expires", s.Time(question.ExpiresAt))
			answer, err := s.awaitAnswer(ctx, question.ID)
			if err != nil {
				return err
			}
			done()
			return s.printAnswer(answer)
		}),
	})
	cmd.Flags().StringVar(&timeout, "timeout", "", "how long to wait, such as `30m` (default: approvals.expire_after)")
	return cmd
}

func (s *session) awaitAnswer(ctx context.Context, id string) (control.Answer, error) {
	for {
		answer, err := control.AnswerTo(s.DB, id)
		switch {
		case err != nil:
		case answer.State != approvals.Pending:
			return answer, nil
		case !store.Sleep(ctx, cmdline.Poll):
			err = s.DB.Write(s.Ctx, func(tx *store.Tx) error { return s.Control.Unask(tx, app.Operator, id) })
		case !answer.ExpiresAt.After(time.Now()):
			// The service may be down, so the question is expired from here. That may leave it open if nobody has seen its card.
			err = s.DB.WriteRetry(ctx, s.Control.ExpireDue)
		}
		if err != nil {
			return answer, err
		}
	}
}

func (s *session) printAnswer(answer control.Answer) (err error) {
	if s.JSON {
		err = s.PrintJSON(answer)
	} else {
		err = s.Printf("%s", text.Sentence(answer.Summary))
	}
	if err != nil {
		return err
	}
	switch answer.State {
	case approvals.Approved:
		return nil
	case approvals.Rejected:
		return exitCode(1)
	case approvals.Expired:
		return exitCode(2)
	}
	return exitCode(askFailed)
}

// putQuestion stores the arguments as a question. Until done is called, the service withdraws it
// if this process ends.
func (s *session) putQuestion(timeout time.Duration) (question approvals.Proposal, done func(), err error) {
	s.FreeText = true
	err = s.Act(func(tx *store.Tx, by control.Actor) (err error) {
		if question, err = s.Control.Ask(tx, by.Audit, app.FromScript, strings.Join(s.Args, " "), timeout); err != nil {
			return err
		}
		done, err = app.AwaitAnswer(s.home, question.ID)
		return err
	})
	return question, done, err
}
