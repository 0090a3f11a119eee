package relay

import (
	"countersign/channel"
	"countersign/store"
	"countersign/store/audit"
)

// A chat whose id changes keeps its first id inside the program, so that conversations,
// tasks and configured addresses go on working. Only the adapter sees the new one.

func (l *Conn) recordMove(tx *store.Tx, from, to string) error {
	if to == "" || to == from {
		return nil
	}
	err := tx.Exec(`UPDATE moved_chats SET now_at = ? WHERE channel = ? AND now_at = ?`, to, l.name, from)
	if err != nil {
		return err
	}
	isNew, err := tx.Changed(`INSERT OR IGNORE INTO moved_chats (channel, chat, now_at) VALUES (?, ?, ?)`, l.name, from, to)
	if err != nil || !isNew {
		return err
	}
	return audit.Append(tx, audit.System("relay"), "chat.moved", l.name, audit.Detail{"from": from, "to": to})
}

// whereNow returns the place as the service knows it today.
func (l *Conn) whereNow(at channel.Place) (channel.Place, error) {
	if at.Direct {
		return at, nil
	}
	var err error
	at.Chat, err = store.Value[string](l.db, `SELECT coalesce(max(now_at), ?2) FROM moved_chats WHERE channel = ?1 AND chat = ?2`, l.name, at.Chat)
	return at, err
}

// firstKnownAs is the reverse of whereNow.
func (l *Conn) firstKnownAs(q store.Querier, at channel.Place) (channel.Place, error) {
	if at.Direct {
		return at, nil
	}
	var err error
	at.Chat, err = store.Value[string](q, `SELECT coalesce(
		(SELECT chat FROM moved_chats WHERE channel = ?1 AND now_at = ?2 ORDER BY id LIMIT 1), ?2)`, l.name, at.Chat)
	return at, err
}
