package cli

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"countersign/approvals"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/text"
)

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
			err = s.DB.Write(s.Ctx, func(tx *store.Tx) error { return s.Control.Unask(tx, operator, id) })
		case !answer.ExpiresAt.After(time.Now()):
			// The service may be down. A card that nobody has seen can outlast its time.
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
	if err != nil || answer.State == approvals.Approved {
		return err
	}
	return cmp.Or(map[approvals.State]exitCode{approvals.Rejected: 1, approvals.Expired: 2}[answer.State], askFailed)
}
