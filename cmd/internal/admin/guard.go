package admin

import (
	"errors"

	"countersign/approvals/guard"
	"countersign/engine/control"
	"countersign/engine/module/page"
	"countersign/store"
)

type marksView struct {
	Marks []control.Mark
	Older string
}

func (v *visit) guard() (any, error) {
	var data struct {
		Quarantines []guard.Quarantine
		Findings    []guard.Finding
		Marked      marksView
	}
	var errs [3]error
	data.Quarantines, errs[0] = guard.Quarantines(v.DB)
	data.Findings, errs[1] = guard.Findings(v.DB, page.Rows)
	marked := &data.Marked
	marked.Marks, errs[2] = control.Marks(v.DB, v.Before(), page.Rows+1)
	marked.Marks, marked.Older = page.Paged(v.Visit, marked.Marks, func(m control.Mark) int64 { return m.Number })
	return data, errors.Join(errs[:]...)
}

func (v *visit) agentMarks() (any, error) {
	marks, next, err := control.MarksOf(v.DB, v.Agent.ID, v.Before(), page.Rows)
	return marksView{marks, v.Older(next)}, err
}

func (p *post) liftQuarantine() (string, error) {
	if err := p.MustBeConfirmed(); err != nil {
		return "", err
	}
	id := p.PathValue("id")
	return "Lifted the quarantine of " + id + ".", p.Write(func(tx *store.Tx) error { return p.Control.LiftQuarantine(tx, p.By, id) })
}

func (p *post) clearMark() (string, error) {
	if err := p.MustBeConfirmed(); err != nil {
		return "", err
	}
	id := p.PathValue("id")
	return "Cleared " + id + ".", p.Write(func(tx *store.Tx) error { return p.Control.ClearMark(tx, p.By, id) })
}
