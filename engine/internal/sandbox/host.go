package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

// lifeline reads the id of a process group, and kills that group if its input then closes
// without a further line, which our death brings about.
const lifeline = `trap '' HUP INT TERM; read -r group && { read -r _ || kill -9 "-$group"; }`

// Leftovers says what becomes of the processes that a command leaves behind when it ends.
type Leftovers bool

// The two fates of leftovers.
const (
	KillLeftovers  Leftovers = false
	SpareLeftovers Leftovers = true
)

// StartOnHost starts cmd unconfined, in a session of its own, where it has no terminal to
// prompt on. If we die before it ends, even by kill -9, its process group is killed. Call
// wait once, in place of cmd.Wait.
func StartOnHost(cmd *exec.Cmd, leftovers Leftovers) (wait func() error, err error) {
	keeper := exec.Command("/bin/sh", "-c", lifeline)
	keeper.Env, keeper.Dir, keeper.SysProcAttr = []string{}, "/", &syscall.SysProcAttr{Setsid: true}
	line, err := keeper.StdinPipe()
	if err == nil {
		err = keeper.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("nothing could be started to watch over it: %w", err)
	}
	// The signal covers the instant before the lifeline knows the group.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	started, exited := make(chan error), make(chan error, 1)
	go onOwnThread(func() {
		err := cmd.Start()
		if err == nil {
			fmt.Fprintln(line, cmd.Process.Pid)
		}
		if started <- err; err == nil {
			exited <- cmd.Wait()
		}
	})
	dismiss := func() {
		_ = errors.Join(line.Close(), keeper.Wait()) // it fails if the group was empty
	}
	if err := <-started; err != nil {
		dismiss()
		return nil, err
	}
	return func() error {
		defer dismiss()
		err := <-exited
		if leftovers == SpareLeftovers {
			_, _ = io.WriteString(line, "\n") // a lifeline that has gone kills nothing either
		}
		return err
	}, nil
}
