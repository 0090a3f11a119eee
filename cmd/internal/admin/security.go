package admin

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"countersign/approvals/guard"
	"countersign/engine/control"
	"countersign/engine/module/page"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/store/vault"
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

func (v *visit) guard() (any, error) {
	var data struct {
		Quarantines []guard.Quarantine
		Findings    []guard.Finding
		Marks       []control.Mark
		Older       string
	}
	var errs [3]error
	data.Quarantines, errs[0] = guard.Quarantines(v.DB)
	data.Findings, errs[1] = guard.Findings(v.DB, page.Rows)
	data.Marks, errs[2] = control.Marks(v.DB, v.Before(), page.Rows+1)
	data.Marks, data.Older = page.Paged(v.Visit, data.Marks, func(m control.Mark) int64 { return m.Number })
	return data, errors.Join(errs[:]...)
}

func (p *post) liftQuarantine() (string, error) {
	id := p.PathValue("id")
	return id + " is no longer quarantined.", p.Write(func(tx *store.Tx) error { return p.Control.LiftQuarantine(tx, p.By, id) })
}

func (p *post) clearMark() (string, error) {
	id := p.PathValue("id")
	return "Cleared " + id + ".", p.Write(func(tx *store.Tx) error { return p.Control.ClearMark(tx, p.By, id) })
}

func (v *visit) secrets() (any, error) {
	data := struct {
		Secrets  []vault.Secret
		Slots    []vault.Slot
		Warnings []health.Result
	}{Warnings: v.Vault.Warnings()}
	var err, slotsErr error
	data.Secrets, err = vault.List(v.DB)
	data.Slots, slotsErr = vault.Slots(v.DB)
	return data, errors.Join(err, slotsErr)
}

func (p *post) changeSecret() (string, error) {
	name, value := strings.ToLower(p.Field("name")), p.Field("value")
	switch p.Field("action") {
	case "set":
		if _, err := vault.Find(p.DB, name); err == nil {
			return "", refusal.Errorf("there is a secret %q already; rotate it in the list", name)
		}
		list := func(field string) []string { return strings.Fields(strings.ReplaceAll(p.Field(field), ",", " ")) }
		return "Stored " + name + ".", p.Vault.Set(p.Context(), p.By.Audit, name, value, &vault.Binding{Agents: list("agents"), Hosts: list("hosts")})
	case "rotate":
		if _, err := vault.Find(p.DB, name); err != nil {
			return "", err
		}
		return "Rotated " + name + ". The new value is in use within seconds.", p.Vault.Set(p.Context(), p.By.Audit, name, value, nil)
	}
	return "", page.ErrUnknownAction
}
