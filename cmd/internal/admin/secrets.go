package admin

import (
	"errors"
	"strings"

	"countersign/engine/module/page"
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
	switch p.Field("action") {
	case "set":
		if _, err := vault.Find(p.DB, name); err == nil {
			return "", refusal.Errorf("there is a secret %q already; rotate it in the list", name)
		}
		list := func(field string) []string { return strings.Fields(strings.ReplaceAll(p.Field(field), ",", " ")) }
		return "Stored " + name + ".", p.Vault.Set(p.Context(), p.By.Audit, name, value, &vault.Binding{Agents: list("agents"), Hosts: list("hosts")})
	case "rotate":
		if _, err := vault.Find(p.DB, name); err != nil {
			return "", err
		}
		return "Rotated " + name + ". The new value is in use within seconds.", p.Vault.Set(p.Context(), p.By.Audit, name, value, nil)
	}
	return "", page.ErrUnknownAction
}
