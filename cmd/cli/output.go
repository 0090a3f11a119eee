package cli

import (
	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/engine/module/cmdline"
)

func (p *program) outputCommand() *cobra.Command {
	show := func(s *session) error {
		outputs, err := control.Outputs(s.DB, s.Args[0])
		if err != nil {
			return err
		}
		var texts []string
		for _, o := range outputs {
			texts = append(texts, "== "+o.Summary+"\n"+o.Text)
		}
		return s.PrintReport(outputs, nil, texts...)
	}
	return cmdline.WithJSON(&cobra.Command{
		Use: "output ID", Short: "Show all that a proposal's or a run's calls printed", Args: cmdline.Exactly("ID"), RunE: p.inHome(show),
	})
}
