package admin

import (
	"errors"
	"strings"

	"countersign/store/health"
	"countersign/store/refusal"
	"countersign/store/vault"
)

func (v *visit) secrets() (any, error) {
	page := struct {
		Secrets  []vault.Secret
		Slots    []vault.Slot
		Warnings []health.Result
	}{Warnings: v.Vault.Warnings()}
	var err, slotsErr error
	page.Secrets, err = vault.List(v.DB)
	page.Slots, slotsErr = vault.Slots(v.DB)
	return page, errors.Join(err, slotsErr)
}

func (p *post) changeSecret() (string, error) {
	name, value := strings.ToLower(p.field("name")), p.field("value")
	switch p.field("action") {
	case "set":
		if _, err := vault.Find(p.DB, name); err == nil {
			return "", refusal.Errorf("there is a secret %q already; rotate it in the list", name)
		}
		list := func(field string) []string { return strings.Fields(strings.ReplaceAll(p.field(field), ",", " ")) }
		return "Stored " + name + ".", p.Vault.Set(p.Context(), p.by.Stamp, name, value, &vault.Binding{Agents: list("agents"), Hosts: list("hosts")})
	case "rotate":
		if _, err := vault.Find(p.DB, name); err != nil {
			return "", err
		}
		return "Rotated " + name + ". The new value is in use within seconds.", p.Vault.Set(p.Context(), p.by.Stamp, name, value, nil)
	}
	return "", errUnknownAction
}
