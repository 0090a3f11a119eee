package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"countersign/channel"
	"countersign/store/words"
)

func (p *program) statusCommand() *cobra.Command {
	return withJSON(&cobra.Command{Use: "status", Short: "Show channels, deliveries and agents", Args: exactly(), RunE: p.inHome(func(s *session) error {
		status, err := s.Control.Status(s.DB, s.running)
		if err != nil {
			return err
		}
		service := "not running"
		if status.Running {
			service = "running"
		}
		lines := facts("Service", service)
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
			lines = append(lines, facts("Agent "+a.ID, a.State+", "+words.Count(a.Runs, "run")+" under way")...)
		}
		d := status.Deliveries
		return s.printReport(status, append(lines, facts(
			"Deliveries", fmt.Sprintf("%d pending, %d failed, %d unknown", d.Pending, d.Failed, d.Unknown),
			"Approvals", fmt.Sprint(status.PendingApprovals, " pending"),
			"Tasks", fmt.Sprint(status.OpenTasks, " open"))...))
	})})
}
