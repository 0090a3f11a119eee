package admin

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/engine/control"
	"countersign/engine/jobs"
	"countersign/engine/module/page"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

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
	entries, next, err := v.auditRows(filter)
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

func (v *visit) auditRows(filter audit.Filter) (rows []audit.Entry, next int64, err error) {
	if v.Query("job") == "" {
		return audit.Search(v.DB, filter, page.Rows)
	}
	job, err := jobs.Of(v.DB, v.Query("job"))
	if err != nil {
		return nil, 0, err
	}
	parts, err := jobs.PartsOf(v.DB, job)
	if err != nil {
		return nil, 0, err
	}
	return audit.About(v.DB, parts, filter.Before, page.Rows)
}

func detailFacts(detail json.RawMessage) []control.Fact {
	var fields map[string]json.RawMessage
	if json.Unmarshal(detail, &fields) != nil {
		return []control.Fact{{Name: "detail", Value: string(detail)}}
	}
	var facts []control.Fact
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		var value string
		if json.Unmarshal(fields[name], &value) != nil {
			value = string(fields[name])
		}
		if unit, isMoney := strings.CutSuffix(name, "nano_usd"); isMoney {
			name, value = cmp.Or(strings.TrimSuffix(unit, "_"), "cost"), dollars(value)
		}
		if value != "" {
			facts = append(facts, control.Fact{Name: name, Value: value})
		}
	}
	return facts
}

// dollars writes an amount that a row holds in billionths.
func dollars(nano string) string {
	amount, err := strconv.ParseInt(nano, 10, 64)
	if err != nil {
		return nano
	}
	return text.Dollars(amount)
}
