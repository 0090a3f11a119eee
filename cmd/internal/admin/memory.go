package admin

import (
	"strconv"

	"countersign/engine/memory"
	"countersign/store"
	"countersign/store/refusal"
)

func (v *visit) memory() (_ any, err error) {
	page := struct {
		Agents  []string
		Entries []memory.Entry
		Older   string
	}{Agents: v.Control.Agents().IDs()}
	view := memory.View{Agent: v.query("agent"), Operator: true}
	if search := v.query("search"); search != "" {
		page.Entries, err = memory.Search(v.DB, view, search, pageRows)
		return page, err
	}
	page.Entries, err = memory.Newest(v.DB, view, v.before(), pageRows+1)
	page.Entries, page.Older = paged(v, page.Entries, func(e memory.Entry) int64 { return e.Number })
	return page, err
}

func (p *post) changeMemory() (string, error) {
	agent, key, action := p.field("agent"), p.field("key"), p.field("action")
	return map[string]string{"save": "Saved ", "forget": "Deleted "}[action] + key + ".", p.write(func(tx *store.Tx) error {
		now, err := memory.Get(tx, agent, key)
		switch {
		case err != nil && !refusal.Is(err):
			return err
		case err == nil && strconv.FormatInt(now.Number, 10) != p.field("seen"):
			return refusal.Errorf("nothing changed: %s now holds a text that this form did not show; read it, and change it there", now.Key)
		case action == "save":
			return p.Control.SetMemory(tx, p.by.Actor, agent, key, p.field("text"))
		case action == "forget":
			return p.Control.ForgetMemory(tx, p.by.Actor, agent, key)
		}
		return errUnknownAction
	})
}
