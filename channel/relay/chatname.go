package relay

import (
	"cmp"
	"strings"
	"unicode"

	"countersign/store"
	"countersign/store/text"
)

const longestChatName = 32

// noteChatName records the name of a listed person's room. Any member may be able to change that, and models are
// told it, so it is cut down to one short word.
func noteChatName(tx *store.Tx, in Incoming) error {
	words := strings.FieldsFunc(tx.Scrub(in.ChatName), func(r rune) bool {
		return !unicode.In(r, unicode.L, unicode.M, unicode.N) && !strings.ContainsRune("#_.", r)
	})
	if len(words) == 0 || in.Place.Direct {
		return nil
	}
	return tx.Exec(`INSERT INTO chat_names VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET name = excluded.name WHERE name != excluded.name`,
		in.Channel, in.Place.Chat, text.Shorten(strings.Join(words, "-"), longestChatName))
}

// RoomName returns what people call the room at the address, such as "#ops", or else its address.
func RoomName(q store.Querier, at Address) (string, error) {
	if strings.HasPrefix(at.Place.Chat, "#") {
		return at.Place.Chat, nil
	}
	name, _, err := store.Maybe(q, store.Column[string], `SELECT name FROM chat_names WHERE channel = ? AND chat = ?`, at.Channel, at.Place.Chat)
	return cmp.Or(name, at.chat()), err
}
