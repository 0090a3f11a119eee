package engine

import (
	"context"

	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
)

// storeFiles puts the files of an outcome in the database, ahead of the transaction that records
// it. The call has taken effect by now, so a file that cannot be stored only adds to its text.
func (e *Engine) storeFiles(ctx context.Context, o workflow.Outcome) workflow.Outcome {
	for _, file := range o.Files {
		stored, err := relay.StoreFile(ctx, e.db, file)
		if err != nil {
			o.Text += "\nError: a file will not go out with your answer after all: " + err.Error() + "."
			continue
		}
		o.Stored = append(o.Stored, stored)
	}
	return o
}

// storeFilesIfRoom stores nothing that the answer cannot carry, or a run could fill the disk.
func (c *gatedCall) storeFilesIfRoom(o workflow.Outcome) (workflow.Outcome, error) {
	if len(o.Files) == 0 {
		return o, nil
	}
	room, err := journal.RoomForAttachments(c.db, c.conversation.ID)
	if err != nil {
		return o, err
	}
	if room < len(o.Files) {
		o.Text = workflow.NoRoomForFiles
		return o, nil
	}
	return c.storeFiles(c.service, o), nil
}
