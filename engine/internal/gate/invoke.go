package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/workflow"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/text"
)

const (
	// callTimeout is for any one tool call but a runbook's. Tools have shorter limits of their own.
	callTimeout = 10 * time.Minute
	// windUp is what a runbook gets beyond its own time limit, to end its command and report.
	windUp = time.Minute
	// lastWord is how long a tool has to say how it ended, once its context has.
	lastWord = 2 * time.Second
	// longestFailure is in characters.
	longestFailure = 400
)

// Begin records what must be on disk before a call takes effect. Call it in the transaction
// that marks the call as running.
func Begin(tx *store.Tx, c *Call) error {
	if c.repeats != "" {
		if err := approvals.CountRepeat(tx, c.repeats); err != nil {
			return err
		}
	}
	if c.Files.Writes {
		if err := taint.File(c.Agent.ID, c.Files.Path).Mark(tx, c.Taint); err != nil {
			return err
		}
	}
	if c.Facts.OpensWeb {
		return taint.AllowWeb(tx, c.Run.Root)
	}
	return nil
}

// timeLimit returns how long a runbook may run, and zero for any other tool.
func timeLimit(t *toolbox.Tool) time.Duration {
	if t.Set.Runbook == nil {
		return 0
	}
	return t.Set.Runbook.TimeLimit
}

// TimeLimit returns how long a call of a runbook may run, and zero for any other call.
func (c *Call) TimeLimit() time.Duration { return timeLimit(c.Tool) }

// Steps returns the empty journal for a call of a runbook of steps, and nil for any other call.
func (c *Call) Steps() approvals.Steps {
	if c.Tool.Set.Runbook == nil {
		return nil
	}
	return c.Tool.Set.Runbook.Steps
}

// IsLong reports whether calls of the named tool may take longer than a run waits, or have steps, whose journal
// needs a proposal. Such a call is always staged.
func (g *Gate) IsLong(name string) bool {
	return slices.ContainsFunc(g.Tools().All(), func(set toolbox.Set) bool {
		return set.Runbook != nil && (set.Runbook.TimeLimit > callTimeout || len(set.Runbook.Steps) > 0) &&
			slices.ContainsFunc(set.Tools, func(t tool.Tool) bool { return t.Name == name })
	})
}

// Invoke runs the tool, which may hang or panic, and makes its result fit for a model.
func (g *Gate) Invoke(ctx context.Context, c *Call) workflow.Outcome {
	c.Input.MayRedirect, c.Input.MayWrite = g.mayRedirect(c), g.mayWrite(c)
	ctx, cancel := context.WithTimeout(ctx, max(callTimeout, timeLimit(c.Tool)+windUp))
	defer cancel()
	type answer struct {
		result tool.Result
		err    error
	}
	answered := make(chan answer, 1)
	go func(c Call) { // a copy, as a tool that hangs outlives this function
		var a answer
		a.err = store.CatchPanic(func() (err error) {
			a.result, err = g.runKeepingMarks(ctx, c)
			return err
		})
		answered <- a
	}(*c)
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
	if isForeign(c.Agent, a.result.Source) {
		source = g.DB.Secrets.Scrub(a.result.Source)
	}
	outcome := g.outcomeOf(c.Tool, a.result, a.err)
	outcome.Source, outcome.Keep = source, c.Tool.Set.Runbook != nil
	if c.Facts.Method != "" && c.Facts.Method != http.MethodGet && !c.Facts.ReadOnly {
		outcome.Freshness = tool.Freshness{} // the answer to a change is no data, and has no age
	}
	cutShort := ctx.Err() != nil && errors.Is(a.err, ctx.Err())
	switch inDoubt := cutShort || errors.Is(a.err, tool.ErrUnknown) || errors.Is(a.err, store.ErrPanic); {
	case inDoubt && !c.OnlyReads():
		outcome.State = approvals.Unknown
	case inDoubt && c.Facts.ReadOnly && outcome.Failure == "":
		outcome.Text += ". As the call only reads, it has changed nothing"
	}
	return outcome
}

// outcomeOf masks and shortens what a tool has returned.
func (g *Gate) outcomeOf(t *toolbox.Tool, result tool.Result, err error) workflow.Outcome {
	scrub := g.DB.Secrets.Scrub
	if err != nil && result.Failure == "" {
		whole := toolbox.Mask(err.Error(), scrub)
		return workflow.Outcome{State: approvals.Failed, Text: toolbox.Fit(whole), Whole: whole, Boundary: tool.IsBoundary(err)}
	}
	whole := toolbox.Mask(result.Text, scrub)
	if result.Failure != "" {
		return workflow.Outcome{State: approvals.Failed, Failure: text.Line(scrub(result.Failure), longestFailure), Text: toolbox.Fit(whole), Whole: whole}
	}
	images, notes := g.toolImages(t.Name, result.Images)
	o := workflow.Outcome{State: approvals.Done, Text: toolbox.Fit(whole) + notes, Whole: whole, Files: result.Files, Images: images, Freshness: result.Freshness}
	if result.Page {
		o.Page = strings.Join(append([]string{o.Text}, result.Links...), "\n")
	}
	return o
}

// runKeepingMarks runs a tool. Before, it finds the marked files that have been moved into the
// call's reach. After, it takes note of those that the call wrote.
func (g *Gate) runKeepingMarks(ctx context.Context, c Call) (tool.Result, error) {
	var files tool.Files
	switch {
	case c.Agent.Dir != "" && c.Tool.Files != nil:
		files = c.Tool.Files(c.Input)
	case c.Agent.Dir != "" && c.Tool.Set.RunsCode:
		files.Reads = taint.Everything
	default:
		return c.Tool.Run(ctx, c.Input)
	}
	workspace := taint.WorkspaceOf(&g.Settings().Registry, c.Agent)
	if reach := cmp.Or(files.Reads, files.Path); reach != "" {
		if err := workspace.FollowMoves(ctx, g.DB, reach); err != nil {
			// Not wrapped, as a context's error would make it count as unknown.
			return tool.Result{}, fmt.Errorf("it did not run: the marks of its files could not be checked: %s", err.Error())
		}
	}
	result, err := c.Tool.Run(ctx, c.Input)
	if files.Writes {
		if unrecorded := workspace.Written(ctx, g.DB, files.Path); unrecorded != nil {
			return result, fmt.Errorf("what it wrote could not be recorded (%w), so %w", unrecorded, tool.ErrUnknown)
		}
	}
	return result, err
}
