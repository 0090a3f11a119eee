package engine

import (
	"context"
	"errors"
	"time"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/internal/scene"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/workflow"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/text"
)

const (
	// callTimeout is for any one tool call. Tools have shorter limits of their own.
	callTimeout = 10 * time.Minute
	// lastWord is how long a tool has to say how it ended, once its context has.
	lastWord = 2 * time.Second
	// longestFailure is in characters.
	longestFailure = 400
)

// interrupted is the outcome of a call that is found running after a crash.
var interrupted = workflow.Outcome{State: approvals.Unknown, Text: "Countersign stopped while the call was running"}

// invoke runs a tool, which may hang or panic, and makes its result fit for a model.
func (e *Engine) invoke(ctx context.Context, caller *agent.Agent, t *toolbox.Tool, call tool.Call) workflow.Outcome {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	type answer struct {
		result tool.Result
		err    error
	}
	answered := make(chan answer, 1)
	go func() {
		var a answer
		a.err = store.CatchPanic(func() (err error) {
			a.result, err = e.runKeepingMarks(ctx, caller, t, call)
			return err
		})
		answered <- a
	}()
	var a answer
	select {
	case a = <-answered:
	case <-ctx.Done():
		select {
		case a = <-answered:
		case <-time.After(lastWord):
			a.err = errors.Join(errors.New("the tool did not return in time"), tool.ErrUnknown)
		}
	}

	// The source counts beside an error too, which may quote it.
	var source string
	if foreign(caller, a.result.Source) {
		source = e.db.Secrets.Scrub(a.result.Source)
	}
	outcome := e.outcomeOf(t, a.result, a.err)
	outcome.Source = source
	cutShort := ctx.Err() != nil && errors.Is(a.err, ctx.Err())
	if t.Effect != tool.Read && (cutShort || errors.Is(a.err, tool.ErrUnknown) || errors.Is(a.err, store.ErrPanic)) {
		outcome.State = approvals.Unknown
	}
	if outcome.State == approvals.Done && scene.In(ctx).Approved { // a run stores the files of its own calls, once it knows that they fit
		return e.storeFiles(ctx, outcome)
	}
	return outcome
}

// outcomeOf masks and shortens what a tool has returned.
func (e *Engine) outcomeOf(t *toolbox.Tool, result tool.Result, err error) workflow.Outcome {
	scrub := e.db.Secrets.Scrub
	if err != nil && result.Failure == "" {
		whole := toolbox.Mask(err.Error(), scrub)
		return workflow.Outcome{State: approvals.Failed, Text: toolbox.Fit(whole), Whole: whole, Boundary: tool.IsBoundary(err)}
	}
	whole := toolbox.Mask(result.Text, scrub)
	if result.Failure != "" {
		return workflow.Outcome{State: approvals.Failed, Failure: text.Line(scrub(result.Failure), longestFailure), Text: toolbox.Fit(whole), Whole: whole}
	}
	images, notes := e.toolImages(t.Name, result.Images)
	return workflow.Outcome{State: approvals.Done, Text: toolbox.Fit(whole) + notes, Whole: whole, Files: result.Files, Images: images, Page: result.Page}
}
