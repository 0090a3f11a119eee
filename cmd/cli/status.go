package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
	_ "time/tzdata" // for machines without zone files, whichever main is built

	"github.com/spf13/cobra"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/cmd/internal/admin"
	"countersign/engine/control"
	"countersign/engine/module"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/health"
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
		for _, r := range trouble {
			lines = append(lines, cmdline.Facts("Trouble", r.Detail, "  What to do", r.Remedy)...)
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

// healthTimeout is longer than /healthz itself waits for the database.
const healthTimeout = 8 * time.Second

// trouble looks for faults that stop all work. They are not in the database, since nothing can be stored while they last.
func (s *session) trouble() []health.Result {
	var found []health.Result
	for _, r := range store.DiskChecks(string(s.home)) {
		if r.Status == health.Fail {
			r.Detail = "The disk is full, or nearly. " + r.Detail
			found = append(found, r)
		}
	}
	if fault := s.askService(); fault != "" {
		found = append(found, health.Failure("service", "The service does not work: "+fault+".", "See `countersign doctor`, and the service's log."))
	}
	return found
}

// askService returns the fault that the running service's /healthz names, or "".
func (s *session) askService() string {
	if !s.Running {
		return ""
	}
	base, _, err := admin.Listener(s.DB)
	if err != nil || base == "" {
		return ""
	}
	if settings := s.app.Config().Admin; settings.URL != "" { // go to the listener, not to the proxy before it
		settings.URL = ""
		base = settings.BaseURL(settings.Listen)
	}
	if !strings.HasPrefix(base, "http://") {
		return ""
	}
	ctx, cancel := context.WithTimeout(s.Ctx, healthTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, base+"/healthz", nil)
	if err != nil {
		return ""
	}
	reply, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if errors.Is(err, context.DeadlineExceeded) {
		return "it has not answered within " + text.Duration(healthTimeout)
	}
	if err != nil {
		return "" // it is starting or stopping
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusServiceUnavailable {
		return ""
	}
	fault, _ := io.ReadAll(io.LimitReader(reply.Body, 200)) // a part of it will do
	return strings.TrimSpace(string(fault))
}

func (p *program) budgetCommand() *cobra.Command {
	return cmdline.WithJSON(&cobra.Command{Use: "budget", Short: "Show today's spend by agent", Args: cmdline.Exactly(), RunE: p.inHome(func(s *session) error {
		b, err := s.Control.Budget(s.DB)
		if err != nil {
			return err
		}
		lines := cmdline.Facts("Spent on "+string(b.Day), b.String())
		for _, line := range b.Agents {
			lines = append(lines, cmdline.Facts("Agent "+line.Agent, line.String())...)
		}
		return s.PrintReport(b, append(lines, cmdline.Facts("Waiting", text.Count(b.Waiting, "run"))...))
	})})
}

func (p *program) deliveriesCommand() *cobra.Command {
	return cmdline.Group("deliveries", "List and retry messages that have not arrived",
		p.open().List("List pending, failed and unknown deliveries", "list the newest of any state", (*session).listDeliveries),
		p.open().Change("retry ID", "Send a failed or unknown delivery again", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
			return "Queued " + s.Args[0] + " again.", s.Outbox.Retry(tx, by.Audit, s.Args[0])
		}),
		p.open().Change("dismiss ID", "Give up on a failed or unknown delivery", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
			return "Dismissed " + s.Args[0] + ".", relay.Dismiss(tx, by.Audit, s.Args[0])
		}))
}

func (s *session) listDeliveries(all bool, limit int) error {
	deliveries, err := relay.Deliveries(s.DB, all, limit)
	if err != nil {
		return err
	}
	return cmdline.PrintRows(s.Printer, deliveries, "Everything has been delivered.", "ID STATE TO KIND ABOUT CREATED NOTE", func(d relay.Delivery) []any {
		note := cmp.Or(d.Cause, d.Text)
		if d.UnknownSends > 0 && d.MessageID != "" {
			note = "An earlier send is unknown, so it may have arrived twice."
		}
		return []any{d.ID, d.State, d.To, d.Kind, d.Subject, d.CreatedAt, note}
	})
}
