package journal

import (
	"cmp"
	"slices"

	"countersign/channel/relay"
	"countersign/store"
)

// maxAttachments is per answer.
const maxAttachments = 10

// RoomForAttachments returns how many more files the conversation's next answer can carry.
func RoomForAttachments(q store.Querier, conversation int64) (int, error) {
	attached, err := store.Value[int](q, `SELECT count(*) FROM attachments WHERE conversation = ?`, conversation)
	return max(0, maxAttachments-attached), err
}

// Attach keeps files for the conversation's next answer. It keeps none, and reports false,
// if that has no room for them all.
func Attach(tx *store.Tx, conversation int64, files []relay.File) (bool, error) {
	if len(files) == 0 {
		return true, nil
	}
	room, err := RoomForAttachments(tx, conversation)
	if err != nil || room < len(files) {
		return false, err
	}
	for _, f := range files {
		err := tx.Exec(`INSERT INTO attachments (conversation, name, file, size, data) VALUES (?, ?, ?, ?, x'')`,
			conversation, f.Name, f.ID, f.Size)
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// TakeAttachments returns the files kept for the conversation's answer, and forgets them.
func TakeAttachments(tx *store.Tx, conversation int64) ([]relay.File, error) {
	files, err := store.All(tx, func(f *relay.File) []any { return []any{&f.Name, &f.ID, &f.Size, &f.Data} },
		`DELETE FROM attachments WHERE conversation = ? RETURNING name, file, size, data`, conversation)
	slices.SortFunc(files, func(a, b relay.File) int { return cmp.Compare(a.Name, b.Name) })
	return files, err
}

// AttachedFiles returns the ids of the stored files that wait for an answer.
func AttachedFiles(q store.Querier) ([]string, error) {
	return store.Values[string](q, `SELECT file FROM attachments`)
}
