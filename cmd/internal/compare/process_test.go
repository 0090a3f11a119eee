package compare

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

// A process is one run of a program's binary.
type process struct {
	cmd   *exec.Cmd
	ended chan struct{}
}

func (t *trial) start(args ...string) {
	log, err := os.Create(t.logFile)
	require.NoError(t.b, err)
	defer log.Close()

	cmd := exec.Command(t.program.binary, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.home, log, log
	// The caller's credentials, proxies and Go runtime settings must not reach the program.
	cmd.Env = []string{"HOME=" + t.home, "PATH=/usr/bin:/bin"}
	// The program must not outlive a benchmark that is interrupted.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t.b, cmd.Start())

	p := &process{cmd: cmd, ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
		close(p.ended)
	}()
	t.process = p
}

// runToEnd runs a command of the program, which must succeed within waitLimit.
func (t *trial) runToEnd(args ...string) {
	t.start(args...)
	t.awaitEnd()
	if state := t.process.cmd.ProcessState; !state.Success() {
		t.fail("%s failed: %s", args[0], state)
	}
	t.process = nil
}

// kill is kill -9. It does nothing if the program is not running.
func (t *trial) kill() {
	if t.process == nil {
		return
	}
	_ = t.process.cmd.Process.Kill() // it may have ended
	t.awaitEnd()
	t.process = nil
}

func (t *trial) awaitEnd() {
	select {
	case <-t.process.ended:
	case <-time.After(waitLimit):
		t.fail("did not end within %s", waitLimit)
	}
}

// requireRunning keeps a program that died by itself from being measured as one that loses messages.
func (t *trial) requireRunning() {
	select {
	case <-t.process.ended:
		t.fail("ended by itself: %s", t.process.cmd.ProcessState)
	default:
	}
}

func (t *trial) usage() usage {
	t.requireRunning()
	u, err := readUsage(t.process.cmd.Process.Pid)
	require.NoError(t.b, err)
	return u
}

// fail ends the trial, and shows the end of the program's output.
func (t *trial) fail(format string, args ...any) {
	const shownBytes = 2000
	output, err := os.ReadFile(t.logFile)
	require.NoError(t.b, err)
	t.b.Fatalf("%s %s\n%s", t.program.name, fmt.Sprintf(format, args...), output[max(0, len(output)-shownBytes):])
}
