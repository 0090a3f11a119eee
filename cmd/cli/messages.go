package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"countersign/engine/module/cmdline"
	"countersign/taskboard"
)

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
