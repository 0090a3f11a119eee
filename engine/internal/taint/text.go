package taint

import (
	"strings"

	"countersign/store"
)

// MarkText is [Carrier.Mark] for a carrier that people can move by hand. The mark also holds
// for its text, under whatever name that turns up, until a person clears it.
func (c Carrier) MarkText(tx *store.Tx, source, text string) error {
	if err := c.Mark(tx, source); err != nil {
		return err
	}
	return tx.Exec(`INSERT OR IGNORE INTO taint_texts SELECT ?, number FROM taint_marks WHERE kind = ? AND agent = ? AND name = ?`,
		digest(strings.TrimSpace(text)), c.Kind, c.Agent, c.Name)
}

// SourceOfText is [Carrier.Source] for a carrier that [Carrier.MarkText] marks.
func (c Carrier) SourceOfText(q store.Querier, text string) (string, error) {
	if source, err := c.Source(q); err != nil || source != "" {
		return source, err
	}
	source, _, err := store.Maybe(q, store.Column[string], `SELECT source FROM taint_texts JOIN taint_marks ON number = mark WHERE digest = ?`,
		digest(strings.TrimSpace(text)))
	return source, err
}
