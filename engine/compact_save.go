package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"countersign/channel"
	"countersign/engine/internal/toolbox"
	"countersign/engine/model"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

const (
	mostSaves = 10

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
			return !e.Saving
		}
	}
	return true
}

// saveFirst makes the model's calls a step of the run, so that they pass the gate.
// The compaction goes on without those that fail here, and the chat is told.
func (r *runner) saveFirst(ctx context.Context, save *toolbox.Tool, how module.Saving) error {
	answer, err := r.complete(ctx, model.Request{
		Messages: []model.Message{
			{Role: model.RoleSystem, Content: r.DB.Secrets.Scrub(systemPrompt(r.agent))},
			{Role: model.RoleUser, Content: r.history.Transcript(r.compaction.cut, r.compaction.transcriptRoom()) + "\n\n" + how.Instruction},
		},
		Tools: []model.ToolSpec{{Name: save.Name, Description: save.Description, Schema: save.Schema}},
	})
	if err != nil || answer.cutOff {
		return err
	}
	leaks, step := r.noteLeaks(answer.Message), scrubMessage(answer.Message, r.DB.Secrets.Scrub)
	var missed string
	switch step.Calls, missed = r.freeSaves(ctx, save, how, step.Calls); {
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
	step.Content, step.Saving = savingNote, true
	return r.commit(record, &step)
}

// freeSaves returns the saves that can be made, and why one of the others cannot. A card
// that nobody's request has led to would end the run's turn, and so would many refusals.
func (r *runner) freeSaves(ctx context.Context, save *toolbox.Tool, how module.Saving, calls []model.Call) (free []model.Call, missed string) {
	for _, call := range calls {
		if call.Name != save.Name {
			continue
		}
		var plan tool.Plan
		call.Arguments = how.Restrict(call.Arguments)
		args, err := save.Check(call.Arguments)
		if err == nil {
			plan, err = save.Plan(ctx, r.gate.Input(r.newCall(), r.actor(), args))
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
	return errors.Join(audit.Append(tx, r.actor(), "memory.unsaved", r.run.ID, audit.Detail{"cause": cause}),
		r.Workflow.Tell(tx, r.run, r.conversation, channel.Plain("⚠️ Before older messages were summarised, "+r.agent.ID+" could not save all that it should remember: "+cause)))
}
