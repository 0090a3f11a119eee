package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/store"
	"countersign/store/words"
	"countersign/taskboard"
)

func (p *program) pauseCommand() *cobra.Command {
	return p.agentSwitch("pause", "Hold all work, or one agent's", "Paused", (*control.Control).Pause)
}

func (p *program) resumeCommand() *cobra.Command {
	return p.agentSwitch("resume", "Let paused work go on", "Resumed", (*control.Control).Resume)
}

func (p *program) agentSwitch(name, short, done string, change func(*control.Control, *store.Tx, control.Actor, string) error) *cobra.Command {
	cmd := p.changeCommand(name+" [AGENT]", short, func(s *session, tx *store.Tx, by control.Actor) (string, error) {
		agent := strings.Join(s.args, "")
		if len(s.args) > 0 && agent == "" {
			return "", errors.New("AGENT is empty; name an agent, or leave it out for all")
		}
		return done + " " + cmp.Or(agent, "all agents") + ".", change(s.Control, tx, by, agent)
	})
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		return exactly("AGENT")(cmd, args)
	}
	return cmd
}

func (p *program) messagesCommand() *cobra.Command {
	var filter taskboard.MessageFilter
	list := p.listCommand("List the newest messages between agents", "", func(s *session, _ bool, limit int) error {
		filter.Agent, filter.Other = strings.ToLower(filter.Agent), strings.ToLower(filter.Other)
		messages, err := taskboard.Messages(s.DB, filter, limit)
		// An agent that has been removed may still have messages.
		if err == nil && len(messages) == 0 {
			err = s.checkAgents(filter.Agent, filter.Other)
		}
		if err != nil {
			return err
		}
		return printRows(s.printer, messages, "There are no such messages.", "TIME FROM TO TASK TEXT", func(m taskboard.Message) []any {
			return []any{m.At, m.From, m.To, m.Task, m.Text}
		})
	})
	list.Flags().StringVar(&filter.Search, "search", "", "only those that have all these `WORDS`")
	list.Flags().StringVar(&filter.Agent, "agent", "", "only those to or from this `AGENT`")
	list.Flags().StringVar(&filter.Other, "with", "", "only those to or from this second `AGENT`")
	return group("messages", "Read what agents have said to each other", list)
}

func (s *session) checkAgents(ids ...string) error {
	known := s.Config().Names().Agents
	for _, id := range ids {
		if id != "" && !slices.Contains(known, id) {
			return fmt.Errorf("there is no agent %q; %s", id, words.Suggest(id, known))
		}
	}
	return nil
}
