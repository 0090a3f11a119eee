package agentadmin

import (
	"strings"

	"countersign/engine/agent"
	"countersign/store/refusal"
	"countersign/store/text"
)

const pinSeparator = " key="

// Pin returns the precondition of a call that is about an agent. It ties the call to that agent,
// whatever has its id by the time that the call is approved.
func Pin(a *agent.Agent, state string) string { return state + pinSeparator + a.Key() }

// Pinned returns the present id of the agent that a call named as id when it was planned.
func Pinned(registry *agent.Registry, precondition, id string) (string, error) {
	_, key, pinned := strings.Cut(precondition, pinSeparator)
	if a := registry.Get(strings.ToLower(id)); !pinned || a != nil && (a.Key() == key || a.ID == key) {
		return id, nil
	}
	for _, a := range registry.Agents {
		if a.Key() == key {
			return a.ID, nil
		}
	}
	return "", refusal.Errorf("nothing changed: the agent %s that the card was about no longer exists", text.Line(id, 60))
}
