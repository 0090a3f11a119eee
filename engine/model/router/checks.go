package router

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"countersign/engine/model"
	"countersign/store"
	"countersign/store/health"
)

// Checks reports each agent that uses a different model from the one in the settings.
func (w Wanted) Checks(q store.Querier) []health.Result {
	var results []health.Result
	for _, a := range w.Agents {
		check, wanted := "lineup:"+a.ID, w.of(a)
		r, known, err := loadRecord(q, a.ID)
		switch {
		case err != nil:
			results = append(results, health.Unreadable(check, err))
		case !known || identity(r.config) == identity(wanted):
		case r.refused == identity(wanted):
			results = append(results, health.Failure(check, a.ID+" still uses "+r.config.Name+", as "+r.refused+" failed its probe: "+r.cause,
				"Mend the cause and send the service SIGHUP to probe again, or set the model back."))
		default:
			results = append(results, health.Warning(check, a.ID+" uses "+identity(r.config)+" until "+identity(wanted)+" has passed its probe.",
				"Let the service run; it probes a changed model by itself."))
		}
	}
	return results
}

// ServerChecks asks the model server about the key, and about every wanted model, fallback
// and summary model. None of its requests is billed.
func (w Wanted) ServerChecks(ctx context.Context) []health.Result {
	var needed, optional []string
	var warnings []health.Result
	for _, a := range w.Agents {
		if a.Network.DataCollection == "deny" && !w.Model.IsOpenRouter() {
			warnings = append(warnings, health.Warning("network:"+a.ID, "Its data_collection has no effect, as only OpenRouter is told of it.",
				`Remove the setting, or set model.profile = "openrouter" if the server passes requests on to OpenRouter.`))
		}
		needed, optional = append(needed, w.of(a).Name), append(optional, a.FallbackModels...)
		if a.SummaryModel != "" {
			optional = append(optional, a.SummaryModel)
		}
	}
	if len(needed) == 0 {
		needed = []string{w.Model.Name}
	}
	optional = slices.DeleteFunc(optional, func(name string) bool { return slices.Contains(needed, name) })
	slices.Sort(needed)
	slices.Sort(optional)
	return append(model.Checks(ctx, w.Model, slices.Compact(needed), slices.Compact(optional)), warnings...)
}

// ProbeChecks sends each wanted model one small request, which is billed. Scrub is as in [model.Request].
func (w Wanted) ProbeChecks(ctx context.Context, scrub func(string) string) []health.Result {
	// An agent's privacy setting decides which providers may answer, so it is probed too.
	var configs []model.Config
	for _, a := range w.Agents {
		c := w.of(a)
		if !slices.ContainsFunc(configs, func(o model.Config) bool { return o.Name == c.Name && o.DataCollection == c.DataCollection }) {
			configs = append(configs, c)
		}
	}
	if len(configs) == 0 {
		configs = append(configs, w.Model)
	}
	results := make([]health.Result, len(configs))
	var probes sync.WaitGroup
	for i, c := range configs {
		probes.Go(func() { results[i] = probeResult("probe:"+c.Name, Probe(ctx, c, scrub)) })
	}
	probes.Wait()
	return results
}

func probeResult(check string, verdict error) health.Result {
	if verdict == nil || errors.Is(verdict, ErrUnpriced) { // the check of the catalogue reports the price
		return health.Good(check, "It answers, and calls a tool.")
	}
	if failure, ok := errors.AsType[*model.Error](verdict); ok {
		return health.Failure(check, failure.Cause, cmp.Or(failure.Remedy, "Check the [model] settings."))
	}
	return health.Failure(check, "The request failed: "+verdict.Error()+".", "Check again.")
}
