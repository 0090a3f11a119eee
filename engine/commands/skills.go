package commands

import (
	"fmt"
	"slices"

	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/store/text"
)

const mostSkillsListed = 50

func (r *request) skills() (channel.Text, error) {
	skills, err := r.control.Skills(r.tx, r.args)
	skills = slices.DeleteFunc(skills, func(s control.Skill) bool {
		owner := r.control.Agents().Get(s.Agent)
		return owner != nil && !r.by.IsApprover() && !owner.Serves(r.by.Person.Name)
	})
	if err != nil || len(skills) == 0 {
		return say("There are no skills. Once a task has passed its acceptance, ", relay.Command("learn ID"), " has its agent propose one."), err
	}
	var lines []channel.Block
	for _, s := range skills[:min(len(skills), mostSkillsListed)] {
		about := text.Line(markup.Visible(r.tx.Scrub(s.Description)), 160)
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

func (r *request) learn() (channel.Text, error) {
	agent, err := r.control.Learn(r.tx, r.by, r.args)
	return say(agent, " has been asked to propose a skill. The approvers will get its card."), err
}
