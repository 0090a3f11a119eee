package vault

import (
	"context"
	"encoding/base64"
	"slices"
	"strings"

	"filippo.io/age"
)

// A slot outside the database holds the newest master key and, encrypted under it, the
// earlier ones. The earlier keys open older backups, even if the database is lost.
const (
	earlierPrefix = "earlier:"
	// maxEarlierKeys is the number of rotations after which the oldest key is forgotten.
	maxEarlierKeys = 1000
	maxSlotBytes   = 256 << 10
)

// packKeys returns what a slot holds. The earlier keys come newest first.
func packKeys(key *age.X25519Identity, earlier []string) (string, error) {
	newest := key.String()
	var kept []string
	for _, each := range earlier {
		if each != newest && !slices.Contains(kept, each) && len(kept) < maxEarlierKeys {
			kept = append(kept, each)
		}
	}
	if len(kept) == 0 {
		return newest, nil
	}
	sealed, err := seal(strings.Join(kept, "\n"), key.Recipient())
	if err != nil {
		return "", err
	}
	return newest + "\n" + earlierPrefix + base64.StdEncoding.EncodeToString(sealed), nil
}

// unpackKeys returns all that may be a key in a slot's content. Damage to the earlier keys does not hide the newest.
func unpackKeys(held string) []string {
	inClear, encoded, _ := strings.Cut(held, earlierPrefix)
	keys := strings.Fields(inClear)
	sealed, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	if err != nil || len(keys) == 0 {
		return keys
	}
	newest, err := age.ParseX25519Identity(keys[0])
	if err != nil {
		return keys
	}
	earlier, err := unseal(sealed, newest)
	if err != nil {
		return keys
	}
	return append(keys, strings.Fields(earlier)...)
}

// keysInSlots returns the keys in each slot that opens the vault without a person.
func (v *Vault) keysInSlots(ctx context.Context, h header) ([]string, error) {
	slots, err := Slots(v.db)
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, slot := range slices.DeleteFunc(slots, func(s Slot) bool { return s == Passphrase }) {
		held, err := v.readSlot(ctx, slot, h)
		if err != nil {
			continue
		}
		if _, err := currentKeyIn(held, h); err == nil {
			keys = append(keys, unpackKeys(held)...)
		}
	}
	return keys, ctx.Err()
}
