package control

import (
	"strings"

	"countersign/channel/people"
	"countersign/engine/memory"
	"countersign/store"
	"countersign/store/refusal"
)

// SetMemory adds or corrects an agent's entry. A marked entry stays marked, as a
// correction may have left foreign text in it.
func (c *Control) SetMemory(tx *store.Tx, by Actor, agent, key, text string) error {
	if err := by.mustBeApprover("change a memory"); err != nil {
		return err
	}
	a, err := c.Agents().Named(agent)
	if err != nil {
		return err
	}
	before, err := memory.Get(tx, a.ID, key)
	if err != nil && !refusal.Is(err) {
		return err
	}
	e := memory.Named(a.ID, key)
	if e.Person != "" && before.Key == "" {
		if _, err := people.Named(tx, e.Person); err != nil {
			return err
		}
	}
	e.Text, e.Source = text, before.Source
	return memory.Save(tx, by.Stamp, e)
}

// ForgetMemory deletes an entry, also one of an agent that no longer exists.
func (c *Control) ForgetMemory(tx *store.Tx, by Actor, agent, key string) error {
	if err := by.mustBeApprover("delete a memory"); err != nil {
		return err
	}
	return memory.Forget(tx, by.Stamp, strings.ToLower(agent), key)
}
