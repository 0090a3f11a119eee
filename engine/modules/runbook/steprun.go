package runbook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"countersign/approvals"
	"countersign/engine/control"
	"countersign/engine/internal/toolbox"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// run runs a call of any runbook.
func (c Config) run(ctx context.Context, h *module.Host, name string, call tool.Call) (tool.Result, error) {
	if r := c[name]; !r.hasSteps() {
		return r.run(ctx, h, name, call)
	}
	given, err := valuesOf(call.Args)
	if err != nil {
		return tool.Result{}, errChanged
	}
	q := &sequence{host: h, name: name, call: call, given: given}
	if q.steps, err = c.fill(name, given); err != nil {
		return tool.Result{}, errChanged
	}
	if q.approved, err = fingerprints(q.steps); err != nil {
		return tool.Result{}, fmt.Errorf("it did not run: %w", err)
	}
	if joined(q.approved) != call.Precondition {
		return tool.Result{}, errChanged
	}
	q.watch.mark = q.mark
	killable, stop, err := q.watch.start(ctx, h.DB, call, name, []string{name}, c.timeLimit(name))
	if err != nil {
		// Not wrapped, as a context's error would make it count as unknown.
		return tool.Result{}, fmt.Errorf("it did not run: its start could not be recorded: %s", err.Error())
	}
	q.runAll(ctx, killable)
	stop()
	result := tool.Result{Text: strings.Join(q.outputs, "\n"), Source: q.source, Failure: strings.Join(q.causes, "; then ")}
	if q.inDoubt {
		return result, fmt.Errorf("%s, so %w", result.Failure, tool.ErrUnknown)
	}
	return result, nil
}

// A sequence is a running call of a runbook of steps. Its journal is that of the call's proposal.
type sequence struct {
	host  *module.Host
	name  string
	call  tool.Call
	given map[string]string
	steps []step
	// approved has each step's fingerprint as the card showed it.
	approved []string
	// One watch spans all steps, so that a kill also finds the call between two.
	watch watch

	mu sync.Mutex // guards marker, which the watch uses too
	// marker is that of the running step, if any.
	marker *marker

	// What has come of it so far. There are no causes while all goes well.
	outputs, causes []string
	source          string
	inDoubt         bool
}

// An ending is how one step has ended.
type ending int

const (
	succeeded ending = iota
	failed
	// couldNotStart is a failure that has changed nothing.
	couldNotStart
	// halted means that nothing more may run, not even on failure.
	halted
)

func (q *sequence) runAll(ctx, killable context.Context) {
	for i, s := range q.steps {
		if s.onFailure {
			return
		}
		end := q.runStep(ctx, killable, i)
		if end == failed || end == couldNotStart {
			q.runOnFailure(ctx, killable, i, end)
		}
		if end != succeeded {
			return
		}
	}
}

// runOnFailure runs what the failure of a step calls for, until one of those does not succeed.
func (q *sequence) runOnFailure(ctx, killable context.Context, index int, end ending) {
	for i, s := range q.steps {
		// With nothing to undo, a rollback would undo the work before this call.
		untouched := end == couldNotStart && index == s.from
		if !s.onFailure || index < s.from || index >= s.to || untouched {
			continue
		}
		if q.runStep(ctx, killable, i) != succeeded {
			return
		}
	}
}

// runStep commits that a step is running, runs it, and commits how it has ended.
func (q *sequence) runStep(ctx, killable context.Context, i int) ending {
	s := q.steps[i]
	label := fmt.Sprintf("step %d (%s)", i+1, s.name)
	if err := q.begin(ctx, i); err != nil {
		q.causes = append(q.causes, fmt.Sprintf("it stopped before %s: %s", label, err))
		return halted
	}
	result, err := q.execute(ctx, killable, i)
	state, end, cause := approvals.StepDone, succeeded, result.Failure
	switch cutOff := errors.Is(err, tool.ErrUnknown) && cause != ""; {
	case cutOff && s.ReadOnly && killable.Err() != nil:
		state, end = approvals.StepFailed, halted
	case cutOff && s.ReadOnly: // it has changed nothing, so a check that hangs counts like one that fails
		state, end = approvals.StepFailed, failed
	case errors.Is(err, tool.ErrUnknown):
		state, end, cause = approvals.StepUnknown, halted, cmp.Or(cause, err.Error())
		q.inDoubt = true
	case err != nil && killable.Err() != nil:
		state, end, cause = approvals.StepNotRun, halted, "it did not run: "+stopReason(killable)
	case err != nil:
		state, end, cause = approvals.StepFailed, couldNotStart, err.Error()
	case cause != "":
		state, end = approvals.StepFailed, failed
	}
	if cause != "" {
		q.causes = append(q.causes, "in "+label+", "+cause)
	}
	if err := q.finish(ctx, i, state, cause); err != nil {
		q.causes, q.inDoubt = append(q.causes, fmt.Sprintf("the end of %s could not be recorded: %s", label, err)), true
		return halted
	}
	return end
}

func stopReason(killable context.Context) string {
	var killer killedBy
	if errors.As(context.Cause(killable), &killer) {
		return killer.Error()
	}
	return errShutdown.Error()
}

var (
	errShutdown = errors.New("the service was shutting down")
	errPaused   = errors.New("its work was paused or quarantined")
	errVoid     = errors.New("a step or a workspace file that one names has changed, which voids the approval")
)

// begin commits that a step is running. An error says why it must not run.
func (q *sequence) begin(ctx context.Context, i int) error {
	if err := q.checkUnchanged(i); err != nil {
		return err
	}
	if toolbox.ShuttingDown(ctx) || ctx.Err() != nil { // a step that starts now might be cut off
		return errShutdown
	}
	return q.host.DB.WriteRetry(ctx, func(tx *store.Tx) error {
		command := text.Command(q.steps[i].argv)
		// The watch may not have seen a kill yet.
		killer, err := store.Value[string](tx, `UPDATE running_commands SET command = ? WHERE number = ? RETURNING killed_by`,
			tx.Scrub(fmt.Sprintf("%s, step %d: %s", q.name, i+1, command)), q.watch.number)
		if err != nil {
			return err
		}
		if killer != "" {
			return killedBy(killer)
		}
		if paused, err := control.IsPaused(tx, q.call.Agent); err != nil || paused {
			return cmp.Or(err, errPaused)
		}
		return q.host.Approvals.StartStep(tx, q.actor(), q.watch.subject, i, command)
	})
}

// checkUnchanged compares the steps from index i on with the settings and the files as they are now.
func (q *sequence) checkUnchanged(i int) error {
	steps, err := configOf(q.host.Settings().Tables).fill(q.name, q.given)
	if err != nil || len(steps) != len(q.steps) {
		return errVoid
	}
	now, err := fingerprints(steps[i:])
	if err != nil {
		return err
	}
	if !slices.Equal(now, q.approved[i:]) {
		return errVoid
	}
	return nil
}

// execute runs a step as its own runbook would, and keeps its output.
func (q *sequence) execute(ctx, killable context.Context, i int) (tool.Result, error) {
	s := q.steps[i]
	env, err := s.openEnvironment(ctx, q.host, s.name, q.call)
	if err != nil {
		return tool.Result{}, fmt.Errorf("it did not run: %w", err)
	}
	marker := s.newMarker(q.host, s.name, q.call.Agent, s.argv)
	heading := fmt.Sprintf("[Step %d: %s]\n", i+1, s.name)
	_, _ = q.watch.printed.Write([]byte("\n" + heading)) // it cannot fail
	q.setMarker(marker)
	result, err := s.execute(killable, s.argv, env, q.call.Scrubber, &q.watch.printed)
	q.setMarker(nil)
	q.source = cmp.Or(q.source, marker.source)
	if strings.TrimSpace(result.Text) != "" {
		// Each step gets a share, so that a talkative one crowds out no other. A cut must come after the masking.
		share := mostOutput/len(q.steps) - 200
		q.outputs = append(q.outputs, heading+text.Ends(toolbox.Mask(result.Text, q.call.Scrubber.Scrub), share))
	}
	if unrecorded := marker.mark(ctx); unrecorded != nil {
		return tool.Result{}, fmt.Errorf("what it wrote could not be recorded (%w), so %w", unrecorded, tool.ErrUnknown)
	}
	return result, err
}

// finish commits how a step has ended, with its last lines, which then outlast a crash.
func (q *sequence) finish(ctx context.Context, i int, state approvals.StepState, cause string) error {
	lines, _ := q.watch.printed.latest(q.host.DB.Secrets, -1)
	return q.host.DB.WriteRetry(ctx, func(tx *store.Tx) error {
		if err := tx.Exec(`UPDATE running_commands SET latest = ? WHERE number = ?`, lines, q.watch.number); err != nil {
			return err
		}
		return q.host.Approvals.EndStep(tx, q.actor(), q.watch.subject, i, state, cause)
	})
}

func (q *sequence) actor() audit.Actor { return audit.System(toolsetPrefix + q.name) }

func (q *sequence) setMarker(m *marker) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.marker = m
}

// mark marks what the running step has written so far.
func (q *sequence) mark(ctx context.Context) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.marker == nil {
		return nil
	}
	return q.marker.mark(ctx)
}
