package admin

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/channel"
	"countersign/cmd/internal/api"
	"countersign/cmd/internal/liveness"
	"countersign/engine/budget"
	"countersign/engine/control"
)

// health answers 200 exactly when the heartbeat would be sent. It needs no sign-in, and so
// says only what kind of fault there is.
func (s *Server) health(w http.ResponseWriter, r *http.Request) {
	if fault := liveness.Examine(r.Context(), s.DB, s.Outbox); fault != nil {
		http.Error(w, fault.Summary, http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// metrics holds only counts and ids, so a scraper on this machine needs no token. Where
// the page can be reached from elsewhere, it needs one.
func (s *Server) metrics(w http.ResponseWriter, r *http.Request) {
	_, hasToken, err := api.Bearer(s.DB, r)
	by, sessionErr := s.visitorOf(r)
	if err := errors.Join(err, sessionErr); err != nil {
		s.fail(w, r, nil, err)
		return
	}
	if remote := s.Config.AllowRemote || s.Config.URL != ""; remote && !hasToken && by == nil {
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "Send an API token as Authorization: Bearer TOKEN.", http.StatusUnauthorized)
		return
	}
	var text exposition
	if err := s.measure(&text); err != nil {
		s.fail(w, r, nil, err)
		return
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	fmt.Fprint(w, text.String())
}

func (s *Server) measure(e *exposition) error {
	status, err := s.Control.Status(s.DB, true)
	inputs, inputsErr := control.QueuedInputs(s.DB)
	waits, waitsErr := approvals.MeasureWaits(s.DB, time.Now())
	spend, spendErr := s.spendToday()
	if err := errors.Join(err, inputsErr, waitsErr, spendErr); err != nil {
		return err
	}
	e.family("queue_depth", "gauge", "What waits in each queue.")
	e.sample("", status.Deliveries.Pending, "queue", "deliveries")
	e.sample("", inputs, "queue", "inputs")
	e.sample("", status.OpenTasks, "queue", "tasks")
	e.sample("", status.PendingApprovals, "queue", "approvals")
	e.family("deliveries_unsettled", "gauge", "Deliveries that failed or are unknown.")
	e.sample("", status.Deliveries.Failed, "state", "failed")
	e.sample("", status.Deliveries.Unknown, "state", "unknown")
	e.family("channel_state", "gauge", "1 for the state that a channel is in.")
	for _, h := range status.Channels {
		for _, state := range []channel.State{channel.OK, channel.Degraded, channel.Blocked} {
			e.sample("", map[bool]int{true: 1}[h.State == state], "channel", h.Name, "state", string(state))
		}
	}
	e.family("runs_open", "gauge", "Runs that have not ended.")
	for _, a := range status.Agents {
		e.sample("", a.Runs, "agent", a.ID)
	}
	e.family("approval_wait_seconds", "summary", "Time from a card to its decision.")
	e.sample("_sum", waits.TotalSeconds)
	e.sample("_count", waits.Decided)
	e.family("approval_oldest_wait_seconds", "gauge", "How long the oldest pending proposal has waited.")
	e.sample("", waits.OldestSeconds)
	e.family("spend_today_usd", "gauge", "What model calls have cost today.")
	today := map[string]int64{}
	for _, each := range spend {
		today[each.Agent] = each.Nano
	}
	for _, a := range status.Agents {
		e.sample("", float64(today[a.ID])/1e9, "agent", a.ID)
	}
	return nil
}

// An exposition is Prometheus text. Its labels are ids, which need no escaping beyond quotes.
type exposition struct {
	strings.Builder
	name string
}

func (e *exposition) family(name, kind, help string) {
	e.name = "countersign_" + name
	fmt.Fprintf(e, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", e.name, help, kind)
}

func (e *exposition) sample(suffix string, value any, labels ...string) {
	var pairs []string
	for i := 0; i+1 < len(labels); i += 2 {
		pairs = append(pairs, labels[i]+"="+strconv.Quote(labels[i+1]))
	}
	if len(pairs) > 0 {
		suffix += "{" + strings.Join(pairs, ",") + "}"
	}
	fmt.Fprintln(e, e.name+suffix, value)
}

func (s *Server) spendToday() ([]budget.Spend, error) {
	return budget.Since(s.DB, budget.DayOf(time.Now(), s.Settings().Zone))
}
