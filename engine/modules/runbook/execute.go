package runbook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"countersign/engine/internal/sandbox"
	"countersign/engine/tool"
	"countersign/store/scrub"
	"countersign/store/text"
)

const (
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// mostOutput leaves room for a note within what the journal keeps of a call.
	mostOutput = 4<<20 - 1024
	// lingering is how long a process that the command left behind may hold its output open.
	lingering = time.Second
	// unheeded is how long a command may outlast its kill before we stop waiting for it.
	unheeded = 10 * time.Second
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

// execute returns what the command printed, on either stream, and how it failed if it did.
func (r Runbook) execute(ctx context.Context, argv []string, secrets *scrub.Scrubber) (result tool.Result, err error) {
	program, err := r.program()
	if err != nil {
		return result, fmt.Errorf("it did not run: %w", err)
	}
	limited, cancel := context.WithTimeout(ctx, r.Limit())
	defer cancel()
	printed := sandbox.Capture{Room: mostOutput}
	cmd := exec.CommandContext(limited, program, argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = cmp.Or(r.Dir, "/"), &printed, &printed, lingering
	env := r.environment()
	for _, name := range slices.Sorted(maps.Keys(env)) {
		cmd.Env = append(cmd.Env, name+"="+env[name])
	}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// What it has started in the background is the way to run a longer job.
	wait, err := sandbox.StartOnHost(cmd, sandbox.SpareLeftovers)
	if err != nil {
		return result, fmt.Errorf("it did not run: %w", err)
	}
	if err = await(limited, wait); errors.Is(err, errUnstoppable) {
		return result, fmt.Errorf("%w, so %w", err, tool.ErrUnknown) // it may still be printing
	}
	result.Text = output(printed.Result(), secrets)
	switch state := cmd.ProcessState; {
	case state != nil && state.Success():
		return result, nil
	case state != nil && state.Exited():
		result.Failure = fmt.Sprintf("it ended with exit status %d, and may have done part of its work", state.ExitCode())
		return result, nil
	case ctx.Err() != nil:
		result.Failure = "it was stopped before it ended"
	case limited.Err() != nil:
		result.Failure = "it was stopped at its time limit of " + text.Duration(r.Limit())
	default:
		result.Failure = fmt.Sprintf("it did not end by itself (%v)", err)
	}
	return result, fmt.Errorf("%s, so %w", result.Failure, tool.ErrUnknown)
}

// output joins the ends of what a command printed, without the pieces of secrets at the gap.
func output(printed sandbox.Result, secrets *scrub.Scrubber) string {
	text := printed.Output
	if printed.Omitted > 0 {
		text = fmt.Sprintf("%s\n[… about %d bytes were not kept …]\n%s", secrets.Head(text), printed.Omitted, secrets.Tail(printed.Tail))
	}
	return strings.TrimRight(text, "\n")
}

// await gives up some time after ctx has ended, as we may not kill what runs under sudo.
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
	case <-time.After(unheeded):
		return errUnstoppable
	}
}
