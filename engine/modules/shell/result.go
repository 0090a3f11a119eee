package shell

import (
	"errors"
	"fmt"
	"strings"

	"countersign/engine/internal/sandbox"
	"countersign/engine/tool"
)

const pinnedNote = "The files that a command runs are read-only while it runs. Change them in a call of their own."

// result words how the code ended. stopped is why it did not run to its end, if so.
func (j *job) result(ran sandbox.Result, stopped error, notKept string) (tool.Result, error) {
	exceeded, atLimit := errors.AsType[*sandbox.Exceeded](stopped)
	text := j.output(ran, atLimit && exceeded.Key == "output_kb")
	add := func(note string) { text = strings.TrimPrefix(text+"\n["+note+"]", "\n") }
	if len(j.spec.Pins) > 0 && (strings.Contains(text, "Read-only file system") || strings.Contains(text, "Device or resource busy")) {
		add(pinnedNote)
	}
	if j.hasPrivate && j.spec.Mounts == nil {
		add(privateBlocked)
	}
	if notKept != "" {
		add(notKept)
	}

	switch {
	case stopped == nil && ran.Status == 0:
		return tool.Result{Text: text}, nil
	case stopped == nil && ran.Cramped != nil:
		failure := fmt.Sprintf("it exited with status %d, and had little or no room to write: %s", ran.Status, ran.Cramped.Reason())
		return tool.Result{Text: text, Failure: failure}, nil //nolint:nilerr // the call has failed, and its output is kept
	case stopped == nil:
		return tool.Result{Text: text, Failure: fmt.Sprint("it exited with status ", ran.Status)}, nil
	case atLimit && !j.spec.Network:
		return tool.Result{Text: text, Failure: stopped.Error() + ", and may have done part of its work"}, nil
	case atLimit:
		stopped = fmt.Errorf("%w, so %w", stopped, tool.ErrUnknown)
	default:
		stopped = fmt.Errorf("it was stopped before it ended (%w), so %w", stopped, tool.ErrUnknown)
	}
	if text == "" {
		return tool.Result{}, stopped
	}
	return tool.Result{}, fmt.Errorf("%w. It printed:\n%s", stopped, text)
}

// output returns what the code printed. It masks secrets itself, as the engine would not know
// the piece of one that a cut has left.
func (j *job) output(ran sandbox.Result, flooded bool) string {
	scrubber := j.Scrubber
	text := scrubber.Scrub(ran.Output)
	if ran.Omitted > 0 {
		tail := scrubber.Tail(ran.Tail)
		if flooded {
			tail = scrubber.Head(tail)
		}
		text = fmt.Sprintf("%s\n[About %d bytes are left out here (limits.sandbox.output_kb).]\n%s", scrubber.Head(ran.Output), ran.Omitted, tail)
	}
	return strings.TrimRight(strings.ToValidUTF8(text, "\uFFFD"), "\n")
}
