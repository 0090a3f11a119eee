package skills

import (
	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
)

// CLI implements [cmdline.Commander].
func (Module) CLI(open cmdline.Open) *cobra.Command {
	var agent string
	list := open.List("List the skills", "", func(s *cmdline.Session, _ bool, _ int) error {
		skills, err := List(s.Host, s.DB, agent)
		if err != nil {
			return err
		}
		return cmdline.PrintRows(s.Printer, skills, "There are no skills. Put one in agents/AGENT/skills/NAME/SKILL.md.", "ID POLICY FOREIGN DESCRIPTION",
			func(each Skill) []any {
				if each.Problem != "" {
					each.Description = "Left out: " + each.Problem
				}
				return []any{each.ID, each.Limits.String(), each.Source, each.Description}
			})
	})
	list.Flags().StringVar(&agent, "agent", "", "only those that this `AGENT` can load")
	show := cmdline.WithJSON(&cobra.Command{Use: "show ID", Short: "Show a skill", Args: cmdline.Exactly("ID"), RunE: open(func(s *cmdline.Session) error {
		each, err := get(s.Host, s.DB, s.Args[0])
		if err != nil {
			return err
		}
		return s.PrintReport(each, cmdline.Facts("Skill", each.ID, "Folder", each.Dir, "Problem", each.Problem, "Foreign text", each.Source), each.Text)
	})})
	remove := open.Change("rm ID", "Move a skill's folder to .removed beside it", func(s *cmdline.Session, tx *store.Tx, by control.Actor) (string, error) {
		return "Removed.", Remove(s.Host, tx, by, s.Args[0])
	})
	learn := open.Change("learn TASK", "Have a skill proposed from an accepted task", func(s *cmdline.Session, tx *store.Tx, by control.Actor) (string, error) {
		agent, err := learn(s.Host, tx, by, s.Args[0])
		return agent + " has been asked to propose a skill.", err
	})
	return cmdline.Group("skills", "See and remove agents' skills", list, show, remove, learn)
}
