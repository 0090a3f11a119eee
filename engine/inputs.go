package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"countersign/engine/internal/chatcontext"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/text"
)

// absorb makes messages of a run's inputs. Each carries its time, as the system prompt
// must stay the same from byte to byte for the provider's cache.
func (e *Engine) absorb(tx *store.Tx, run journal.Run, inputs []journal.Input) error {
	zone, err := e.zoneIn(tx, run.Conversation)
	if err != nil {
		return err
	}
	for _, in := range inputs {
		material := workflow.Material{Source: in.Source}
		if len(in.Files) > 0 {
			material = workflow.Material{Source: cmp.Or(in.Source, "a file that was sent in chat"), Private: "an upload"}
		}
		if err := workflow.Receive(tx, run.Conversation, material); err != nil {
			return err
		}
		sent := "[" + text.Time(in.CreatedAt, zone) + "] "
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

// zoneIn returns the time zone of a conversation's person.
func (e *Engine) zoneIn(q store.Querier, conversation int64) (*time.Location, error) {
	settings := e.Settings()
	if len(settings.Locales) == 0 {
		return settings.Zone, nil
	}
	c, err := journal.GetConversation(q, conversation)
	return settings.ZoneOf(c.With.Person), err
}

// mustFetch reports whether a run needs something from its messenger before it can make messages of the inputs.
func (e *Engine) mustFetch(q store.Querier, run journal.Run, inputs []journal.Input) (bool, error) {
	if hasFiles(inputs) || !slices.ContainsFunc(inputs, func(in journal.Input) bool { return in.InThread }) {
		return hasFiles(inputs), nil
	}
	c, err := journal.GetConversation(q, run.Conversation)
	conn := e.conn(c.With.Channel)
	return conn != nil && conn.ReadsThreads(), err
}

// fetchInputs makes messages of the inputs that the run has taken, with their thread and their files.
func (r *runner) fetchInputs(ctx context.Context) error {
	if err := r.readThread(ctx); err != nil {
		return err
	}
	return r.fetchUploads(ctx)
}

// readThread puts the thread so far in front of the first input that was written in it.
func (r *runner) readThread(ctx context.Context) error {
	inputs, err := journal.InputsOf(r.DB, r.run)
	first, conn := slices.IndexFunc(inputs, func(in journal.Input) bool { return in.InThread }), r.conn(r.conversation.With.Channel)
	if err != nil || first < 0 || conn == nil {
		return err
	}
	messages, failure := conn.ReadThread(ctx, r.conversation.With.Place, chatcontext.ThreadMessages)
	if ctx.Err() != nil {
		return r.service.Err()
	}
	return r.DB.WriteRetry(r.service, func(tx *store.Tx) error {
		in := inputs[first]
		thread, err := chatcontext.Thread(tx, r.conversation, messages)
		if err != nil {
			return err
		}
		if failure != nil {
			thread.Text = "[The thread so far could not be read.]\n"
			if err := r.warn(tx, r.run.Agent+" goes on without this thread's earlier messages, which could not be read. "+text.Sentence(failure.Error())); err != nil {
				return err
			}
		}
		thread.AddTo(&in, "[The new message]\n")
		return journal.SetInputText(tx, in)
	})
}
