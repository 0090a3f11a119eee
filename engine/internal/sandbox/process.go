package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"os/exec"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	setUpTimeout = 20 * time.Second
	// killTimeout is how long the kernel gets to end a sandbox's processes.
	killTimeout   = 10 * time.Second
	maxStderrHead = 1024
)

// A Process is a running sandbox.
type Process struct {
	Stdin  io.WriteCloser
	Stdout io.ReadCloser

	// first is the host's id of the sandbox's process 1.
	first int
	stop  context.CancelCauseFunc
	done  chan struct{}
	err   error
}

// Wait returns once nothing is left of the sandbox: nil after exit status 0, and otherwise
// an [*exec.ExitError], an [*Exceeded] or why it was stopped. It may be called repeatedly.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Temp opens the sandbox's /tmp, which lasts only as long as the sandbox. Code has chosen all that is in it.
func (p *Process) Temp() (*os.Root, error) {
	root, err := os.OpenRoot(fmt.Sprintf("/proc/%d/root/tmp", p.first))
	select {
	case <-p.done: // the id may be another process's by now
		if err == nil {
			root.Close()
		}
		return nil, errors.New("the sandbox has ended")
	default:
		return root, err
	}
}

// streams are a sandbox's standard files. Without out, both outputs go to err in order.
type streams struct {
	in       io.Reader
	out, err io.Writer
}

// A stderrHead keeps the start of standard error, where bubblewrap says why it failed.
type stderrHead struct {
	text []byte
	next io.Writer
}

func (c *stderrHead) Write(p []byte) (int, error) {
	c.text = append(c.text, p[:min(len(p), maxStderrHead-len(c.text))]...)
	return c.next.Write(p)
}

// launch starts the command. After an error, it has not run.
func launch(ctx context.Context, spec Spec, std streams, pace time.Duration) (*Process, error) {
	spec.Limits = spec.Limits.orDefaults()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	err = unix.SetNonblock(pair[0], true) // or closing it would not interrupt a read
	control, theirControl := os.NewFile(uintptr(pair[0]), "launcher"), os.NewFile(uintptr(pair[1]), "launcher")
	defer control.Close()
	if err != nil {
		return nil, errors.Join(err, theirControl.Close())
	}
	info, theirInfo, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, theirControl.Close())
	}
	defer info.Close()

	cmd, err := spec.bubblewrap(theirControl, theirInfo)
	printed := &stderrHead{next: cmp.Or(std.err, io.Discard)}
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = std.in, cmp.Or[io.Writer](std.out, printed), printed, killTimeout
	exited := make(chan error, 1)
	if err == nil {
		err = spawn(cmd, exited)
	}
	for _, file := range cmd.ExtraFiles {
		file.Close()
	}
	if err != nil {
		return nil, err
	}

	w, listener, err := startCommand(ctx, control, info, spec)
	if err != nil {
		control.Close()
		_ = cmd.Process.Kill() // it has mostly ended by itself
		<-exited               //nolint:errcheck // what it printed says more
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return nil, explain(cmp.Or(string(printed.text), err.Error()))
	}
	if spec.Started != nil {
		spec.Started()
	}
	ctx, stop := context.WithCancelCause(ctx)
	p := &Process{first: w.pid, stop: stop, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		var serving sync.WaitGroup
		defer serving.Wait()
		defer stop(nil)
		if listener != nil {
			serving.Go(func() { spec.Proxy.Serve(ctx, listener) })
		}
		p.err = w.watch(ctx, exited, pace)
	}()
	return p, nil
}

// spawn starts cmd, and later sends how it ended.
func spawn(cmd *exec.Cmd, exited chan<- error) error {
	// Whatever started us may have left files open to us, which would pass on to the code.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return &Unavailable{"open files cannot be kept from it (" + err.Error() + ")", "Use Linux 5.12 or later, and allow the system call close_range."}
	}
	started := make(chan error)
	go onOwnThread(func() {
		err := shieldDevices()
		if err != nil {
			err = &Unavailable{"the host's devices cannot be shielded from root (" + err.Error() + ")", "Run Countersign as an ordinary user."}
		} else if err = cmd.Start(); err != nil {
			err = explain(err.Error())
		}
		if started <- err; err == nil {
			exited <- cmd.Wait()
		}
	})
	return <-started
}

// startCommand waits until the sandbox is set up, applies its limits, and tells the launcher to go on.
// The listener is for the proxy, if there is one.
func startCommand(ctx context.Context, control, info *os.File, spec Spec) (_ *watchdog, _ net.Listener, err error) {
	ctx, cancel := context.WithTimeout(ctx, setUpTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		control.Close()
		info.Close()
	})()
	var first struct {
		PID int `json:"child-pid"`
	}
	var listener net.Listener
	defer func() {
		if err != nil && listener != nil {
			listener.Close()
		}
	}()
	err = json.NewDecoder(info).Decode(&first)
	if err == nil && spec.Proxy != nil {
		listener, err = receiveListener(control)
	} else if err == nil {
		_, err = control.Read(make([]byte, 1))
	}
	if err != nil {
		return nil, nil, fmt.Errorf("bubblewrap ended, or took more than %s to start", setUpTimeout)
	}
	w, err := newWatchdog(first.PID, spec)
	if err != nil {
		return nil, nil, fmt.Errorf("its limits cannot be set: %w", err)
	}
	if err = ctx.Err(); err == nil {
		_, err = control.WriteString("\n")
	}
	if err != nil {
		return nil, nil, errors.Join(err, w.end())
	}
	return w, listener, nil
}
