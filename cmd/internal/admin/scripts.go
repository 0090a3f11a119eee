package admin

import (
	"countersign/engine/script"
	"countersign/store"
	"countersign/store/refusal"
)

func (v *visit) scripts() (_ any, err error) {
	var page struct {
		Scripts []script.Script
		Older   string
	}
	page.Scripts, err = script.Newest(v.DB, v.query("agent"), v.before(), pageRows+1)
	page.Scripts, page.Older = paged(v, page.Scripts, func(s script.Script) int64 { return s.Number })
	return page, err
}

func (p *post) changeScript() (string, error) {
	agent, name := p.field("agent"), p.field("name")
	if p.field("action") != "remove" {
		return "", errUnknownAction
	}
	return "Removed " + name + ".", p.write(func(tx *store.Tx) error {
		now, err := script.Get(tx, agent, name)
		if err != nil {
			return err
		}
		if now.Hash != p.field("seen") {
			return refusal.Errorf("nothing changed: %s now has a version that this page did not show; read it, and remove it there", now.Name)
		}
		return p.Control.RemoveScript(tx, p.by.Actor, agent, name)
	})
}
