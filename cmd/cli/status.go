package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"countersign/channel"
	"countersign/engine/control"
	"countersign/engine/module"
	"countersign/engine/module/cmdline"
	"countersign/store/text"
)

func (p *program) statusCommand() *cobra.Command {
	return cmdline.WithJSON(&cobra.Command{Use: "status", Short: "Show channels, deliveries, agents and MCP servers", Args: cmdline.Exactly(), RunE: p.inHome(func(s *session) error {
		status, err := s.Control.Status(s.DB, s.Running)
		if err != nil {
			return err
		}
		statuses, err := s.Statuses(s.DB, s.Running)
		if err != nil {
			return err
		}
		service := "not running"
		if status.Running {
			service = "running"
		}
		lines, trouble := cmdline.Facts("Service", service), s.trouble()
		for _, f := range trouble {
			lines = append(lines, cmdline.Facts("Trouble", f.Detail, "  What to do", f.Remedy)...)
		}
		for _, h := range status.Channels {
			state := string(h.State)
			if !h.Since.IsZero() {
				state += " since " + s.Time(h.Since)
			}
			if h.State != channel.OK {
				state += ". " + h.Cause
			}
			lines = append(lines, cmdline.Facts("Channel "+h.Name, state, "  What to do", h.Remedy)...)
		}
		for _, a := range status.Agents {
			lines = append(lines, cmdline.Facts("Agent "+a.ID, a.State+", "+text.Count(a.Runs, "run")+" under way")...)
		}
		objects := []any{status}
		for _, m := range statuses {
			objects, lines = append(objects, map[string]any{m.Key: m.Data}), append(lines, s.partFacts(m)...)
		}
		if len(trouble) > 0 {
			objects = append(objects, map[string]any{"trouble": trouble})
		}
		report, err := text.JoinJSON(objects...)
		if err != nil {
			return err
		}
		d := status.Deliveries
		return s.PrintReport(report, append(lines, cmdline.Facts(
			"Deliveries", fmt.Sprintf("%d pending, %d failed, %d unknown", d.Pending, d.Failed, d.Unknown),
			"Approvals", fmt.Sprint(status.PendingApprovals, " pending"),
			"Tasks", fmt.Sprint(status.OpenTasks, " open"))...))
	})})
}

func (s *session) partFacts(m module.Status) (lines []control.Fact) {
	for _, part := range m.Parts {
		state := part.Brief
		if part.Cause != "" {
			state = part.State + " since " + s.Time(part.Since) + ". " + part.Cause
		}
		lines = append(lines, cmdline.Facts(m.Noun+" "+part.Name, state, "  What to do", part.Remedy, "  Its output", strings.ReplaceAll(part.Output, "\n", " | "))...)
	}
	return lines
}
