package results

import (
	"embed"
	"math"
	"time"

	"countersign/engine/module/page"
	"countersign/store"
)

//go:embed templates
var templates embed.FS

// onPage is how many results and items the tab shows. The CLI has the rest.
const onPage = 20

// Pages implements [page.Pager].
func (Module) Pages() page.Pages {
	wanted := func(v *page.Visit) (bool, error) {
		stored, err := hasRows(v.DB, v.Agent.ID)
		return stored || hasToolset(v.Agent), err
	}
	return page.Pages{
		Templates: templates,
		Panels:    []page.Panel{{In: page.Agents, Tab: "Results", Template: "results", Load: loadPanel, Wanted: wanted}},
		Forms:     map[string]page.Handler{"/claims": resolveOnPage},
	}
}

type panel struct {
	Score   Scorecard
	Dots    []dot
	Claims  []Claim
	Older   string
	Results []Result
	Items   []Item
	Now     time.Time
}

// A dot is a bin in the calibration plot, whose axes run from 0 to 100.
type dot struct {
	Bin
	X, Y, Radius float64
}

func loadPanel(v *page.Visit) (_ any, err error) {
	p, of := panel{Now: time.Now()}, view{agent: v.Agent.ID, operator: true}
	if p.Score, err = of.scorecard(v.DB); err != nil {
		return nil, err
	}
	for _, bin := range p.Score.Calibration {
		share := float64(bin.Claims) / float64(p.Score.Resolved)
		p.Dots = append(p.Dots, dot{bin, 100 * bin.Confidence, 100 - 100*bin.TrueRate, 1 + 4*math.Sqrt(share)})
	}
	if p.Claims, err = of.claims(v.DB, v.Before(), page.Rows+1); err != nil {
		return nil, err
	}
	p.Claims, p.Older = page.Paged(v, p.Claims, func(c Claim) int64 { return c.Number })
	if p.Results, err = of.results(v.DB, math.MaxInt64, onPage); err != nil {
		return nil, err
	}
	p.Items, err = listItems(v.DB, v.Agent.ID, "", onPage)
	return p, err
}

func resolveOnPage(v *page.Visit, form *page.Form) (string, error) {
	var c Claim
	err := form.Write(func(tx *store.Tx) (err error) {
		c, err = resolveByHand(v.Host, tx, v.By, form.Field("id"), form.Action())
		return err
	})
	return "Claim " + c.ID + " " + c.Outcome.Verdict() + ".", err
}
