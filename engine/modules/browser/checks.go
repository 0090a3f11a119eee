package browser

import (
	"context"
	"errors"
	"slices"

	"countersign/engine/instance"
	"countersign/engine/internal/sandbox"
	"countersign/engine/internal/weburl"
	"countersign/engine/module"
	"countersign/engine/modules/browser/internal/chromium"
	"countersign/engine/modules/browser/internal/egress"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/text"
)

// Checks implements [module.Checker].
func (Module) Checks(ctx context.Context, e module.Exam) (results []health.Result) {
	if slices.ContainsFunc(e.Settings.Agents, browses) {
		results = append(results, checkChromium(ctx, e.Settings))
	}
	if e.DB == nil {
		return results
	}
	all, err := logins(e.DB, "")
	if err != nil {
		return append(results, health.Unreadable("browser-login", err))
	}
	for _, l := range all {
		switch check := "browser-login:" + l.ID; {
		case !browses(e.Settings.Get(l.Agent)):
			results = append(results, health.Warning(check, "The vault has a login of "+l.Agent+" for "+l.Where()+", and no such agent has a browser.",
				"End it with `countersign browser logout "+l.ID+"`."))
		case !l.ExpiredAt.IsZero():
			results = append(results, health.Failure(check, l.expiredCause(), l.expiredRemedy()))
		default:
			results = append(results, health.Good(check, "%s has a login for %s. It was not tried.", l.Agent, l.Where()))
		}
	}
	return results
}

func (l Login) expiredCause() string {
	return "The login of " + l.Agent + " for " + l.Where() + " has expired."
}

func (l Login) expiredRemedy() string {
	remedy := "Sign in again on the agent's Browser tab or with `" + l.renewCommand() + "`, or end it with `countersign browser logout " + l.ID + "`."
	if l.Stopped != "" {
		remedy += " Its page was kept from posting to " + l.Stopped + stoppedAdvice
	}
	return remedy
}

// checkChromium starts a browser that can reach nothing, and closes it again.
func checkChromium(ctx context.Context, settings *instance.Settings) health.Result {
	err := tryChromium(ctx, settings)
	if missing, is := errors.AsType[*chromium.Missing](err); is {
		return health.Failure(toolsetName, "No page can be opened: "+missing.Cause+".", missing.Remedy)
	}
	if broken, is := errors.AsType[*sandbox.Unavailable](err); is {
		return health.Failure(toolsetName, "No page can be opened: "+broken.Cause+".", broken.Remedy)
	}
	if err != nil {
		return health.Failure(toolsetName, text.Sentence(err.Error()), "Mend that, and run doctor again.")
	}
	return health.Good(toolsetName, "Chromium starts in the sandbox.")
}

func tryChromium(ctx context.Context, settings *instance.Settings) error {
	proxy, err := egress.New(egress.Policy{Inside: func(weburl.Address) bool { return false }})
	if err != nil {
		return err
	}
	options, err := chromiumOptions(settings, proxy)
	if err != nil {
		return err
	}
	b, err := chromium.Start(ctx, ctx, options)
	if err == nil {
		b.Close(errDone)
	}
	return err
}

// Status implements [module.StatusReporter].
func (Module) Status(_ *module.Host, q store.Querier, _ bool) (module.Status, error) {
	all, err := logins(q, "")
	status := module.Status{Key: "browser_logins", Data: append([]Login{}, all...), Noun: "Browser login"}
	for _, l := range all {
		part := module.Part{Name: l.ID, State: l.State(), Brief: l.State() + ", " + l.Agent + " at " + l.Where(), Since: l.ExpiredAt}
		if !l.ExpiredAt.IsZero() {
			part.Cause, part.Remedy = l.expiredCause(), l.expiredRemedy()
		}
		status.Parts = append(status.Parts, part)
	}
	return status, err
}
