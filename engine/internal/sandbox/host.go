package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

// reaperScript reads the id of a process group. It kills that group if its input then closes
// without a further line, which happens when we die.
const reaperScript = `trap '' HUP INT TERM; read -r group && { read -r _ || kill -9 "-$group"; }`

// Leftovers says what becomes of the processes that a command leaves behind when it ends.
type Leftovers bool

// What can be done with leftovers.
const (
	KillLeftovers  Leftovers = false
	SpareLeftovers Leftovers = true
)

// StartOnHost starts cmd unconfined, in a session of its own, where it has no terminal to
// prompt on. If we die before it ends, even by kill -9, its process group is killed. Call
// wait once, in place of cmd.Wait.
func StartOnHost(cmd *exec.Cmd, leftovers Leftovers) (wait func() error, err error) {
	reaper := exec.Command("/bin/sh", "-c", reaperScript)
	reaper.Env, reaper.Dir, reaper.SysProcAttr = []string{}, "/", &syscall.SysProcAttr{Setsid: true}
	control, err := reaper.StdinPipe()
	if err == nil {
		err = reaper.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("nothing could be started to watch over it: %w", err)
	}
	// The signal covers the instant before the reaper knows the group.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	started, exited := make(chan error), make(chan error, 1)
	go onOwnThread(func() {
		err := cmd.Start()
		if err == nil {
			fmt.Fprintln(control, cmd.Process.Pid)
		}
		if started <- err; err == nil {
			exited <- cmd.Wait()
		}
	})
	endReaper := func() {
		_ = errors.Join(control.Close(), reaper.Wait()) // it fails if the group was empty
	}
	if err := <-started; err != nil {
		endReaper()
		return nil, err
	}
	return func() error {
		defer endReaper()
		err := <-exited
		if leftovers == SpareLeftovers {
			_, _ = io.WriteString(control, "\n") // a reaper that has gone kills nothing either
		}
		return err
	}, nil
}
