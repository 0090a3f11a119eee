package store

// ScrubValues masks the credentials in the string values of JSON that will be decoded again.
func (tx *Tx) ScrubValues(document string) string { return tx.db.Secrets.ScrubValues(document) }
