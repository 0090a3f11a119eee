package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"countersign/channel"
	"countersign/engine/control"
	"countersign/store/health"
	"countersign/store/text"
)

type statusReport struct {
	control.Status
	Trouble []health.Result `json:"trouble,omitempty"`
}

func (p *program) statusCommand() *cobra.Command {
	return withJSON(&cobra.Command{Use: "status", Short: "Show channels, deliveries, agents and MCP servers", Args: exactly(), RunE: p.inHome(func(s *session) error {
		status, err := s.Control.Status(s.DB, s.running)
		if err == nil {
			status.Servers, err = s.servers()
		}
		if err != nil {
			return err
		}
		service := "not running"
		if status.Running {
			service = "running"
		}
		lines, trouble := facts("Service", service), s.trouble()
		for _, f := range trouble {
			lines = append(lines, facts("Trouble", f.Detail, "  What to do", f.Remedy)...)
		}
		for _, h := range status.Channels {
			state := string(h.State)
			if !h.Since.IsZero() {
				state += " since " + s.time(h.Since)
			}
			if h.State != channel.OK {
				state += ". " + h.Cause
			}
			lines = append(lines, facts("Channel "+h.Name, state, "  What to do", h.Remedy)...)
		}
		for _, a := range status.Agents {
			lines = append(lines, facts("Agent "+a.ID, a.State+", "+text.Count(a.Runs, "run")+" under way")...)
		}
		for _, server := range status.Servers {
			state := server.Brief()
			if server.Cause != "" {
				state = server.State + " since " + s.time(server.Since) + ". " + server.Cause
			}
			lines = append(lines, facts("MCP server "+server.Name, state, "  What to do", server.Remedy, "  Its output", strings.ReplaceAll(server.Output, "\n", " | "))...)
		}
		d := status.Deliveries
		return s.printReport(statusReport{status, trouble}, append(lines, facts(
			"Deliveries", fmt.Sprintf("%d pending, %d failed, %d unknown", d.Pending, d.Failed, d.Unknown),
			"Approvals", fmt.Sprint(status.PendingApprovals, " pending"),
			"Tasks", fmt.Sprint(status.OpenTasks, " open"))...))
	})})
}
