package skills

import (
	"fmt"
	"slices"

	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/engine/commands"
	"countersign/store/text"
	"countersign/taskboard"
)

// ChatCommands implements [commands.Chatter].
func (Module) ChatCommands() []commands.Command {
	return []commands.Command{
		{After: "snooze", Name: "skills", Args: "[AGENT]", Help: "list the skills", Run: listInChat},
		{After: "snooze", Name: "learn", Args: "ID", Help: "have a skill proposed from an accepted task", NeedsArgs: true, GoesStale: true, Run: learnInChat},
	}
}

const mostSkillsListed = 50

func listInChat(r *commands.Request) (channel.Text, error) {
	skills, err := List(r.Host, r.Tx, r.Args)
	skills = slices.DeleteFunc(skills, func(s Skill) bool {
		owner := r.Agents().Get(s.Agent)
		return owner != nil && !r.By.IsApprover() && !owner.Serves(r.By.Person.Name)
	})
	if err != nil || len(skills) == 0 {
		return commands.Say("There are no skills. Once a task has passed its acceptance, ", relay.Command("learn ID"), " has its agent propose one."), err
	}
	var lines []channel.Block
	for _, s := range skills[:min(len(skills), mostSkillsListed)] {
		about := text.Line(markup.Visible(r.Tx.Scrub(s.Description)), 160)
		if s.Problem != "" {
			about = "⚠️ left out: " + markup.Visible(s.Problem)
		}
		lines = append(lines, relay.Line(relay.Strong(markup.Visible(s.ID)), " – ", about))
	}
	if more := len(skills) - len(lines); more > 0 {
		lines = append(lines, relay.Line(fmt.Sprintf("%d more are on the admin page.", more)))
	}
	return channel.Text{relay.Lines(lines...)}, nil
}

func learnInChat(r *commands.Request) (channel.Text, error) {
	agent, err := learn(r.Host, r.Tx, r.By, r.Args)
	return commands.Say(agent, " has been asked to propose a skill. The approvers will get its card."), err
}

// HintAfterAccept implements [commands.AcceptHinter].
func (Module) HintAfterAccept(r *commands.Request, accepted taskboard.Task) []any {
	t, err := taskboard.Get(r.Tx, accepted.ID) // as it stands now that it is accepted
	if err == nil {
		_, err = learnable(r.Host, r.Tx, t)
	}
	if err != nil {
		return nil
	}
	return []any{relay.Command("learn " + t.ID), " has ", t.Assignee, " propose a skill from it."}
}
