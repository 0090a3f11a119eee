package e2e

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	// patience is how long any one wait may take. Only a failing test uses it up.
	patience  = 60 * time.Second
	pollEvery = 25 * time.Millisecond
	// shownBytes is how much of the end of a process's output a failed test prints.
	shownBytes = 6000
)

// waitFor returns once the condition holds. It looks less often as time passes, since
// some conditions run a command.
func waitFor(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(pollEvery + min(time.Since(began)/4, 400*time.Millisecond)) {
		if time.Since(began) > patience {
			t.Fatalf("waited %s for %s", patience, what)
		}
	}
}

// An output collects what a process writes, and can be read meanwhile.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *output) has(text string) bool { return strings.Contains(o.String(), text) }

func (o *output) tail() string {
	text := o.String()
	return text[max(0, len(text)-shownBytes):]
}

// A process is one run of the binary. It does not outlive its test.
type process struct {
	t              *testing.T
	stdin          io.WriteCloser
	stdout, stderr output

	cmd   *exec.Cmd
	ended chan struct{}
}

// anyPort keeps a test's service off the default port, which a real one may hold.
const anyPort = "127.0.0.1:0"

// environment also covers the homes whose settings the program writes itself.
func environment(env []string) []string {
	return append([]string{"TZ=UTC", "COUNTERSIGN_ADMIN_LISTEN=" + anyPort}, env...)
}

// launch runs the binary with no environment but env, so that it finds no real home or key.
func launch(t *testing.T, env []string, args ...string) *process {
	t.Helper()
	cmd := exec.Command(binary, args...)
	cmd.Env = environment(env)
	if installed != "" {
		asInstalled(t, cmd)
	}
	return launchCommand(t, cmd)
}

func launchCommand(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	var err error
	p.stdin, err = p.cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // exitCode has the outcome
		close(p.ended)
	}()
	t.Cleanup(p.kill)
	return p
}

// logOnFailure prints the process's output if the test fails.
func (p *process) logOnFailure() *process {
	p.t.Cleanup(func() {
		if p.t.Failed() {
			p.t.Logf("countersign %s:\n%s%s", strings.Join(p.cmd.Args[1:], " "), p.stdout.tail(), p.stderr.tail())
		}
	})
	return p
}

// exitCode waits for the process to end.
func (p *process) exitCode() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		p.t.Fatalf("waited %s for %v to end", patience, p.cmd.Args)
	}
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// signal sends a signal and returns the exit code.
func (p *process) signal(s os.Signal) int {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(s))
	return p.exitCode()
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.ended
}

func (p *process) typeLine(line string) {
	p.t.Helper()
	_, err := io.WriteString(p.stdin, line+"\n")
	require.NoError(p.t, err)
}

// waitForText waits until the running process has written text to one of its outputs.
func (p *process) waitForText(o *output, text string) {
	p.t.Helper()
	waitFor(p.t, "the output "+text, func() bool { return o.has(text) || p.hasEnded() })
	require.True(p.t, o.has(text), "the process ended without writing %q", text)
}
