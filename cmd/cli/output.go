package cli

import (
	"github.com/spf13/cobra"

	"countersign/engine/control"
)

func (p *program) outputCommand() *cobra.Command {
	show := func(s *session) error {
		outputs, err := control.Outputs(s.DB, s.args[0])
		if err != nil {
			return err
		}
		var texts []string
		for _, o := range outputs {
			texts = append(texts, "== "+o.Summary+"\n"+o.Text)
		}
		return s.printReport(outputs, nil, texts...)
	}
	return withJSON(&cobra.Command{
		Use: "output ID", Short: "Show all that a proposal's or a run's calls printed", Args: exactly("ID"), RunE: p.inHome(show),
	})
}
