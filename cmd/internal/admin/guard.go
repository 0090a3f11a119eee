package admin

import (
	"errors"

	"countersign/approvals/guard"
	"countersign/engine/control"
	"countersign/store"
)

func (v *visit) guard() (any, error) {
	var page struct {
		Quarantines []guard.Quarantine
		Findings    []guard.Finding
		Marks       []control.Mark
		Older       string
	}
	var errs [3]error
	page.Quarantines, errs[0] = guard.Quarantines(v.DB)
	page.Findings, errs[1] = guard.Findings(v.DB, pageRows)
	page.Marks, errs[2] = control.Marks(v.DB, v.before(), pageRows+1)
	page.Marks, page.Older = paged(v, page.Marks, func(m control.Mark) int64 { return m.Number })
	return page, errors.Join(errs[:]...)
}

func (p *post) liftQuarantine() (string, error) {
	id := p.PathValue("id")
	return id + " is no longer quarantined.", p.write(func(tx *store.Tx) error { return p.Control.LiftQuarantine(tx, p.by.Actor, id) })
}

func (p *post) clearMark() (string, error) {
	id := p.PathValue("id")
	return "Cleared " + id + ".", p.write(func(tx *store.Tx) error { return p.Control.ClearMark(tx, p.by.Actor, id) })
}
