package control

import (
	"strings"

	"countersign/engine/script"
	"countersign/store"
)

// RemoveScript takes back a script's approval, also for an agent that no longer exists.
// A run that is under way goes on.
func (c *Control) RemoveScript(tx *store.Tx, by Actor, agent, name string) error {
	if err := by.mustBeApprover("remove a script"); err != nil {
		return err
	}
	return script.Remove(tx, by.Stamp, strings.ToLower(agent), name)
}
