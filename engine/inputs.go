package engine

import (
	"cmp"
	"crypto/rand"

	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/text"
)

// absorb makes messages of a run's inputs. Each carries its time, as the system prompt
// must stay the same from byte to byte for the provider's cache.
func (e *Engine) absorb(tx *store.Tx, run journal.Run, inputs []journal.Input) error {
	for _, in := range inputs {
		material := workflow.Material{Source: in.Source}
		if len(in.Files) > 0 {
			material = workflow.Material{Source: cmp.Or(in.Source, "a file that was sent in chat"), Private: "an upload"}
		}
		if err := workflow.Receive(tx, run.Conversation, material); err != nil {
			return err
		}
		sent := "[" + text.Time(in.CreatedAt, e.Settings().Zone) + "] "
		message := model.Message{Role: model.RoleUser, Content: sent + tx.Scrub(in.Text), Images: in.Images}
		if in.News {
			message.CallID = newCallID()
		}
		if err := journal.Append(tx, run, journal.Entry{Message: message, TextStart: len(sent), News: in.News}); err != nil {
			return err
		}
	}
	return journal.DropInputsOf(tx, run)
}

// newCallID returns an id of the length that the strictest provider takes.
func newCallID() string { return rand.Text()[:9] }
