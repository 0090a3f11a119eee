package admin

import (
	"errors"
	"slices"
	"strings"

	"countersign/engine/module/page"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/refusal"
	"countersign/store/vault"
)

func (v *visit) secrets() (any, error) {
	data := struct {
		Secrets  []vault.Secret
		Slots    []vault.Slot
		Warnings []health.Result
	}{Warnings: v.Vault.Warnings()}
	var err, slotsErr error
	data.Secrets, err = vault.List(v.DB)
	data.Slots, slotsErr = vault.Slots(v.DB)
	return data, errors.Join(err, slotsErr)
}

func (p *post) changeSecret() (string, error) {
	name, value := strings.ToLower(p.Field("name")), p.Field("value")
	stored, missing := vault.Find(p.DB, name)
	if missing != nil && (p.Action() != "set" || !refusal.Is(missing)) {
		return "", missing
	}
	switch p.Action() {
	case "set":
		if missing == nil {
			return "", refusal.Errorf("there is a secret %q already; rotate it in the list", name)
		}
		binding, err := p.binding(nil)
		if err != nil {
			return "", err
		}
		return "Stored " + name + ".", p.Vault.Set(p.Context(), p.By.Audit, name, value, &binding)
	case "rotate":
		return "Rotated " + name + ". The new value is in use within seconds.", p.Vault.Set(p.Context(), p.By.Audit, name, value, nil)
	case "bind":
		binding, err := p.binding(stored.Agents)
		if err != nil {
			return "", err
		}
		return "Changed who may use " + name + ".", p.Write(func(tx *store.Tx) error { return vault.Bind(tx, p.By.Audit, name, binding) })
	}
	return "", page.ErrUnknownAction
}

// binding reads who may use a secret. It takes the agents that are bound already as they are, as
// the command line can bind one that is yet to come.
func (p *post) binding(bound []string) (vault.Binding, error) {
	list := func(field string) []string { return strings.Fields(strings.ReplaceAll(p.Field(field), ",", " ")) }
	b := vault.Binding{Agents: list("agents"), Hosts: list("hosts")}
	if err := b.Check(); err != nil {
		return b, err
	}
	for _, id := range b.Agents {
		if _, err := p.Agents().Named(id); err != nil && !slices.Contains(bound, strings.ToLower(id)) {
			return b, err
		}
	}
	if (len(b.Agents) == 0) != (len(b.Hosts) == 0) {
		return b, refusal.Errorf("no agent could use the secret that way; name both the agents and the hosts that they may send it to, or neither")
	}
	return b, nil
}
