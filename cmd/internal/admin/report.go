package admin

import (
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"

	"countersign/cmd/internal/report"
	"countersign/store/audit"
)

// report shows the diagnostic bundle as text, to be read and then saved from the browser.
func (v *visit) report(w http.ResponseWriter) {
	started := struct{ Version string }{"of unknown version"}
	if rows, _, _ := audit.Search(v.DB, audit.Filter{Action: "service.started"}, 1); len(rows) > 0 {
		_ = json.Unmarshal(rows[0].Detail, &started) // a report is wanted most when something cannot be read
	}
	text := report.Source{
		Version: started.Version, Home: filepath.Dir(v.Agents().Dir), Secrets: v.DB.Secrets, DB: v.DB, Findings: v.server.Doctor(v.Context()),
		Host: v.Host, Running: true,
	}.Text()
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Content-Disposition", `inline; filename="countersign-report.txt"`)
	_, _ = io.WriteString(w, text) // the browser may have gone
}
