package admin

import (
	"countersign/engine/control"
	"countersign/store"
)

func (v *visit) output() (_ any, err error) {
	data := struct {
		ID      string
		Outputs []control.Output
	}{ID: v.PathValue("id")}
	data.Outputs, err = control.Outputs(v.DB, data.ID)
	return data, err
}

func (p *post) dismiss() (done string, err error) {
	p.PostForm.Set("action", p.PathValue("id"))
	err = p.Write(func(tx *store.Tx) (err error) {
		done, err = p.Control.Dismiss(tx, p.By, p.PathValue("id"), p.Field("finding"))
		return err
	})
	return done, err
}
