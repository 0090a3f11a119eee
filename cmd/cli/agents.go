package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/control"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
)

func (p *program) agentCommand() *cobra.Command {
	list := p.listCommand("List the agents", "", func(s *session, _ bool, _ int) error {
		status, err := s.Control.Status(s.DB, s.running)
		if err != nil {
			return err
		}
		return printRows(s.printer, status.Agents, "There is no agent. `countersign agent add ID` makes one.", "ID STATE RUNS DESCRIPTION",
			func(a control.AgentStatus) []any { return []any{a.ID, a.State, a.Runs, a.Description} })
	})
	activate := p.changeCommand("activate ID", "Put a draft's activation to the approvers", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
		proposal, err := s.Control.ProposeActivation(tx, by, relay.Address{}, s.args[0])
		return fmt.Sprintf("%s waits for approval. Read it with `countersign approvals show %[1]s`, and decide there or in chat.", proposal.ID), err
	})
	restore := p.changeCommand("restore ID VERSION", "Give one of an agent's files an earlier text", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
		number, err := strconv.Atoi(s.args[1])
		if err != nil {
			return "", errors.New("VERSION must be a number; `countersign agent show ID` lists them")
		}
		file, err := s.Control.RestoreVersion(tx, by, s.args[0], number)
		return "Restored " + file + ". The text that it had is kept as a version.", err
	})
	return group("agent", "Add, try and inspect agents", p.agentAddCommand(), list, p.agentShowCommand(), p.agentTrialCommand(), activate, restore,
		p.agentAdoptCommand())
}

func (p *program) agentAddCommand() *cobra.Command {
	var hire control.Hire
	cmd := withAs(&cobra.Command{Use: "add ID", Short: "Make a draft agent", Args: exactly("ID"), RunE: p.inHome(func(s *session) error {
		hire.ID, s.freeText = s.args[0], hire.Identity+hire.Description != ""
		return s.actAndSay(func(s *session, tx *store.Tx, by control.Actor) (string, error) {
			id, err := s.Control.AddAgent(tx, by, hire)
			return fmt.Sprintf("%s is a draft in %s/%[1]s. Next: `countersign agent trial %[1]s`, then `countersign agent activate %[1]s`.", id, s.home.Agents()), err
		})
	})})
	cmd.Flags().StringVar(&hire.Profile, "profile", "assistant", "what to start from: "+strings.Join(control.Profiles(), ", "))
	cmd.Flags().StringVar(&hire.Identity, "identity", "", "the `TEXT` of its Identity.md (default: the profile's)")
	cmd.Flags().StringVar(&hire.Description, "description", "", "one line of `TEXT` for listings (default: the profile's)")
	return cmd
}

func (p *program) agentShowCommand() *cobra.Command {
	var days int
	cmd := withJSON(&cobra.Command{Use: "show ID", Short: "Show an agent's record, last trial and files", Args: exactly("ID"), RunE: p.inHome(func(s *session) error {
		s.learnSecrets()
		r, err := s.Control.ReportOnAgent(s.DB, s.args[0], days)
		if err != nil {
			return err
		}
		lines := facts("Agent", r.ID, "State", r.State, "Description", r.Description, "Toolsets", strings.Join(r.Tools, ", "))
		for _, line := range r.Record.Lines() {
			lines = append(lines, control.Fact(line))
		}
		for _, v := range r.Versions {
			lines = append(lines, facts(fmt.Sprint("Version ", v.Number), v.File+" until "+s.time(v.ReplacedAt))...)
		}
		var texts []string
		if r.Trial != nil {
			texts = append(texts, strings.Join(r.Trial.Report, "\n"))
			if r.Trial.Outdated {
				texts[0] += "\nThe agent has changed since that trial."
			}
		}
		for _, name := range agent.FileNames() {
			texts = append(texts, "--- "+name+" ---\n"+strings.TrimSpace(r.Files[name]))
		}
		return s.printReport(r, lines, texts...)
	})})
	cmd.Flags().IntVar(&days, "days", control.RecordDays, "the period that the record covers")
	return cmd
}

func (p *program) agentTrialCommand() *cobra.Command {
	var budget string
	cmd := withJSON(withAs(&cobra.Command{
		Use: "trial ID [PROMPT]", Short: "Check an agent, give it a dry run, and print the report", Args: atLeast("ID"),
		RunE: p.inHome(func(s *session) error {
			var nano int64
			if err := readFlag("budget", budget, &nano, taskboard.ParseBudget); err != nil {
				return err
			}
			var t taskboard.Task
			err := s.act(func(tx *store.Tx, by control.Actor) (err error) {
				t, err = s.Control.Trial(tx, by, relay.Address{}, s.args[0], strings.Join(s.args[1:], " "), nano)
				return err
			})
			if err != nil {
				return err
			}
			return s.awaitTrial(t)
		}),
	}))
	cmd.Flags().StringVar(&budget, "budget", "", "what it may spend, in `DOLLARS` (default 0.25)")
	return cmd
}

// awaitTrial waits only while the trial can get on, which its own time limit bounds.
func (s *session) awaitTrial(t taskboard.Task) error {
	slog.Info("waiting for the report", "task", t.ID)
	for !t.Status.Ended() {
		running, err := store.Locked(s.home.Lock())
		held, heldErr := control.IsPaused(s.DB, t.Assignee)
		if err := errors.Join(err, heldErr); err != nil {
			return err
		}
		if !running || held {
			return s.printReport(t, nil, "The trial waits until the service runs and the agent is not paused or quarantined. Then `countersign task show "+t.ID+"` has the report.")
		}
		store.Sleep(s.ctx, answerPoll)
		if t, err = taskboard.Get(s.DB, t.ID); err != nil {
			return err
		}
	}
	switch {
	case t.Status != taskboard.Done:
		return fmt.Errorf("the trial %s is %s: %s", t.ID, t.Status, text.Line(t.Result, 400))
	case s.json:
		return s.printJSON(t)
	}
	return s.printf("%s", t.Result)
}

func (s *session) checkAgents(ids ...string) error {
	known := s.Config().Names().Agents
	for _, id := range ids {
		if id != "" && !slices.Contains(known, id) {
			if fate := s.Config().Registry.Former[id]; fate != "" {
				return errors.New(fate)
			}
			return fmt.Errorf("there is no agent %q; %s", id, text.Suggest(id, known))
		}
	}
	return nil
}
