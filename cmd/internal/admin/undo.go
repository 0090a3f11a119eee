package admin

import (
	"strings"

	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/store"
	"countersign/store/refusal"
)

// undo takes back the file changes of the run or the earlier undo that the button names.
func (p *post) undo() (string, error) {
	var asked control.Undo
	err := p.Write(func(tx *store.Tx) (err error) {
		asked, err = p.Control.Undo(tx, p.By, p.Field("of"), relay.Address{})
		return err
	})
	if err != nil {
		return "", err
	}
	ended, err := p.Control.FinishUndo(p.Context(), p.DB, asked.ID)
	switch {
	case p.Context().Err() != nil:
		return "The undo takes longer, and goes on. Reload this page to see how it ends.", nil //nolint:nilerr // only the wait has ended
	case err != nil:
		return "", err
	case ended.State != control.UndoDone:
		return "", refusal.Error(strings.Join(ended.Lines, " "))
	}
	return ended.Lines[0], nil
}
