package cli

import (
	"cmp"
	"strings"
	_ "time/tzdata" // for machines without zone files, whichever main is built

	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/taskboard"
)

func (p *program) agentCommand() *cobra.Command {
	list := p.open().List("List the agents", "", func(s *session, _ bool, _ int) error {
		status, err := s.Control.Status(s.DB, s.Running)
		if err != nil {
			return err
		}
		return cmdline.PrintRows(s.Printer, status.Agents, "There is no agent. `countersign agent add ID` makes one.", "ID STATE RUNS DESCRIPTION",
			func(a control.AgentStatus) []any { return []any{a.ID, a.State, a.Runs, a.Description} })
	})
	return cmdline.Group("agent", "Add, try and inspect agents", list, p.agentAdoptCommand())
}

func (p *program) agentAdoptCommand() *cobra.Command {
	return p.open().Change("adopt ID EARLIER", "Give an agent all that is kept of an earlier one, whose folder is gone",
		func(s *session, tx *store.Tx, by control.Actor) (string, error) {
			return s.Args[0] + " is now the agent that was kept as " + s.Args[1] + ". What it had until now is set aside.",
				s.Control.Adopt(tx, by, s.Args[0], s.Args[1])
		})
}

// agentSwitch builds pause and resume, which apply to one agent or to all.
func (p *program) agentSwitch(name, short, done string, change func(*control.Control, *store.Tx, control.Actor, string) error) *cobra.Command {
	cmd := p.open().Change(name+" [AGENT]", short, func(s *session, tx *store.Tx, by control.Actor) (string, error) {
		agent := strings.Join(s.Args, "")
		return done + " " + cmp.Or(agent, "all agents") + ".", change(s.Control, tx, by, agent)
	})
	cmd.Args = cmdline.AtMostOne("AGENT")
	return cmd
}

func (p *program) messagesCommand() *cobra.Command {
	var filter taskboard.MessageFilter
	list := p.open().List("List the newest messages between agents", "", func(s *session, _ bool, limit int) error {
		filter.Agent, filter.Other = strings.ToLower(filter.Agent), strings.ToLower(filter.Other)
		messages, err := taskboard.Messages(s.DB, filter, limit)
		// An agent that has been removed may still have messages.
		if err == nil && len(messages) == 0 {
			err = s.CheckAgents(filter.Agent, filter.Other)
		}
		if err != nil {
			return err
		}
		return cmdline.PrintRows(s.Printer, messages, "There are no such messages.", "TIME FROM TO TASK TEXT", func(m taskboard.Message) []any {
			return []any{m.At, m.From, m.To, m.Task, m.Text}
		})
	})
	list.Flags().StringVar(&filter.Search, "search", "", "only those that have all these `WORDS`")
	list.Flags().StringVar(&filter.Agent, "agent", "", "only those to or from this `AGENT`")
	list.Flags().StringVar(&filter.Other, "with", "", "only those to or from this second `AGENT`")
	return cmdline.Group("messages", "Read what agents have said to each other", list)
}
