package journal

import (
	"cmp"
	"slices"
	"time"

	"countersign/channel/relay"
	"countersign/engine/model"
	"countersign/store"
)

// An Entry is one stored message, with notes for the engine that are never sent to a model.
type Entry struct {
	Run int64 `json:"-"`
	model.Message
	// TextStart is where a user message's own text begins, after the time that the engine puts first.
	TextStart int `json:"text_start,omitempty"`
	// Saving marks the step in which an agent saves what matters before a summary.
	Saving bool `json:"saving,omitempty"`
	// News marks an input that is sent as the result of a call with the message's CallID.
	News bool `json:"news,omitempty"`
	// Deferred marks the result of a call that was not made, as a person had written meanwhile.
	Deferred bool `json:"deferred,omitempty"`
	// Excerpt is shown in place of a Content that does not fit. It holds for one run, and is not stored.
	Excerpt string `json:"-"`
}

// Shown returns the message as the model gets it.
func (e Entry) Shown() model.Message {
	e.Content = cmp.Or(e.Excerpt, e.Content)
	return e.Message
}

// Speaker returns the role in which the model gets the message.
func (e Entry) Speaker() model.Role {
	if e.News {
		return model.RoleTool
	}
	return e.Role
}

// Append adds a message to the run's conversation.
func Append(tx *store.Tx, r Run, e Entry) error {
	if err := keepImages(tx, r.Conversation, e.Images); err != nil {
		return err
	}
	return tx.Exec(`INSERT INTO messages (conversation, run, role, body, created_at) VALUES (?, ?, ?, ?, ?)`,
		r.Conversation, r.Number, e.Role, store.JSON(e), tx.Now)
}

// History returns a conversation's messages from one run to another, both included.
func History(q store.Querier, conversation, firstRun, lastRun int64) ([]Entry, error) {
	return store.All(q, func(e *Entry) []any { return []any{&e.Run, store.JSON(e)} },
		`SELECT run, body FROM messages WHERE conversation = ? AND run BETWEEN ? AND ? ORDER BY run, id`, conversation, firstRun, lastRun)
}

// A TimedEntry is a message with the time at which it was stored.
type TimedEntry struct {
	Entry
	At time.Time
}

// Spoken returns a run's newest messages other than the results of its calls, oldest first.
func Spoken(q store.Querier, r Run, limit int) ([]TimedEntry, error) {
	entries, err := store.All(q, func(e *TimedEntry) []any { return []any{&e.At, store.JSON(&e.Entry)} },
		`SELECT created_at, body FROM messages WHERE conversation = ? AND run = ? AND role != 'tool' ORDER BY id DESC LIMIT ?`, r.Conversation, r.Number, limit)
	slices.Reverse(entries)
	return entries, err
}

// LastRunIn returns the id of the conversation's latest run that has a message, or "".
func LastRunIn(q store.Querier, conversation int64) (string, error) {
	return store.Value[string](q, `SELECT coalesce('r' || max(run), '') FROM messages WHERE conversation = ?`, conversation)
}

// keptImages is per conversation. A request shows fewer.
const keptImages = 32

// keepImages stores the images that carry their bytes, and deletes the oldest beyond keptImages.
func keepImages(tx *store.Tx, conversation int64, images []model.Image) error {
	for _, image := range images {
		if image.Data == nil {
			continue
		}
		if err := tx.Exec(`INSERT OR IGNORE INTO images (conversation, id, data) VALUES (?, ?, ?)`, conversation, image.ID, image.Data); err != nil {
			return err
		}
		err := tx.Exec(`DELETE FROM images WHERE number IN (SELECT number FROM images WHERE conversation = ? ORDER BY number DESC LIMIT -1 OFFSET ?)`,
			conversation, keptImages)
		if err != nil {
			return err
		}
	}
	return nil
}

// ImageData returns an image's bytes, unless they are no longer kept.
func ImageData(q store.Querier, conversation int64, id string) (data []byte, kept bool, err error) {
	return store.Maybe(q, store.Column[[]byte], `SELECT data FROM images WHERE conversation = ? AND id = ?`, conversation, id)
}

// DropImages forgets the bytes of images that will not be shown again.
func DropImages(tx *store.Tx, conversation int64, images []model.Image) error {
	for _, image := range images {
		if err := tx.Exec(`DELETE FROM images WHERE conversation = ? AND id = ?`, conversation, image.ID); err != nil {
			return err
		}
	}
	return nil
}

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
