package admin

import "countersign/store"

func (v *visit) skills() (any, error) { return v.Control.Skills(v.DB, v.query("agent")) }

func (p *post) removeSkill() (string, error) {
	id := p.field("skill")
	return "Removed " + id + ".", p.write(func(tx *store.Tx) error { return p.Control.RemoveSkill(tx, p.by.Actor, id) })
}
