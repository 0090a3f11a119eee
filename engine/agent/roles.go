package agent

import (
	"errors"
	"maps"
	"slices"

	"countersign/engine/internal/toolbox"
	"countersign/engine/settings"
	"countersign/store/refusal"
)

// Security is the toolset that makes an agent the security agent, which may have no other.
const Security = "security"

// IsSecurity reports whether the agent has the restricted profile of the security agent.
func (a *Agent) IsSecurity() bool { return slices.Contains(a.Tools, Security) }

// Idle says why the agent takes no work from people and agents, or returns "".
func (a *Agent) Idle() string {
	switch {
	case a.Draft:
		return a.ID + " is a draft, and does no work; give it a trial, and then have it activated"
	case a.IsSecurity():
		return a.ID + " is the security agent, and only assesses findings, scripts and a daily sample of runs"
	}
	return ""
}

// CheckTrial refuses a trial by anyone but an approver, where it could use up the budget
// that keeps the security agent watching. The error is a [refusal.Error].
func (a *Agent) CheckTrial(byApprover bool) error {
	if byApprover || a.Draft || !a.IsSecurity() {
		return nil
	}
	return refusal.Errorf("only an approver can give %s a trial, as that spends the security agent's budget", a.ID)
}

// SecurityAgent returns the active security agent, or nil. Of several, it is the first.
func (r *Registry) SecurityAgent() *Agent {
	if i := slices.IndexFunc(r.Agents, func(a *Agent) bool { return a.IsSecurity() && !a.Draft }); i >= 0 {
		return r.Agents[i]
	}
	return nil
}

// Idle says why an id takes no work, for each idle agent and each former id.
func (r *Registry) Idle() map[string]string {
	idle := map[string]string{}
	maps.Copy(idle, r.Former)
	for _, a := range r.Agents {
		if why := a.Idle(); why != "" {
			idle[a.ID] = why
		}
	}
	return idle
}

// Sole returns the id of the agent that chats start with if none is set, or "". Hiring a
// second agent does not take that away from the first.
func Sole(agents []*Agent) string {
	working := slices.DeleteFunc(slices.Clone(agents), func(a *Agent) bool { return a.Idle() != "" })
	if len(working) > 1 {
		working = slices.DeleteFunc(working, func(a *Agent) bool { return a.activated })
	}
	if len(working) != 1 {
		return ""
	}
	return working[0].ID
}

// settleRoles adds the toolsets that others include, and holds the security agent to its profile.
func (a *Agent) settleRoles(file settings.Table, toolsets []toolbox.Set) error {
	forSecurity := []string{Security}
	for _, set := range toolsets {
		if set.Name == Security {
			forSecurity = append(forSecurity, set.Includes...)
		}
		for _, included := range set.Includes {
			if slices.Contains(a.Tools, set.Name) && !slices.Contains(a.Tools, included) {
				a.Tools = append(a.Tools, included)
			}
		}
	}
	if !a.IsSecurity() {
		return nil
	}
	var errs []error
	if slices.ContainsFunc(a.Tools, func(set string) bool { return !slices.Contains(forSecurity, set) }) {
		errs = append(errs, file.Errorf("tools", "has %q, which goes with no other toolset; remove the others", Security))
	}
	if a.DailyUSD == nil {
		errs = append(errs, file.Errorf("tools", "has %q, which needs a budget of its own; set daily_usd", Security))
	}
	return errors.Join(errs...)
}
