package journal

import "countersign/store"

// ReplaceContent stores the text and the files of an input that a run has taken, so that what has
// been made of a file is not made again after a crash.
func ReplaceContent(tx *store.Tx, in Input) error {
	return tx.Exec(`UPDATE inputs SET text = ?, files = ? WHERE id = ?`, tx.Scrub(in.Text), store.JSON(in.Files), in.ID)
}

// SaveTrigger stores the trigger of a run that began without one.
func SaveTrigger(tx *store.Tx, r Run) error {
	return tx.Exec(`UPDATE runs SET occasion = ? WHERE number = ? AND occasion = ''`, r.Trigger, r.Number)
}
