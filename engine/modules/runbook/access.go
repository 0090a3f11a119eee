package runbook

import (
	"slices"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/engine/agent"
	"countersign/engine/commands"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
)

// closedTo returns the runbook whose people keep the person from calling the named one with the run command:
// that one itself, or one of its steps. It returns "" if they may call it.
func (c Config) closedTo(person people.Person, name string) string {
	for _, each := range append([]string{name}, c.within(name)...) {
		if allowed := c[each].People; allowed != nil && !person.In(allowed) {
			return each
		}
	}
	return ""
}

// runnable returns the runbooks that the person may call with the run command, and that the policy does not deny.
func runnable(h *module.Host, q store.Querier, person people.Person) []string {
	settings, caller := h.Settings(), &agent.Agent{ID: approvals.ManualAgent(person.Name)}
	config := configOf(settings.Tables)
	return slices.DeleteFunc(config.names(), func(name string) bool {
		result, _ := settings.EvaluateDirect(q, caller, toolName(name), tool.Plan{}) // only reading the grants can fail, and they deny nothing
		return config.closedTo(person, name) != "" || result.Rule == approvals.Deny
	})
}

func mayRunSome(r *commands.Request) bool { return len(runnable(r.Host, r.Tx, r.By.Person)) > 0 }
