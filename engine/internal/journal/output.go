package journal

import (
	"strings"

	"countersign/store"
	"countersign/store/text"
)

const (
	// MaxOutputBytes is the most that is kept of one call's output, half from each end.
	MaxOutputBytes = 4 << 20
	// outputsPerSubject keeps one run from filling the disk. The newest stay.
	outputsPerSubject = 20
)

// An Output is all that a call printed, with secrets masked.
type Output struct {
	Summary string `json:"summary"`
	Text    string `json:"text"`
}

// KeepOutput stores a call's output under its proposal's id, or else under its run's.
func KeepOutput(tx *store.Tx, subject string, o Output) error {
	if o.Text == "" {
		return nil
	}
	err := tx.Exec(`INSERT INTO outputs (subject, summary, text) VALUES (?, ?, ?)`, subject, tx.Scrub(o.Summary), text.Ends(o.Text, MaxOutputBytes))
	if err != nil {
		return err
	}
	return tx.Exec(`DELETE FROM outputs WHERE id IN (SELECT id FROM outputs WHERE subject = ? ORDER BY id DESC LIMIT -1 OFFSET ?)`,
		subject, outputsPerSubject)
}

// Outputs returns what is kept under the id of a proposal or a run, oldest first.
func Outputs(q store.Querier, subject string) ([]Output, error) {
	return store.All(q, func(o *Output) []any { return []any{&o.Summary, &o.Text} },
		`SELECT summary, text FROM outputs WHERE subject = ? ORDER BY id`, strings.ToLower(subject))
}

// HasOutputs reports whether [Outputs] would return any.
func HasOutputs(q store.Querier, subject string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM outputs WHERE subject = ?)`, subject)
}

// DeleteOutputs deletes those of a proposal or a run.
func DeleteOutputs(tx *store.Tx, subject string) error {
	return tx.Exec(`DELETE FROM outputs WHERE subject = ?`, subject)
}
