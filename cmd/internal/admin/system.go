package admin

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"countersign/channel/people"
	"countersign/cmd/internal/report"
	"countersign/engine/control"
	"countersign/store/audit"
	"countersign/store/health"
)

func (v *visit) system() (any, error) {
	data := struct {
		control.Status
		People []people.Person
		Groups people.Groups
	}{Groups: v.Settings().Context.Groups}
	var err, peopleErr error
	data.Status, err = v.Control.Status(v.DB, true)
	data.People, peopleErr = people.All(v.DB)
	return data, errors.Join(err, peopleErr)
}

// A checkup is what the doctor found, the worst first.
type checkup struct {
	Results []health.Result
	At      time.Time
}

// doctor shows the last checkup, and starts another unless the page is only being updated. The
// checks take seconds, as they verify the whole audit and contact servers.
func (v *visit) doctor() (any, error) {
	s := v.server
	if !v.isUpdate() || s.lastCheckup.Load() == nil {
		s.checking.start(s.lifetime, "the doctor's checks failed", func(ctx context.Context) error {
			results := s.Doctor(ctx)
			order := map[health.Status]int{health.Fail: 0, health.Warn: 1, health.OK: 2}
			slices.SortStableFunc(results, func(a, b health.Result) int { return order[a.Status] - order[b.Status] })
			s.lastCheckup.Store(&checkup{results, time.Now()})
			return nil
		})
	}
	// In this order, results that are said to be finished are never those of an earlier checkup.
	return struct {
		Checking bool
		Last     *checkup
	}{s.checking.isRunning(), s.lastCheckup.Load()}, nil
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
