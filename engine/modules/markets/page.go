package markets

import (
	"embed"

	"countersign/engine/instance"
	"countersign/engine/module/page"
	"countersign/store"
)

//go:embed templates
var templates embed.FS

// Pages implements [page.Pager].
func (Module) Pages() page.Pages {
	return page.Pages{
		Templates: templates,
		Panels:    []page.Panel{{In: page.Agents, Tab: "Holdings", Template: "holdings", Load: holdingsPanel, Wanted: hasHoldings}},
		Forms:     map[string]page.Handler{"/holdings": removeOnPage},
	}
}

func hasHoldings(v *page.Visit) (bool, error) {
	return store.Value[bool](v.DB, `SELECT EXISTS (SELECT 1 FROM holdings WHERE agent = ?)`, v.Agent.ID)
}

func holdingsPanel(v *page.Visit) (_ any, err error) {
	var data struct {
		Statements []Statement
		Entries    []Entry
		Older      string
	}
	all := view{Agent: v.Agent.ID, Operator: true}
	if data.Statements, _, err = all.statements(v.DB, lastKnown(v.DB, instance.Table[Config](v.Settings().Tables))); err != nil {
		return nil, err
	}
	data.Entries, err = all.newest(v.DB, filter{Removed: true, Before: v.Before()}, page.Rows+1)
	data.Entries, data.Older = page.Paged(v, data.Entries, func(e Entry) int64 { return e.Number })
	return data, err
}

func removeOnPage(v *page.Visit, form *page.Form) (done string, err error) {
	err = form.Write(func(tx *store.Tx) error {
		if err := form.MustBeConfirmed(); err != nil {
			return err
		}
		done, err = removeByPerson(tx, v.By, form.Field("id"))
		return err
	})
	return done, err
}
