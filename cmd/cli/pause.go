package cli

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/store"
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
