package admin

import (
	"countersign/engine/control"
	"countersign/store"
)

func (v *visit) output() (_ any, err error) {
	page := struct {
		ID      string
		Outputs []control.Output
	}{ID: v.PathValue("id")}
	page.Outputs, err = control.Outputs(v.DB, page.ID)
	return page, err
}

func (p *post) dismiss() (done string, err error) {
	p.PostForm.Set("action", p.PathValue("id"))
	err = p.write(func(tx *store.Tx) (err error) {
		done, err = p.Control.Dismiss(tx, p.by.Actor, p.PathValue("id"), p.field("finding"))
		return err
	})
	return done, err
}
