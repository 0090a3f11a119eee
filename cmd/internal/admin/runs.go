package admin

import (
	"strings"

	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/refusal"
)

func (v *visit) run() (any, error) {
	var data struct {
		control.RunReport
		Files   control.RunFiles
		Journal []model.Message
	}
	var err error
	if data.RunReport, err = control.ReportOnRun(v.DB, v.PathValue("id")); err != nil {
		return nil, err
	}
	if data.Files, err = v.Control.FilesOf(v.DB, data.Run); err != nil {
		return nil, err
	}
	data.Journal, err = control.Journal(v.DB, data.Run)
	return data, err
}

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
		return "The undo takes longer, and goes on. This page shows how it ends.", nil //nolint:nilerr // only the wait has ended
	case err != nil:
		return "", err
	case ended.State != control.UndoDone:
		return "", refusal.Error(strings.Join(ended.Lines, " "))
	}
	return ended.Lines[0], nil
}

func (v *visit) output() (_ any, err error) {
	data := struct {
		ID      string
		Outputs []control.Output
	}{ID: v.PathValue("id")}
	data.Outputs, err = control.Outputs(v.DB, data.ID)
	return data, err
}
