package engine

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"countersign/approvals/guard"
	"countersign/engine/budget"
	"countersign/engine/internal/journal"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// askModel takes a step that is a model call.
func (r *runner) askModel(ctx context.Context) error {
	limits := r.agent.Limits
	if r.run.Steps >= limits.Steps {
		return limit("limits.steps", "it reached its limit of %s", text.Count(limits.Steps, "step"))
	}
	if used := r.run.PromptTokens + r.run.CompletionTokens; used >= limits.RunTokens {
		return limit("limits.run_tokens", "it used %d tokens, and its limit is %d", used, limits.RunTokens)
	}
	if err := r.makeRoom(); err != nil {
		return err
	}
	if r.compaction != nil {
		return r.compact(ctx)
	}
	request, err := r.request()
	if err != nil {
		return err
	}
	answer, err := r.complete(ctx, request)
	retried := r.overflowed
	r.overflowed = answer.overflowed()
	switch {
	case err != nil || answer.cutOff:
		return err
	case r.overflowed && !retried && r.beginCompaction(r.history.Size()/2):
		return r.commit(nil, nil)
	case answer.failure != nil:
		return &ending{state: journal.Failed, cause: "the model failed: " + answer.failure.Error()}
	}
	if err := r.tellOfUnseen(answer.Withheld); err != nil {
		return err
	}
	leaks := r.noteLeaks(answer.Message)
	message := scrubMessage(answer.Message, r.DB.Secrets.Scrub)
	if answer.Truncated {
		end := limit("limits.response_tokens", "its answer was cut off at the limit of %d tokens", limits.ResponseTokens)
		end.reply = &message
		return end
	}
	if len(message.Calls) == 0 {
		return &ending{state: journal.Done, reply: &message}
	}
	return r.commit(leaks, &message)
}

// A modelAnswer is what came of one model call.
type modelAnswer struct {
	model.Reply
	failure error
	// cutOff means that the run or the service is ending. The step has been stored.
	cutOff bool
}

func (a modelAnswer) overflowed() bool {
	var refusal *model.Error
	return errors.As(a.failure, &refusal) && refusal.Kind == model.Overflow
}

// complete is the one way to a model, so that every call is reserved and booked. The
// caller's next commit settles the reservation.
func (r *runner) complete(ctx context.Context, request model.Request) (a modelAnswer, err error) {
	request.MaxTokens, request.Scrub = r.agent.Limits.ResponseTokens, r.DB.Secrets.Scrub
	request, withheld, err := r.loadImages(request)
	if err != nil {
		return a, err
	}
	completer := r.Model(r.agent.ID)
	meter := &callMeter{runner: r}
	if pricer, ok := completer.(budget.Priced); ok && request.Model != "" {
		meter.rate = pricer.RateOf(ctx, request.Model) // a named model has no fallbacks
	} else if ok {
		meter.rate = pricer.Rate(ctx)
	}
	meter.worst, request.Meter = meter.rate.Worst(request), meter
	if err := r.reserve(meter.worst); err != nil {
		return a, err
	}
	r.run.Steps++
	a.Reply, a.failure = completer.Complete(ctx, request)
	if err := meter.finish(a.Usage); err != nil {
		return a, err
	}
	if len(withheld) > 0 {
		maps.Copy(withheld, a.Withheld)
		a.Withheld = withheld
	}
	if a.failure != nil && r.service.Err() != nil {
		// The call is billed although it was cut off, and is made again at the next start.
		r.run.Steps--
	}
	if a.cutOff = a.failure != nil && (r.service.Err() != nil || ctx.Err() != nil); a.cutOff {
		return a, r.commit(nil, nil)
	}
	return a, nil
}

// scrubMessage masks secrets in what a model wrote. Reasoning is signed, so it can only
// be dropped whole.
func scrubMessage(m model.Message, scrub func(string) string) model.Message {
	m.Content = scrub(m.Content)
	for i, call := range m.Calls {
		call.Malformed = scrub(call.Malformed)
		if call.Arguments = scrub(call.Arguments); !json.Valid([]byte(call.Arguments)) {
			call.Arguments, call.Malformed = "{}", call.Arguments
		}
		m.Calls[i] = call
	}
	if scrub(string(m.Reasoning)) != string(m.Reasoning) {
		m.Reasoning = nil
	}
	return m
}

// noteLeaks returns how to record that a model's calls hold a real secret, or nil if none
// does. The calls go on with the secret masked.
func (r *runner) noteLeaks(m model.Message) func(*store.Tx) error {
	i := slices.IndexFunc(m.Calls, func(call model.Call) bool { return r.DB.Secrets.Knows(call.Arguments + call.Malformed) })
	if i < 0 {
		return nil
	}
	detail := audit.Detail{"tool": text.Line(r.DB.Secrets.Scrub(m.Calls[i].Name), 64), "mark": guard.Secret, "cause": "its arguments held a secret"}
	return func(tx *store.Tx) error {
		return errors.Join(audit.Append(tx, r.actor(), "call.secret", r.run.ID, detail), r.Workflow.Watch(tx))
	}
}
