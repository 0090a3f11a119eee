package vault

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"filippo.io/age"

	"countersign/store/health"
)

// Checks tries each slot that needs no person.
func (v *Vault) Checks(ctx context.Context) []health.Result {
	h, exists, err := loadHeader(v.db)
	slots, slotsErr := Slots(v.db)
	if err := errors.Join(err, slotsErr); err != nil {
		return []health.Result{health.Unreadable("vault", err)}
	}
	if !exists {
		return []health.Result{health.Good("vault", "There is none, and env: and file: credentials need none.")}
	}
	var results []health.Result
	var key *age.X25519Identity
	for _, slot := range slots {
		name := "vault:" + string(slot)
		if slot == Passphrase {
			results = append(results, health.Good(name, "A recovery passphrase is set."))
			continue
		}
		held, err := v.openSlot(ctx, slot, h)
		if err != nil {
			results = append(results, health.Warning(name, "It does not open from here: "+err.Error()+".", v.remedy(slot)))
			continue
		}
		key = held
		results = append(results, health.Good(name, "It opens."))
	}
	if key == nil {
		results = append(results, health.Failure("vault", "No slot opens without a person, so the service cannot start from here.", "Mend a slot, as its own finding says."))
	} else {
		results = append(results, v.checkSecrets(key)...)
	}
	return append(results, v.Warnings()...)
}

func (v *Vault) checkSecrets(key *age.X25519Identity) []health.Result {
	all, err := List(v.db)
	if err != nil {
		return []health.Result{health.Unreadable("vault", err)}
	}
	var results []health.Result
	for _, s := range all {
		if _, err := unseal(s.sealed, key); err != nil {
			results = append(results, health.Failure("vault:secret", "The secret "+s.Name+" cannot be decrypted.", "Run `countersign secret set "+s.Name+"`."))
		}
	}
	return results
}

// Warnings returns what is unwise about the slots. It opens none.
func (v *Vault) Warnings() []health.Result {
	slots, _ := Slots(v.db) // Checks reports a database that cannot be read
	var results []health.Result
	if slices.Contains(slots, File) {
		results = append(results, health.Warning("vault:plain-key", "The master key is in a plain file, "+v.KeyFile()+", so a copy of the home opens every secret.",
			"Run `countersign secret slot add keyring` or `… add systemd`, then `countersign secret slot rm file`."))
	}
	if info, err := os.Stat(v.KeyFile()); err == nil && info.Mode().Perm()&0o077 != 0 {
		results = append(results, health.Warning("vault:key-mode", "Other users may read "+v.KeyFile()+".",
			"Run `chmod 600` on it, and `countersign secret rotate` if anyone could have."))
	}
	strays := v.filesWithPrefix(keyFileName + strayMark)
	if _, err := os.Lstat(v.KeyFile()); err == nil && !slices.Contains(slots, File) {
		strays = append(strays, v.KeyFile())
	}
	if len(strays) > 0 {
		results = append(results, health.Warning("vault:stray-key", "A key that no slot uses lies in clear in "+strings.Join(strays, ", ")+".",
			"Move it out of the home if a backup needs it, or else delete it."))
	}
	if _, hasRecoveryKey, _ := FindRecoveryKey(v.db); len(slots) > 0 && !slices.Contains(slots, Passphrase) && !hasRecoveryKey {
		results = append(results, health.Warning("vault:recovery",
			"There is no recovery passphrase or key, so the secrets are lost with this machine's copy of the master key.",
			"Run `countersign secret recovery-key`."))
	}
	return results
}
