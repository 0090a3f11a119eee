package people

import "countersign/store"

// remember records whose an account is, for the time after it has been taken from them.
func remember(tx *store.Tx, name, channel, account string) error {
	return tx.Exec(`INSERT OR IGNORE INTO known_accounts VALUES (?, ?, ?)`, channel, account, name)
}

// WasRemoved reports whether an account has been listed, and is nobody's now.
func WasRemoved(q store.Querier, channel, account string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM known_accounts WHERE channel = ?1 AND account = ?2)
		AND NOT EXISTS (SELECT 1 FROM accounts WHERE channel = ?1 AND account = ?2)`, channel, account)
}

// Owns reports whether the account is that person's now.
func Owns(q store.Querier, name, channel, account string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM accounts WHERE channel = ? AND account = ? AND person = ?)`,
		channel, account, name)
}

// HasOwned reports whether the account is or was that person's. One who was removed and
// listed again counts as another person.
func HasOwned(q store.Querier, name, channel, account string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM known_accounts WHERE channel = ? AND account = ? AND person = ?)`,
		channel, account, name)
}
