package cli

import (
	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/store"
)

func (p *program) skillsCommand() *cobra.Command {
	var agent string
	list := p.listCommand("List the skills", "", func(s *session, _ bool, _ int) error {
		skills, err := s.Control.Skills(s.DB, agent)
		if err != nil {
			return err
		}
		return printRows(s.printer, skills, "There are no skills. Put one in agents/AGENT/skills/NAME/SKILL.md.", "ID POLICY FOREIGN DESCRIPTION",
			func(each control.Skill) []any {
				if each.Problem != "" {
					each.Description = "Left out: " + each.Problem
				}
				return []any{each.ID, each.Limits.String(), each.Source, each.Description}
			})
	})
	list.Flags().StringVar(&agent, "agent", "", "only those that this `AGENT` can load")
	show := withJSON(&cobra.Command{Use: "show ID", Short: "Show a skill", Args: exactly("ID"), RunE: p.inHome(func(s *session) error {
		each, err := s.Control.Skill(s.DB, s.args[0])
		if err != nil {
			return err
		}
		return s.printReport(each, facts("Skill", each.ID, "Folder", each.Dir, "Problem", each.Problem, "Foreign text", each.Source), each.Text)
	})})
	remove := p.changeCommand("rm ID", "Move a skill's folder to .removed beside it", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
		return "Removed.", s.Control.RemoveSkill(tx, by, s.args[0])
	})
	learn := p.changeCommand("learn TASK", "Have a skill proposed from an accepted task", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
		agent, err := s.Control.Learn(tx, by, s.args[0])
		return agent + " has been asked to propose a skill.", err
	})
	return group("skills", "See and remove agents' skills", list, show, remove, learn)
}
