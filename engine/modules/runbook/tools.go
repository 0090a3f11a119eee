package runbook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"countersign/engine/internal/sandbox"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store/refusal"
	"countersign/store/scrub"
	"countersign/store/text"
)

var errChanged = errors.New("it did not run: the runbook has been changed since this call was made, or a workspace file that it names has; ask again")

// run runs the runbook if it is still as planned, where people can watch and kill it.
func (r Runbook) run(ctx context.Context, h *module.Host, name string, c tool.Call) (tool.Result, error) {
	argv, err := r.argvOf(c.Args)
	if err != nil {
		return tool.Result{}, errChanged
	}
	marker := r.newMarker(h, name, c.Agent, argv)
	fingerprint, err := r.fingerprint(argv)
	if err != nil {
		return tool.Result{}, fmt.Errorf("it did not run: %w", err)
	}
	if fingerprint != c.Precondition {
		return tool.Result{}, errChanged
	}
	env, err := r.openEnvironment(ctx, h, name, c)
	if err != nil {
		// Not wrapped, as a context's error would make it count as unknown.
		return tool.Result{}, fmt.Errorf("it did not run: %s", err.Error())
	}
	w := &watch{mark: marker.mark}
	killable, stop, err := w.start(ctx, h.DB, c, name, argv, r.timeLimit())
	if err != nil {
		// Not wrapped, as a context's error would make it count as unknown.
		return tool.Result{}, fmt.Errorf("it did not run: its start could not be recorded: %s", err.Error())
	}
	result, err := r.execute(killable, argv, env, c.Scrubber, &w.printed)
	stop()
	result.Source = marker.source
	if unrecorded := marker.mark(ctx); unrecorded != nil {
		return result, fmt.Errorf("what it wrote could not be recorded (%w), so %w", unrecorded, tool.ErrUnknown)
	}
	return result, err
}

func (r Runbook) schema() json.RawMessage {
	properties, required := map[string]any{}, []string{}
	for _, name := range r.paramNames() {
		if properties[name] = r.Params[name].schema(); r.Params[name].Default == "" {
			required = append(required, name)
		}
	}
	schema, _ := json.Marshal(map[string]any{"type": "object", "properties": properties, "required": required}) // plain values always encode
	return schema
}

// Plan checks a call's arguments and describes it. What is wrong with them is a [refusal.Error].
func (r Runbook) Plan(args json.RawMessage) (tool.Plan, error) {
	argv, err := r.argvOf(args)
	if err != nil {
		return tool.Plan{}, err
	}
	fingerprint, err := r.fingerprint(argv)
	if err != nil {
		return tool.Plan{}, err
	}
	plan := tool.Plan{Summary: "Run " + text.Command(argv), Scope: fmt.Sprintf("%s (version %.12s)", text.Command(argv), fingerprint), Precondition: fingerprint}
	return r.word(r.noteSecrets(plan), args, argv)
}

func (r Runbook) argvOf(args json.RawMessage) ([]string, error) {
	given, err := valuesOf(args)
	if err != nil {
		return nil, err
	}
	return r.argv(given)
}

// valuesOf returns a call's arguments as text.
func valuesOf(args json.RawMessage) (map[string]string, error) {
	var values map[string]any
	decoder := json.NewDecoder(bytes.NewReader(args))
	decoder.UseNumber()
	if err := decoder.Decode(&values); err != nil {
		return nil, err
	}
	given := map[string]string{}
	for name, value := range values {
		switch value.(type) {
		case string, json.Number:
			given[name] = fmt.Sprint(value)
		default:
			return nil, refusal.Errorf("%s must be text or a number", text.Line(name, 40))
		}
	}
	return given, nil
}

const (
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// mostOutput leaves room for a note within what the journal keeps of a call.
	mostOutput = 4<<20 - 1024
	// waitDelay is how long a process that the command left behind may hold its output open.
	waitDelay = time.Second
	// killTimeout is how long a command may outlast its kill before we stop waiting for it.
	killTimeout = 10 * time.Second
)

var errUnstoppable = errors.New("it could not be stopped, and may still be running")

func (r Runbook) environment() map[string]string {
	env := map[string]string{"PATH": defaultPath, "LANG": "C.UTF-8"}
	maps.Copy(env, r.Env)
	return env
}

// program finds the command's file by the runbook's own PATH, not by ours.
func (r Runbook) program() (string, error) {
	name := r.Command[0]
	if filepath.IsAbs(name) {
		return exec.LookPath(name)
	}
	path := r.environment()["PATH"]
	for _, dir := range filepath.SplitList(path) {
		if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			return found, nil
		}
	}
	return "", fmt.Errorf("there is no program %s in %s", name, path)
}

// execute returns what the command printed, on either stream, and how it failed if it did. Meanwhile it copies that to live.
func (r Runbook) execute(ctx context.Context, argv, env []string, secrets *scrub.Scrubber, live io.Writer) (result tool.Result, err error) {
	program, err := r.program()
	if err != nil {
		return result, fmt.Errorf("it did not run: %w", err)
	}
	limited, cancel := context.WithTimeout(ctx, r.timeLimit())
	defer cancel()
	printed := sandbox.Capture{Room: mostOutput}
	cmd := exec.CommandContext(limited, program, argv[1:]...)
	both := io.MultiWriter(&printed, live)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = cmp.Or(r.Dir, "/"), both, both, waitDelay
	cmd.Env = env
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// Processes that it leaves in the background are spared, as that is how a runbook starts a longer job.
	wait, err := sandbox.StartOnHost(cmd, sandbox.SpareLeftovers)
	if err != nil {
		return result, fmt.Errorf("it did not run: %w", err)
	}
	err = await(limited, wait)
	var killer killedBy
	killed := errors.As(context.Cause(ctx), &killer)
	if errors.Is(err, errUnstoppable) { // it may still be printing
		if killed {
			err = fmt.Errorf("%s tried to kill it, but %w", string(killer), err)
		}
		return result, fmt.Errorf("%w, so %w", err, tool.ErrUnknown)
	}
	state := cmd.ProcessState
	result.Text = output(printed.Result(), secrets, state == nil || !state.Exited())
	switch {
	case state != nil && state.Success():
		return result, nil
	case state != nil && state.Exited():
		result.Failure = fmt.Sprintf("it ended with exit status %d", state.ExitCode())
		if !r.ReadOnly {
			result.Failure += ", and may have done part of its work"
		}
		return result, nil
	case killed:
		result.Failure = killer.Error()
	case ctx.Err() != nil:
		result.Failure = "it was stopped before it ended"
	case limited.Err() != nil:
		result.Failure = "it was stopped at its time limit of " + text.Duration(r.timeLimit())
	default:
		result.Failure = fmt.Sprintf("it did not end by itself (%v)", err)
	}
	return result, fmt.Errorf("%s, so %w", result.Failure, tool.ErrUnknown)
}

// output joins the ends of what a command printed, without the pieces of secrets at the gap, or at the end if it was cut off.
func output(printed sandbox.Result, secrets *scrub.Scrubber, cutOff bool) string {
	text := printed.Output
	if printed.Omitted > 0 {
		text = fmt.Sprintf("%s\n[… about %d bytes were not kept …]\n%s", secrets.Head(text), printed.Omitted, secrets.Tail(printed.Tail))
	}
	if cutOff {
		whole := secrets.Scrub(text)
		if text = secrets.SoFar(text); len(text) < len(whole) {
			text += "[… its unfinished end is left out …]"
		}
	}
	return strings.TrimRight(text, "\n")
}

// await waits for the command, and gives up some time after ctx has ended, as a command under sudo cannot be killed.
func await(ctx context.Context, wait func() error) error {
	ended := make(chan error, 1)
	go func() { ended <- wait() }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-ended:
		return err
	case <-time.After(killTimeout):
		return errUnstoppable
	}
}
