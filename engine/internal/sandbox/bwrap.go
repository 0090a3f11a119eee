package sandbox

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// launcher is the first thing to run inside. It reports that the sandbox is set up, and starts
// the command only when we answer. So the command never runs without its limits, or after we died.
const launcher = `echo >&3 && read -r _ <&3 && exec "$@" 3>&-`

// bubblewrap returns the command that sets up the sandbox. The launcher talks through control, and
// bubblewrap writes the id of its first process to info. The caller closes the command's ExtraFiles.
func (s Spec) bubblewrap(control, info *os.File) (*exec.Cmd, error) {
	cmd := &exec.Cmd{ExtraFiles: []*os.File{control, info}, Dir: "/", SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	// bubblewrap is process 1 inside, where its environment can be read.
	cmd.Env = []string{}
	var err error
	if cmd.Path, err = Find("bwrap"); err != nil {
		return cmd, &Unavailable{"bubblewrap is not installed", "Install the package bubblewrap, 0.8 or later."}
	}
	program, err := s.program()
	if err != nil {
		return cmd, err
	}
	view, err := s.view(program)
	if err != nil {
		return cmd, err
	}
	rules, err := filter(s.Network)
	if err != nil {
		return cmd, err
	}
	start := launcher
	if s.Proxy != nil {
		self, err := os.Open("/proc/self/exe")
		if err != nil {
			return cmd, &Unavailable{"Countersign cannot read its own program, which opens the proxy's port", "Make the program readable for the service's user."}
		}
		cmd.ExtraFiles, start = append(cmd.ExtraFiles, self), proxyLauncher
	}
	pass := func(content string) string {
		file, failure := inMemory(content)
		cmd.ExtraFiles, err = append(cmd.ExtraFiles, file), errors.Join(err, failure)
		return strconv.Itoa(2 + len(cmd.ExtraFiles))
	}
	options := slices.Concat([]string{
		"--unshare-all", "--unshare-user", "--disable-userns", "--die-with-parent", "--new-session", "--cap-drop", "ALL",
		"--hostname", "sandbox", "--info-fd", "4", "--seccomp", pass(string(rules)),
	}, view, s.environment())
	if s.Network {
		options = append(options, "--share-net")
	}
	// Many programs fail if their user has no name.
	files := map[string]string{
		"/etc/passwd": fmt.Sprintf("sandbox:x:%d:%d::/tmp:/bin/sh\n", os.Getuid(), os.Getgid()),
		"/etc/group":  fmt.Sprintf("sandbox:x:%d:\n", os.Getgid()),
	}
	if !s.Network { // its own loopback, which tests and builds use by name
		files["/etc/hosts"] = "127.0.0.1 localhost sandbox\n::1 localhost\n"
	}
	maps.Copy(files, s.Files)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		options = append(options, "--perms", "0500", "--ro-bind-data", pass(files[path]), path)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Pins)) {
		pin := s.Pins[name]
		options = append(options, "--perms", fmt.Sprintf("%04o", pin.Mode.Perm()), "--ro-bind-data", pass(pin.Content), insideWorkspace+"/"+name)
	}
	options = append(options, "--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/")
	// A NUL would end one option and begin another.
	if strings.ContainsRune(strings.Join(slices.Concat(options, s.Command), ""), 0) {
		return cmd, errors.New("an argument, variable or path has a NUL character; leave it out")
	}
	cmd.Args = slices.Concat([]string{"bwrap", "--args", pass(strings.Join(options, "\x00") + "\x00"), "--", "/bin/sh", "-c", start, "sandbox", program}, s.Command[1:])
	return cmd, err
}

func inMemory(content string) (*os.File, error) {
	fd, err := unix.MemfdCreate("sandbox", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "sandbox")
	if _, err = file.WriteString(content); err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	return file, err
}

// onOwnThread runs f on a thread that lasts as long as f and is not used again, as
// bubblewrap dies with the thread that started it.
func onOwnThread(f func()) {
	runtime.LockOSThread()
	if unix.Gettid() != unix.Getpid() {
		f()
		return
	}
	// The main thread cannot end. While it is held here, the next goroutine gets another.
	defer runtime.UnlockOSThread()
	moved := make(chan struct{})
	go onOwnThread(func() {
		close(moved)
		f()
	})
	<-moved
}

// shieldDevices gives this thread's children a read-only /dev. Root owns the host's device
// files, and so needs no capability to change their modes. Writing to /dev/null still works.
func shieldDevices() error {
	// Root in a container has no right to do so, and its /dev is the container's own.
	if os.Geteuid() != 0 || unix.Unshare(unix.CLONE_NEWNS) != nil {
		return nil //nolint:nilerr // see above
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	return unix.MountSetattr(unix.AT_FDCWD, "/dev", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}
