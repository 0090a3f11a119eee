package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
)

func (p *program) pauseCommand() *cobra.Command {
	return p.agentSwitch("pause", "Hold all work, or one agent's", "Paused", (*control.Control).Pause)
}

func (p *program) resumeCommand() *cobra.Command {
	return p.agentSwitch("resume", "Let paused work go on", "Resumed", (*control.Control).Resume)
}

func (p *program) agentSwitch(name, short, done string, change func(*control.Control, *store.Tx, control.Actor, string) error) *cobra.Command {
	cmd := p.open().Change(name+" [AGENT]", short, func(s *session, tx *store.Tx, by control.Actor) (string, error) {
		agent := strings.Join(s.Args, "")
		return done + " " + cmp.Or(agent, "all agents") + ".", change(s.Control, tx, by, agent)
	})
	cmd.Args = cmdline.AtMostOne("AGENT")
	return cmd
}
