package admin

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"countersign/engine/budget"
	"countersign/engine/control"
	"countersign/engine/model"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

func (v *visit) runs() (any, error) {
	var page struct {
		Runs  []control.Run
		Older string
		Chart chart
	}
	runs, err := control.RunsBefore(v.DB, v.before(), pageRows+1)
	page.Runs, page.Older = paged(v, runs, func(r control.Run) int64 { return r.Number })
	today := text.WallClock(time.Now().In(v.Control.Agents().Zone)) // labelled as UTC, where counting days back is safe
	spend, spendErr := budget.Since(v.DB, budget.DayOf(today.AddDate(0, 0, 1-chartDays), today.Location()))
	page.Chart = newChart(spend, today)
	return page, errors.Join(err, spendErr)
}

func (v *visit) run() (any, error) {
	var page struct {
		control.RunReport
		Files   control.RunFiles
		Journal []model.Message
	}
	var err error
	if page.RunReport, err = control.ReportOnRun(v.DB, v.PathValue("id")); err != nil {
		return nil, err
	}
	if page.Files, err = v.Control.FilesOf(v.DB, page.Run); err != nil {
		return nil, err
	}
	page.Journal, err = control.Journal(v.DB, page.Run)
	return page, err
}

func (v *visit) conversations() (any, error) {
	page := struct {
		Agents   []string
		Messages []taskboard.Message
		Older    string
	}{Agents: v.Control.Agents().IDs()}
	filter := taskboard.MessageFilter{Agent: v.query("agent"), Other: v.query("with"), Search: v.query("search"), Before: v.before()}
	messages, err := taskboard.Messages(v.DB, filter, pageRows+1)
	page.Messages, page.Older = paged(v, messages, func(m taskboard.Message) int64 { return m.ID })
	return page, err
}

type auditRow struct {
	audit.Entry
	Facts []control.Fact
}

func (v *visit) audit() (any, error) {
	var page struct {
		Actors, Actions []string
		Rows            []auditRow
		Older           string
	}
	filter := audit.Filter{Actor: v.query("actor"), Action: v.query("action"), Subject: v.query("subject"), Before: v.before()}
	if typed := v.query("until"); typed != "" {
		day, err := time.Parse(time.DateOnly, typed)
		if err != nil {
			return nil, refusal.Errorf("write the day like 2027-01-05")
		}
		filter.Until = text.FirstInstantAt(day.AddDate(0, 0, 1), v.Control.Agents().Zone)
	}
	entries, next, err := audit.Search(v.DB, filter, pageRows)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		page.Rows = append(page.Rows, auditRow{e, detailFacts(e.Detail)})
	}
	page.Older = v.older(next)
	page.Actors, page.Actions, err = audit.Kinds(v.DB)
	return page, err
}

func detailFacts(detail json.RawMessage) []control.Fact {
	var fields map[string]json.RawMessage
	if json.Unmarshal(detail, &fields) != nil {
		return []control.Fact{{Name: "detail", Value: string(detail)}}
	}
	var facts []control.Fact
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		var text string
		if json.Unmarshal(fields[name], &text) != nil {
			text = string(fields[name])
		}
		if text != "" {
			facts = append(facts, control.Fact{Name: name, Value: text})
		}
	}
	return facts
}

func (v *visit) doctor() (any, error) {
	findings := v.Doctor(v.Context())
	order := map[health.Status]int{health.Fail: 0, health.Warn: 1, health.OK: 2}
	slices.SortStableFunc(findings, func(a, b health.Result) int { return order[a.Status] - order[b.Status] })
	return findings, nil
}
