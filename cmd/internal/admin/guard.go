package admin

import (
	"errors"

	"countersign/approvals/guard"
	"countersign/engine/control"
	"countersign/engine/module/page"
	"countersign/store"
)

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
