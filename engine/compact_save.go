package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"countersign/channel"
	"countersign/engine/internal/scene"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/tools/memories"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

const (
	mostSaves = 10

	saveFirst = "[Countersign] The messages above are about to be replaced by a summary. Call memory_save for each fact in them that will " +
		"matter in other conversations and that you have not saved. If there is none, answer \"none\"."
	savingNote = "[Older messages are about to be summarised, so I am saving what should last. Then I go on with the request.]"
)

// maySaveFirst reports false if saving could use up the run before its summary, as every
// later run would then end the same way. It also does if the last step was a saving one:
// each adds a step to cut off, so compactions could follow each other without end.
func (r *runner) maySaveFirst() bool {
	const steps = 3 // to save, to summarise and to go on
	limits := r.agent.Limits
	worst := r.run.PromptTokens + r.run.CompletionTokens + r.compaction.transcriptRoom() + limits.ResponseTokens
	if r.run.Steps+steps > limits.Steps || worst >= limits.RunTokens {
		return false
	}
	for _, e := range slices.Backward(r.history.Current()) {
		if e.Role == model.RoleAssistant {
			return e.Content != savingNote
		}
	}
	return true
}

// saveMemories makes the model's calls a step of the run, so that they pass the gate.
// The compaction goes on without those that fail here, and the chat is told.
func (r *runner) saveMemories(ctx context.Context, save *toolbox.Tool) error {
	answer, err := r.complete(ctx, model.Request{
		Messages: []model.Message{
			{Role: model.RoleSystem, Content: r.db.Secrets.Scrub(systemPrompt(r.agent))},
			{Role: model.RoleUser, Content: r.history.Transcript(r.compaction.cut, r.compaction.transcriptRoom()) + "\n\n" + saveFirst},
		},
		Tools: []model.ToolSpec{{Name: save.Name, Description: save.Description, Schema: save.Schema}},
	})
	if err != nil || answer.cutOff {
		return err
	}
	leaks, step := r.noteLeaks(answer.Message), scrubMessage(answer.Message, r.db.Secrets.Scrub)
	var missed string
	switch step.Calls, missed = r.freeSaves(ctx, save, step.Calls); {
	case answer.failure != nil:
		missed = answer.failure.Error()
	case answer.Truncated:
		missed = "its answer was cut off at limits.response_tokens"
	}
	record := func(tx *store.Tx) error {
		if leaks != nil {
			if err := leaks(tx); err != nil {
				return err
			}
		}
		return r.tellOfUnsaved(tx, missed)
	}
	if len(step.Calls) == 0 {
		return r.commit(record, nil)
	}
	for i, call := range step.Calls {
		if r.history.HasCall(call.ID) {
			step.Calls[i].ID = rand.Text()[:9] // the length that the strictest provider takes
		}
	}
	step.Content = savingNote
	return r.commit(record, &step)
}

// freeSaves returns the saves that can be made, and why one of the others cannot. A card
// that nobody's request has led to would end the run's turn, and so would many refusals.
func (r *runner) freeSaves(ctx context.Context, save *toolbox.Tool, calls []model.Call) (free []model.Call, missed string) {
	ctx = scene.With(ctx, r.scene(r.run.ID))
	for _, call := range calls {
		if call.Name != save.Name {
			continue
		}
		var plan tool.Plan
		call.Arguments = memories.Unshared(call.Arguments)
		args, err := save.Check(call.Arguments)
		if err == nil {
			plan, err = save.Plan(ctx, r.callFor(r.agent, r.conversation.Owner(), r.stamp(), args, ""))
		}
		switch {
		case err != nil:
			missed = err.Error()
		case plan.AlwaysApprove != "":
			missed = "an entry would need approval, as " + plan.AlwaysApprove
		case len(free) == mostSaves:
			missed = fmt.Sprintf("it had more than %d entries, which is the limit", mostSaves)
		default:
			free = append(free, call)
		}
	}
	return free, missed
}

func (r *runner) tellOfUnsaved(tx *store.Tx, cause string) error {
	if cause == "" {
		return nil
	}
	cause = text.Line(tx.Scrub(cause), 400)
	return errors.Join(audit.Append(tx, r.stamp(), "memory.unsaved", r.run.ID, audit.Detail{"cause": cause}),
		r.flow.Tell(tx, r.run, r.conversation, channel.Plain("⚠️ Before older messages were summarised, "+r.agent.ID+" could not save all that it should remember: "+cause)))
}
