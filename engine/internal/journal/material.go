package journal

import "countersign/store"

// NotePrivate records that a conversation has read private material, which what names in
// words. The first such note stays.
func NotePrivate(tx *store.Tx, conversation int64, what string) error {
	if what == "" {
		return nil
	}
	return tx.Exec(`UPDATE conversations SET private_material = ? WHERE id = ? AND private_material = ''`, what, conversation)
}

// PrivateMaterial returns what [NotePrivate] has recorded, or "".
func PrivateMaterial(q store.Querier, conversation int64) (string, error) {
	return store.Value[string](q, `SELECT private_material FROM conversations WHERE id = ?`, conversation)
}
