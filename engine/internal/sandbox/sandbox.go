// Package sandbox runs code outside our process, under bubblewrap.
//
// The code sees the system's programs, what its [Spec] names and nothing else. It starts
// only once its limits are in place, and all its processes end with it or with us.
// docs/guide/sandbox.md lists the guarantees. Of these, [StartOnHost] gives only that the command ends when we do.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
)

// A Spec says what runs, and what it may reach.
type Spec struct {
	// Command is a program and its arguments, which others on the host can see. A bare name is
	// sought in our PATH.
	Command []string
	// Env is added to PATH, HOME and LANG. It appears on no command line.
	Env map[string]string
	// Workspace, if set, is a folder that appears as /workspace and can be written. Without
	// one, the working folder is /tmp, which is always HOME.
	Workspace string
	// ReadOnly are absolute paths that appear under the same names.
	ReadOnly []string
	// Hidden are paths that stay out of sight even if they lie under /usr or in one of
	// ReadOnly: give the credential files. One of ReadOnly below them shows.
	Hidden []string
	// Home is hidden too, and a workspace that [Steers] it is refused.
	Home string
	// Folders of the host appear read-only, by their absolute paths inside.
	Folders map[string]string
	// Files appear read-only and executable, by their absolute paths inside.
	Files map[string]string
	// Pins cover files of the workspace, read-only, and Mounts show folders of the host in it,
	// read-only. Their keys are relative to the workspace, must exist and hold no symlink. As
	// bubblewrap would follow one, nothing may change the workspace while such a sandbox starts.
	Pins   map[string]Pin
	Mounts map[string]string
	// Stdin, if set, is the standard input under [Run]. The code gets this very file, as it was opened.
	Stdin *os.File
	// Started, if set, is called once the sandbox is set up.
	Started func()
	// Network shares the host's network, with its names and certificates.
	Network bool
	// Proxy, if set in place of Network, is the only way out. It listens on the sandbox's own
	// loopback, at [ProxyAddress], for as long as the sandbox lasts.
	Proxy Proxy
	// Limits that are zero take their defaults. Only [Run] has a limit on time, output
	// and the workspace's growth.
	Limits Limits

	// fileBytes, if set, replaces Limits.FileMB.
	fileBytes *int64
}

// A Proxy is a sandbox's way out.
type Proxy interface {
	// Serve answers the listener's clients until ctx ends, and closes the listener.
	Serve(ctx context.Context, listener net.Listener)
	// Environment returns the variables that lead programs to the proxy at "ip:port".
	Environment(address string) map[string]string
}

// Unavailable is the error for a sandbox that cannot be set up. Nothing has run.
type Unavailable struct {
	// Cause is a phrase, and Remedy a sentence for the operator.
	Cause, Remedy string
}

func (u *Unavailable) Error() string {
	return "the sandbox does not work: " + u.Cause + ". " + u.Remedy
}

// explain turns what bubblewrap printed when it failed into a cause and a remedy.
func explain(printed string) *Unavailable {
	u := &Unavailable{Cause: strings.TrimSuffix(strings.Join(strings.Fields(printed), " "), ".")}
	switch has := func(part string) bool { return strings.Contains(printed, part) }; {
	case has("Unknown option"):
		u.Remedy = "Install bubblewrap 0.8 or later."
	case has("RTM_NEWADDR"), has("uid map"):
		u.Remedy = "Let AppArmor give bubblewrap user namespaces: load the profile bwrap-userns-restrict from the package apparmor-profiles."
	case has("namespace"):
		u.Remedy = "Allow user namespaces: see the sysctls user.max_user_namespaces and kernel.unprivileged_userns_clone, the unit's RestrictNamespaces, or the container's seccomp profile."
	case has("proc"):
		u.Remedy = "Leave /proc uncovered: remove ProtectKernelTunables, ProtectKernelLogs, ProtectHostname and ProcSubset from the unit, or unmask it in the container."
	default:
		u.Remedy = "See what docs/guide/sandbox.md says that the host needs."
	}
	return u
}

// Probe sets up the sandbox that spec describes, and runs nothing of the caller's in it.
// The zero Spec tries the host alone. What the operator can mend is an [*Unavailable].
func Probe(ctx context.Context, spec Spec) error {
	spec.Command, spec.Limits = []string{"/bin/sh", "-c", ":"}, Limits{}
	if spec.Workspace != "" {
		if _, _, err := checkReserve(spec.Workspace); err != nil {
			return err
		}
	}
	result, err := run(ctx, spec)
	if err == nil && result.Status != 0 {
		return explain(fmt.Sprintf("a trial ended with status %d: %s", result.Status, result.Output))
	}
	return err
}

// Start starts a program that runs until it exits, ctx ends or it exceeds a limit.
// The caller closes Stdin and Stdout. stderr may be nil, and must not block.
func Start(ctx context.Context, spec Spec, stderr io.Writer) (*Process, error) {
	theirIn, ourIn, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirIn.Close()
	ourOut, theirOut, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, ourIn.Close())
	}
	defer theirOut.Close()
	p, err := launch(ctx, spec, streams{in: theirIn, out: theirOut, err: stderr}, restingPace)
	if err != nil {
		ourIn.Close()
		ourOut.Close()
		return nil, err
	}
	p.Stdin, p.Stdout = ourIn, ourOut
	return p, nil
}
