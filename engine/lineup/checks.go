package lineup

import (
	"context"
	"slices"

	"countersign/engine/model"
	"countersign/store"
	"countersign/store/checkup"
)

// Checks reports each agent for which another model works than the wanted one.
func (w Wanted) Checks(q store.Querier) []checkup.Finding {
	var findings []checkup.Finding
	for _, a := range w.Agents {
		check, wanted := "lineup:"+a.ID, w.of(a)
		r, known, err := loadRecord(q, a.ID)
		switch {
		case err != nil:
			findings = append(findings, checkup.Unreadable(check, err))
		case !known || identity(r.config) == identity(wanted):
		case r.refused == identity(wanted):
			findings = append(findings, checkup.Warning(check, a.ID+" still uses "+r.config.Name+", as "+r.refused+" failed its probe: "+r.cause,
				"Mend the cause and send the service SIGHUP to probe again, or set the model back."))
		default:
			findings = append(findings, checkup.Warning(check, a.ID+" uses "+identity(r.config)+" until "+identity(wanted)+" has passed its probe.",
				"Let the service run; it probes a changed model by itself."))
		}
	}
	return findings
}

// ServerChecks asks the model server about the key, and about every wanted model and
// fallback. None of its requests is billed.
func (w Wanted) ServerChecks(ctx context.Context) []checkup.Finding {
	var needed, spare []string
	var unheeded []checkup.Finding
	for _, a := range w.Agents {
		if a.Network.DataCollection == "deny" && !w.Model.IsOpenRouter() {
			unheeded = append(unheeded, checkup.Warning("network:"+a.ID, "Its data_collection has no effect, as only OpenRouter is told of it.",
				`Remove the setting, or set model.profile = "openrouter" if the server passes requests on to OpenRouter.`))
		}
		needed, spare = append(needed, w.of(a).Name), append(spare, a.FallbackModels...)
	}
	if len(needed) == 0 {
		needed = []string{w.Model.Name}
	}
	spare = slices.DeleteFunc(spare, func(name string) bool { return slices.Contains(needed, name) })
	slices.Sort(needed)
	slices.Sort(spare)
	return append(model.Checks(ctx, w.Model, slices.Compact(needed), slices.Compact(spare)), unheeded...)
}
