package vault

import (
	"context"
	"errors"
	"slices"

	"countersign/store/checkup"
)

// Checks tries each slot that needs no person.
func (v *Vault) Checks(ctx context.Context) []checkup.Finding {
	h, exists, err := loadHeader(v.db)
	slots, slotsErr := Slots(v.db)
	if err := errors.Join(err, slotsErr); err != nil {
		return []checkup.Finding{checkup.Failure("vault", err.Error(), "Mend the database first.")}
	}
	if !exists {
		return []checkup.Finding{checkup.Good("vault", "There is none, and env: and file: credentials need none.")}
	}
	var findings []checkup.Finding
	opened := false
	for _, slot := range slots {
		name := "vault:" + string(slot)
		if slot == Passphrase {
			findings = append(findings, checkup.Good(name, "A recovery passphrase is set."))
			continue
		}
		if err := v.opens(ctx, slot, h); err != nil {
			findings = append(findings, checkup.Warning(name, "It does not open from here: "+err.Error()+".", v.remedy(slot)))
			continue
		}
		opened = true
		findings = append(findings, checkup.Good(name, "It opens."))
	}
	if !opened {
		findings = append(findings, checkup.Failure("vault", "No slot opens without a person, so the service cannot start from here.", "Mend a slot, as its own finding says."))
	}
	return append(findings, v.Warnings()...)
}

// Warnings returns what is unwise about the slots. It opens none.
func (v *Vault) Warnings() []checkup.Finding {
	slots, _ := Slots(v.db) // Checks reports a database that cannot be read
	var findings []checkup.Finding
	if slices.Contains(slots, File) {
		findings = append(findings, checkup.Warning("vault:plain-key", "The master key is in a plain file, "+v.KeyFile()+", so a copy of the home opens every secret.",
			"Run `countersign secret slot add keyring` or `… add systemd`, then `countersign secret slot rm file`."))
	}
	if len(slots) > 0 && !slices.Contains(slots, Passphrase) {
		findings = append(findings, checkup.Warning("vault:recovery", "There is no recovery passphrase, so the secrets are lost with this machine's copy of the key.",
			"Run `countersign secret slot add passphrase`."))
	}
	return findings
}
