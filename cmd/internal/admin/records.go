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
	"countersign/engine/module/page"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

func (v *visit) runs() (any, error) {
	var data struct {
		Runs  []control.Run
		Older string
		Chart chart
	}
	runs, err := control.RunsBefore(v.DB, v.Before(), page.Rows+1)
	data.Runs, data.Older = page.Paged(v.Visit, runs, func(r control.Run) int64 { return r.Number })
	today := text.WallClock(time.Now().In(v.Settings().Zone)) // labelled as UTC, where counting days back is safe
	spend, spendErr := budget.Since(v.DB, budget.DayOf(today.AddDate(0, 0, 1-chartDays), today.Location()))
	data.Chart = newChart(spend, today)
	return data, errors.Join(err, spendErr)
}

func (v *visit) run() (any, error) {
	var data struct {
		control.RunReport
		Files   control.RunFiles
		Journal []model.Message
	}
	var err error
	if data.RunReport, err = control.ReportOnRun(v.DB, v.PathValue("id")); err != nil {
		return nil, err
	}
	if data.Files, err = v.Control.FilesOf(v.DB, data.Run); err != nil {
		return nil, err
	}
	data.Journal, err = control.Journal(v.DB, data.Run)
	return data, err
}

func (v *visit) conversations() (any, error) {
	data := struct {
		Agents   []string
		Messages []taskboard.Message
		Older    string
	}{Agents: v.Agents().IDs()}
	filter := taskboard.MessageFilter{Agent: v.Query("agent"), Other: v.Query("with"), Search: v.Query("search"), Before: v.Before()}
	messages, err := taskboard.Messages(v.DB, filter, page.Rows+1)
	data.Messages, data.Older = page.Paged(v.Visit, messages, func(m taskboard.Message) int64 { return m.ID })
	return data, err
}

type auditRow struct {
	audit.Entry
	Facts []control.Fact
}

func (v *visit) audit() (any, error) {
	var data struct {
		Actors, Actions []string
		Rows            []auditRow
		Older           string
	}
	filter := audit.Filter{Actor: v.Query("actor"), Action: v.Query("action"), Subject: v.Query("subject"), Before: v.Before()}
	if typed := v.Query("until"); typed != "" {
		day, err := time.Parse(time.DateOnly, typed)
		if err != nil {
			return nil, refusal.Errorf("write the day like 2027-01-05")
		}
		filter.Until = text.FirstInstantAt(day.AddDate(0, 0, 1), v.Settings().Zone)
	}
	entries, next, err := audit.Search(v.DB, filter, page.Rows)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		data.Rows = append(data.Rows, auditRow{e, detailFacts(e.Detail)})
	}
	data.Older = v.Older(next)
	data.Actors, data.Actions, err = audit.Kinds(v.DB)
	return data, err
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
	findings := v.server.Doctor(v.Context())
	order := map[health.Status]int{health.Fail: 0, health.Warn: 1, health.OK: 2}
	slices.SortStableFunc(findings, func(a, b health.Result) int { return order[a.Status] - order[b.Status] })
	return findings, nil
}
