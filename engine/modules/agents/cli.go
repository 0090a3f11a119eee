package agents

import (
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/engine/modules/agents/agentadmin"
	"countersign/engine/modules/agents/stats"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
)

// CLI implements [cmdline.Commander].
func (Module) CLI(open cmdline.Open) *cobra.Command {
	activate := open.Change("activate ID", "Put a draft's activation to the approvers", func(s *cmdline.Session, tx *store.Tx, by control.Actor) (string, error) {
		proposal, err := proposeActivation(s.Host, tx, by, relay.Address{}, s.Args[0])
		return fmt.Sprintf("%s waits for approval. Read it with `countersign approvals show %[1]s`, and decide there or in chat.", proposal.ID), err
	})
	restore := open.Change("restore ID VERSION", "Give one of an agent's files an earlier text", func(s *cmdline.Session, tx *store.Tx, by control.Actor) (string, error) {
		number, err := strconv.Atoi(s.Args[1])
		if err != nil {
			return "", errors.New("VERSION must be a number; `countersign agent show ID` lists them")
		}
		file, err := RestoreVersion(s.Host, tx, by, s.Args[0], number)
		return "Restored " + file + ". The text that it had is kept as a version.", err
	})
	return cmdline.Group("agent", "", agentAddCommand(open), agentShowCommand(open), agentTrialCommand(open), activate, restore)
}

func agentAddCommand(open cmdline.Open) *cobra.Command {
	var draft agentadmin.NewAgent
	cmd := cmdline.WithAs(&cobra.Command{Use: "add ID", Short: "Make a draft agent", Args: cmdline.Exactly("ID"), RunE: open(func(s *cmdline.Session) error {
		draft.ID, s.FreeText = s.Args[0], draft.Identity+draft.Description != ""
		return s.ActAndSay(func(tx *store.Tx, by control.Actor) (string, error) {
			id, err := Add(s.Host, tx, by, draft)
			return fmt.Sprintf("%s is a draft in %s/%[1]s. Next: `countersign agent trial %[1]s`, then `countersign agent activate %[1]s`.", id, s.Agents().Dir), err
		})
	})})
	cmd.Flags().StringVar(&draft.Profile, "profile", "assistant", "what to start from: "+strings.Join(agentadmin.Profiles(), ", "))
	cmd.Flags().StringVar(&draft.Identity, "identity", "", "the `TEXT` of its Identity.md (default: the profile's)")
	cmd.Flags().StringVar(&draft.Description, "description", "", "one line of `TEXT` for listings (default: the profile's)")
	return cmd
}

func agentShowCommand(open cmdline.Open) *cobra.Command {
	var days int
	cmd := cmdline.WithJSON(&cobra.Command{Use: "show ID", Short: "Show an agent's record, last trial, advice and files", Args: cmdline.Exactly("ID"), RunE: open(func(s *cmdline.Session) error {
		s.LearnSecrets()
		r, err := ReportOn(s.Host, s.Args[0], days)
		if err != nil {
			return err
		}
		lines := cmdline.Facts("Agent", r.ID, "State", r.State, "Description", r.Description, "Toolsets", strings.Join(r.Tools, ", "))
		lines = append(lines, r.Record.Lines()...)
		for _, v := range r.Versions {
			lines = append(lines, cmdline.Facts(fmt.Sprint("Version ", v.Number), v.File+" until "+s.Time(v.ReplacedAt))...)
		}
		var texts []string
		if r.Trial != nil {
			texts = append(texts, strings.Join(r.Trial.Report, "\n"))
			if r.Trial.Outdated {
				texts[0] += "\nThe agent has changed since that trial."
			}
		}
		for _, advice := range r.Advice {
			texts = append(texts, advice.text())
		}
		for _, name := range agent.FileNames() {
			texts = append(texts, "--- "+name+" ---\n"+strings.TrimSpace(r.Files[name]))
		}
		return s.PrintReport(r, lines, texts...)
	})})
	cmd.Flags().IntVar(&days, "days", stats.DefaultDays, "the period that the record covers")
	return cmd
}

func agentTrialCommand(open cmdline.Open) *cobra.Command {
	var budget string
	cmd := cmdline.WithJSON(cmdline.WithAs(&cobra.Command{
		Use: "trial ID [PROMPT]", Short: "Check an agent, give it a dry run, and print the report", Args: cmdline.AtLeast("ID"),
		RunE: open(func(s *cmdline.Session) error {
			var nano int64
			if err := cmdline.ReadFlag("budget", budget, &nano, taskboard.ParseBudget); err != nil {
				return err
			}
			var t taskboard.Task
			err := s.Act(func(tx *store.Tx, by control.Actor) (err error) {
				t, err = Trial(s.Host, tx, by, relay.Address{}, s.Args[0], strings.Join(s.Args[1:], " "), nano)
				return err
			})
			if err != nil {
				return err
			}
			return awaitTrial(s, t)
		}),
	}))
	cmd.Flags().StringVar(&budget, "budget", "", "what it may spend, in `DOLLARS` (default 0.25)")
	return cmd
}

// awaitTrial waits for the trial's report, unless the service is stopped or the agent is paused. The trial's own time
// limit bounds the wait.
func awaitTrial(s *cmdline.Session, t taskboard.Task) error {
	slog.Info("waiting for the report", "task", t.ID)
	for !t.Status.Ended() {
		running, err := s.IsRunning()
		paused, pausedErr := control.IsPaused(s.DB, t.Assignee)
		if err := errors.Join(err, pausedErr); err != nil {
			return err
		}
		if !running || paused {
			return s.PrintReport(t, nil, "The trial waits until the service runs and the agent is not paused or quarantined. Then `countersign task show "+t.ID+"` has the report.")
		}
		store.Sleep(s.Ctx, cmdline.Poll)
		if t, err = taskboard.Get(s.DB, t.ID); err != nil {
			return err
		}
	}
	switch {
	case t.Status != taskboard.Done:
		return fmt.Errorf("the trial %s is %s: %s", t.ID, t.Status, text.Line(t.Result, 400))
	case s.JSON:
		return s.PrintJSON(t)
	}
	return s.Printf("%s", t.Result)
}
