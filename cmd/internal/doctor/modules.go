package doctor

import (
	"context"

	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/store/health"
)

func quickChecks(modules module.Set, settings *instance.Settings) (results []health.Result) {
	for _, m := range module.Each[module.QuickChecker](modules) {
		results = append(results, m.QuickChecks(settings)...)
	}
	return results
}

func (e *exam) moduleChecks(ctx context.Context) (results []health.Result) {
	for _, m := range module.Each[module.Checker](e.Plugins.Modules) {
		results = append(results, m.Checks(ctx, e.forModules())...)
	}
	return results
}

func (e *exam) moduleProbes(ctx context.Context) (results []health.Result) {
	for _, m := range module.Each[module.Prober](e.Plugins.Modules) {
		results = append(results, m.Probe(ctx, e.forModules())...)
	}
	return results
}

func (e *exam) forModules() module.Exam {
	return module.Exam{Settings: e.Config.Instance, DB: e.db, Secrets: e.Secrets, Running: e.running(), HasCredentials: e.hasCredentials}
}
