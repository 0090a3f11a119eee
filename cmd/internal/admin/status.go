package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/cmd/internal/api"
	"countersign/cmd/internal/backup"
	"countersign/cmd/internal/liveness"
	"countersign/cmd/internal/report"
	"countersign/engine/budget"
	"countersign/engine/control"
	"countersign/engine/module/page"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/refusal"
)

// troubleShownFor is how long a failed action stays on the first page. An unknown one stays until it is dismissed.
const troubleShownFor = 3 * 24 * time.Hour

type nowPage struct {
	control.Status
	Proposals  []control.ProposalReport
	Deliveries []relay.Delivery
	Actions    []troubledAction
	Spend      []budget.Spend
	Budget     control.Budget
	// Backups says what is wrong with the automatic backups, if anything.
	Backups string
}

// A troubledAction has failed or is unknown.
type troubledAction struct {
	Subject, State, Agent, Summary, Cause string
	At                                    time.Time
}

func (v *visit) now() (any, error) {
	pending, err := approvals.InState(v.DB, approvals.Pending, page.Rows)
	if err != nil {
		return nil, err
	}
	// The remaining reads do not depend on each other.
	var data nowPage
	var errs [7]error
	data.Status, errs[0] = v.Control.Status(v.DB, true)
	data.Proposals, errs[1] = control.ReportOn(v.DB, pending...)
	data.Deliveries, errs[2] = relay.Undelivered(v.DB, page.Rows)
	data.Actions, errs[3] = v.troubledActions()
	data.Spend, errs[4] = v.server.spendToday()
	data.Budget, errs[5] = v.Control.Budget(v.DB)
	data.Backups, errs[6] = backup.Trouble(v.DB)
	return data, errors.Join(errs[:]...)
}

func (s *Server) spendToday() ([]budget.Spend, error) {
	return budget.Since(s.DB, budget.DayOf(time.Now(), s.Settings().Zone))
}

func (v *visit) troubledActions() ([]troubledAction, error) {
	since := time.Now().Add(-troubleShownFor)
	proposals, err := approvals.Unsettled(v.DB, since, page.Rows)
	var actions []troubledAction
	for _, p := range proposals {
		actions = append(actions, troubledAction{p.ID, string(p.State), p.Caller(), p.Summary, p.Outcome, p.DecidedAt})
	}
	calls, callsErr := control.UncheckedCalls(v.DB, page.Rows)
	for _, c := range calls {
		actions = append(actions, troubledAction{c.Run, "unknown", c.Agent, c.Summary, "Look at its target.", c.At})
	}
	slices.SortFunc(actions, func(a, b troubledAction) int { return b.At.Compare(a.At) })
	return actions, errors.Join(err, callsErr)
}

func (v *visit) proposal() (any, error) {
	p, err := approvals.Get(v.DB, v.PathValue("id"))
	if err != nil {
		return nil, err
	}
	reports, err := control.ReportOn(v.DB, p)
	if err != nil {
		return nil, err
	}
	return &reports[0], nil
}

func (p *post) decide() (string, error) {
	p.PostForm.Set("proposal", p.PathValue("id"))
	return p.writeAndSay(func(tx *store.Tx) (string, error) {
		// The button for a grant that ends sends its term after the verdict, as in chat.
		name, term, _ := strings.Cut(p.Field("verdict"), " ")
		verdict := approvals.Verdict(name)
		if verdict != approvals.No && p.Field("reason") != "" {
			return "", refusal.Errorf("nothing was approved: an approval covers the call as it stands, so clear the reason or reject")
		}
		proposal, err := p.Control.Decide(tx, p.By, p.PathValue("id"), verdict, cmp.Or(term, p.Field("reason")))
		return proposal.ID + " is " + proposal.History() + ".", err
	})
}

func (p *post) changeDelivery() (string, error) {
	id := p.PathValue("id")
	switch p.Field("action") {
	case "retry":
		return "Queued " + id + " again.", p.Write(func(tx *store.Tx) error { return p.Outbox.Retry(tx, p.By.Audit, id) })
	case "dismiss":
		return "Dismissed " + id + ".", p.Write(func(tx *store.Tx) error { return relay.Dismiss(tx, p.By.Audit, id) })
	}
	return "", page.ErrUnknownAction
}

func (v *visit) output() (_ any, err error) {
	data := struct {
		ID      string
		Outputs []control.Output
	}{ID: v.PathValue("id")}
	data.Outputs, err = control.Outputs(v.DB, data.ID)
	return data, err
}

func (p *post) dismiss() (string, error) {
	p.PostForm.Set("action", p.PathValue("id"))
	return p.writeAndSay(func(tx *store.Tx) (string, error) {
		return p.Control.Dismiss(tx, p.By, p.PathValue("id"), p.Field("finding"))
	})
}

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

func (v *visit) doctor() (any, error) {
	results := v.server.Doctor(v.Context())
	order := map[health.Status]int{health.Fail: 0, health.Warn: 1, health.OK: 2}
	slices.SortStableFunc(results, func(a, b health.Result) int { return order[a.Status] - order[b.Status] })
	return results, nil
}

// report shows the diagnostic bundle as text, to be read and then saved from the browser.
func (v *visit) report(w http.ResponseWriter) {
	started := struct{ Version string }{"of unknown version"}
	if rows, _, _ := audit.Search(v.DB, audit.Filter{Action: "service.started"}, 1); len(rows) > 0 {
		_ = json.Unmarshal(rows[0].Detail, &started) // a report is wanted most when something cannot be read
	}
	text := report.Source{
		Version: started.Version, Home: filepath.Dir(v.Agents().Dir), Secrets: v.DB.Secrets, DB: v.DB, Results: v.server.Doctor(v.Context()),
		Host: v.Host, Running: true,
	}.Text()
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Content-Disposition", `inline; filename="countersign-report.txt"`)
	_, _ = io.WriteString(w, text) // the browser may have gone
}
