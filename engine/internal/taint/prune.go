package taint

import (
	"errors"

	"countersign/store"
)

// keptAddresses is per conversation that never ends. Fetching an older one needs a person.
const keptAddresses = 2000

// TrimAddresses forgets all but a conversation's newest addresses.
func TrimAddresses(tx *store.Tx, conversation int64) error {
	return tx.Exec(`DELETE FROM taint_addresses WHERE rowid IN
		(SELECT rowid FROM taint_addresses WHERE conversation = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)`, conversation, keptAddresses)
}

// ForgetConversation drops what is known of a conversation whose last word is gone.
func ForgetConversation(tx *store.Tx, id int64) error {
	return errors.Join(Conversation(id).Drop(tx), tx.Exec(`DELETE FROM taint_addresses WHERE conversation = ?`, id))
}

// ForgetRun drops the count of fetches for the work that a deleted run began.
func ForgetRun(tx *store.Tx, id string) error {
	return tx.Exec(`DELETE FROM taint_fetches WHERE root = ?`, id)
}

// ForgetTask drops the marks of a deleted task.
func ForgetTask(tx *store.Tx, id string) error {
	return errors.Join(Task(id).Drop(tx), Result(id).Drop(tx))
}
