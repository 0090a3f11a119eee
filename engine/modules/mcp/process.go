package mcp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"countersign/engine/internal/sandbox"
)

const (
	defaultPath = "/usr/local/bin:/usr/bin:/bin"
	// lingering is how long a process that has left the group may hold the log open.
	lingering = time.Second
)

// locate finds the command's program, and checks that its paths exist.
func (s *Server) locate() (string, *problem) {
	for _, path := range s.Paths {
		if _, err := os.Stat(path); err != nil {
			return "", &problem{cause: path + " is among its paths, and cannot be found", remedy: "Make it, or correct paths.", blocked: true}
		}
	}
	name := s.Command[0]
	var candidates []string
	for _, dir := range filepath.SplitList(string(s.resolved["PATH"])) {
		candidates = append(candidates, filepath.Join(dir, name))
	}
	candidates = append(candidates, name)
	for _, dir := range slices.Concat(s.Paths, filepath.SplitList(defaultPath)) {
		candidates = append(candidates, filepath.Join(dir, name), filepath.Join(dir, "bin", name))
	}
	if filepath.IsAbs(name) {
		candidates = []string{name}
	}
	for _, candidate := range candidates {
		if found, err := exec.LookPath(candidate); err == nil && filepath.IsAbs(found) {
			return found, nil
		}
	}
	return "", &problem{cause: "there is no program " + name + " that can be run", remedy: "Install it, or put its path first in command.", blocked: true}
}

// startChild starts the command. ctx limits only that.
func startChild(ctx context.Context, t target) (*child, *problem) {
	program, p := t.locate()
	if p == nil {
		p = t.programProblem()
	}
	if p != nil {
		return nil, p
	}
	env := map[string]string{}
	for name, value := range t.resolved {
		env[name] = string(value)
	}
	c := &child{target: t, gone: make(chan struct{})}
	start := c.startOnHost
	if t.sandboxed() {
		start = c.startInSandbox
	}
	wait, err := start(ctx, append([]string{program}, t.Command[1:]...), env)
	if unavailable, is := errors.AsType[*sandbox.Unavailable](err); is {
		return nil, &problem{cause: "its sandbox cannot be set up", remedy: unavailable.Remedy, output: shown(t.secrets, unavailable.Cause, 300), blocked: true}
	}
	if err != nil {
		return nil, &problem{cause: "it cannot be started", remedy: "Check its command and workspace.", output: shown(t.secrets, err.Error(), 300)}
	}
	go func() {
		defer close(c.gone)
		c.ending = wait()
	}()
	return c, nil
}

func (c *child) startInSandbox(ctx context.Context, command []string, env map[string]string) (wait func() error, err error) {
	if c.Workspace != "" {
		if err := os.MkdirAll(c.Workspace, 0o700); err != nil {
			return nil, err
		}
	}
	life, kill := context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, kill)()
	p, err := sandbox.StartServer(life, sandbox.Spec{
		Command: command, Env: env, Workspace: c.Workspace, ReadOnly: c.Paths, Home: c.home, Hidden: c.hidden,
		Network: c.Network, Limits: sandbox.Limits{MemoryMB: c.MemoryMB},
	}, &c.log)
	if err != nil {
		kill()
		return nil, err
	}
	c.stdin, c.stdout, c.kill = p.Stdin, p.Stdout, kill
	return p.Wait, nil
}

func (c *child) startOnHost(_ context.Context, command []string, given map[string]string) (wait func() error, err error) {
	env := map[string]string{"PATH": defaultPath, "LANG": "C.UTF-8"}
	if dir := filepath.Dir(command[0]); !slices.Contains(filepath.SplitList(defaultPath), dir) {
		env["PATH"] = dir + ":" + defaultPath // a script's interpreter often lies beside it
	}
	maps.Copy(env, given)
	cmd := exec.Command(command[0], command[1:]...)
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = c.home, &c.log, lingering
	// Wait would close a pipe of exec's own before the last answer is read.
	ours, theirs, err := os.Pipe()
	if err == nil {
		defer theirs.Close()
		if c.stdin, err = cmd.StdinPipe(); err == nil {
			cmd.Stdout = theirs
			wait, err = sandbox.StartOnHost(cmd, sandbox.KillLeftovers)
		}
	}
	if err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	c.stdout, c.kill = ours, func() { _ = cmd.Process.Kill() } // it may have ended
	return wait, nil
}

// ended says how a child that is gone came to end.
func (c *child) ended(remedy string) *problem {
	if exceeded, is := errors.AsType[*sandbox.Exceeded](c.ending); is && exceeded.Key == "" {
		return &problem{cause: exceeded.Error(), remedy: "Free some room on the disk of its workspace."}
	} else if is {
		return &problem{cause: "it was stopped at its limit of " + exceeded.Limit, remedy: "If it needs more memory, raise its memory_mb."}
	}
	if c.killed {
		return &problem{cause: "it closed its connection", remedy: remedy}
	}
	if exit, is := errors.AsType[*exec.ExitError](c.ending); is {
		return &problem{cause: fmt.Sprintf("it ended (%s)", exit.ProcessState), remedy: remedy}
	}
	return &problem{cause: "it ended", remedy: remedy}
}
