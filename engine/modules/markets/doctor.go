package markets

import (
	"context"
	"errors"
	"fmt"
	"time"

	"countersign/engine/module"
	"countersign/engine/modules/markets/provider"
	"countersign/store/health"
)

const (
	check        = "market data"
	checkTimeout = 8 * time.Second
)

// Probe implements [module.Prober]. It tries only Twelve Data's key, which takes one of at least 800 requests a day.
func (Module) Probe(ctx context.Context, e module.Exam) []health.Result {
	client := clientFor(e.DB, e.Settings.Tables)
	switch {
	case !client.IsSet() || !e.HasCredentials(table) || !e.HasCredentials("proxy"):
		return nil
	case client.Provider == provider.TwelveData:
		return []health.Result{checkPlan(ctx, client)}
	}
	return []health.Result{checkCount(client)}
}

// checkPlan holds the quota in the settings against the one that the provider states.
func checkPlan(ctx context.Context, c provider.Client) health.Result {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	plan, err := c.Usage(ctx)
	if p, failed := errors.AsType[*provider.Problem](err); failed {
		if provider.IsQuota(err) {
			return health.Warning(check, p.Cause, p.Remedy)
		}
		return health.Failure(check, p.Cause, p.Remedy)
	}
	switch {
	case c.PerMinute() > plan.PerMinute:
		return health.Warning(check, fmt.Sprintf("The plan at %s allows %d requests a minute, and the settings %d.", c.Name(), plan.PerMinute, c.PerMinute()),
			fmt.Sprintf("Set market_data.requests_per_minute = %d.", plan.PerMinute))
	case plan.PerDay == 0:
		return health.Good(check, "%s accepts the key. Its plan allows %d requests a minute, of which the settings use %d.", c.Name(), plan.PerMinute, c.PerMinute())
	case c.PerDay() == 0 || c.PerDay() > plan.PerDay:
		return health.Warning(check, fmt.Sprintf("The plan at %s allows %d requests a day, and the settings more.", c.Name(), plan.PerDay),
			fmt.Sprintf("Set market_data.requests_per_day = %d.", plan.PerDay))
	}
	return health.Good(check, "%s accepts the key. %d of today's %d requests are used.", c.Name(), plan.UsedToday, plan.PerDay)
}

// checkCount goes by our own count alone.
func checkCount(c provider.Client) health.Result {
	untried := c.Name() + " is set up. Its key was not tried, to spare the quota."
	if c.DB == nil || c.PerDay() == 0 {
		return health.Good(check, "%s", untried)
	}
	used, err := c.UsedToday(c.DB, time.Now())
	switch {
	case err != nil:
		return health.Unreadable(check, err)
	case used >= c.PerDay():
		return health.Warning(check, fmt.Sprintf("All of today's %d requests to %s are used.", c.PerDay(), c.Name()),
			"Wait for midnight in UTC, or with a larger plan raise market_data.requests_per_day.")
	}
	return health.Good(check, "%s %d of today's %d requests are used.", untried, used, c.PerDay())
}
