package relay

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"strings"
	"time"

	"countersign/store"
)

// followGap is the most by which a forward or a file follows the words that it was sent with.
const followGap = 3 * time.Second

// remember records a person's message, and relates it to their earlier ones. It reports false
// for an edit that has changed no text, which some services send for a reaction.
func remember(tx *store.Tx, in *Incoming) (isNew bool, err error) {
	sum := sha256.Sum256([]byte(strings.TrimSpace(in.Text)))
	digest, sentAt := sum[:16], cmp.Or(in.SentAt, tx.Now)
	if in.Edited {
		var before []byte
		var addressed bool
		_, known, err := store.Maybe(tx, func(*struct{}) []any { return []any{&before, &addressed, &sentAt} },
			`DELETE FROM said WHERE channel = ? AND chat = ? AND account = ? AND message = ? RETURNING digest, addressed, sent_at`,
			in.Channel, in.Place.Chat, in.Account, in.Ref.ID)
		if err != nil {
			return false, err
		}
		isNew = !known || !bytes.Equal(before, digest) || in.Addressed && !addressed // a leading mention is no part of the text
		in.Addressed, in.Continues = in.Addressed || addressed, addressed
	} else if isNew = true; in.Forwarded || in.Text == "" && len(in.Files) > 0 {
		// An app sends the comment first, and only that can mention the bot.
		in.Continues, err = store.Value[bool](tx, `SELECT EXISTS (SELECT 1 FROM said WHERE channel = ? AND chat = ? AND account = ?
			AND sent_at >= ? AND thread = ? AND addressed)`, in.Channel, in.Place.Chat, in.Account, sentAt.Add(-followGap), in.Place.Thread)
		if err != nil {
			return false, err
		}
		in.Addressed = in.Addressed || in.Continues
	}
	return isNew, tx.Exec(`INSERT OR REPLACE INTO said VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		in.Channel, in.Place.Chat, in.Account, sentAt, in.Ref.ID, in.Place.Thread, digest, in.Addressed, tx.Now)
}
