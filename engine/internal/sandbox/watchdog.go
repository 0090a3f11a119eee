package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// How often a watchdog looks at a command, and at a server.
const busyPace, restingPace = 20 * time.Millisecond, 250 * time.Millisecond

const (
	// spareProcesses lets code get past its limit far enough to be seen there.
	spareProcesses = 8
	mostOpenFiles  = 4096
)

// A watchdog enforces a sandbox's limits on memory and processes. Resource limits cannot do
// that: the one on memory is per process, and the one on processes does not apply to root.
type watchdog struct {
	limits Limits
	// pid is the id of the sandbox's process 1, with which all others end, and first is its pidfd.
	pid, first int
	// proc is the sandbox's own /proc, which lists its processes and no others.
	proc *os.Root
	pins pinWatch
}

// newWatchdog takes charge of a sandbox whose launcher is waiting.
func newWatchdog(first int, spec Spec) (*watchdog, error) {
	pidfd, err := unix.PidfdOpen(first, 0)
	if err != nil {
		return nil, err
	}
	w := &watchdog{limits: spec.Limits, pid: first, first: pidfd}
	if w.proc, err = os.OpenRoot(fmt.Sprintf("/proc/%d/root/proc", first)); err == nil {
		err = setResourceLimits(first, spec)
	}
	if err == nil {
		w.pins, err = watchPins(first, spec.Pins)
	}
	if err != nil {
		return nil, errors.Join(err, w.end())
	}
	return w, nil
}

// setResourceLimits limits process 1 and its child, the launcher. Process 1 is limited too,
// because code could take it over.
func setResourceLimits(first int, spec Spec) error {
	fileBytes := int64(spec.Limits.FileMB) << 20
	if spec.fileBytes != nil {
		fileBytes = *spec.fileBytes
	}
	launcher, err := childOf(first)
	if err != nil {
		return err
	}
	for _, pid := range []int{first, launcher} {
		for resource, most := range map[int]uint64{
			unix.RLIMIT_FSIZE: uint64(fileBytes), unix.RLIMIT_NPROC: uint64(spec.Limits.Processes + spareProcesses),
			unix.RLIMIT_NOFILE: mostOpenFiles, unix.RLIMIT_CORE: 0,
		} {
			var ours unix.Rlimit
			if err := unix.Prlimit(pid, resource, nil, &ours); err != nil {
				return err
			}
			most = min(most, ours.Max)
			if err := unix.Prlimit(pid, resource, &unix.Rlimit{Cur: most, Max: most}, nil); err != nil {
				return err
			}
		}
		yieldCPU(pid)
		// This only helps us to outlive the code if the host runs out of memory.
		_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("1000"), 0)
	}
	return nil
}

// childOf searches /proc, as not every kernel lists a process's children.
func childOf(parent int) (int, error) {
	entries, err := os.ReadDir("/proc")
	for i := len(entries) - 1; i >= 0; i-- {
		if pid, notProcess := strconv.Atoi(entries[i].Name()); notProcess == nil {
			status, _ := os.ReadFile("/proc/" + entries[i].Name() + "/status") // it may have ended
			if field(status, "PPid") == parent {
				return pid, nil
			}
		}
	}
	return 0, cmp.Or(err, errors.New("the sandbox's shell has gone"))
}

// field returns a number from a process's status, or 0.
func field(status []byte, name string) int {
	_, rest, _ := strings.Cut(string(status), "\n"+name+":")
	line, _, _ := strings.Cut(rest, "\n")
	n, _ := strconv.Atoi(strings.TrimSpace(strings.TrimSuffix(line, "kB")))
	return n
}

// watch returns how the sandbox ended, once nothing is left of it.
func (w *watchdog) watch(ctx context.Context, exited <-chan error, pace time.Duration) error {
	tick := time.NewTicker(pace)
	defer tick.Stop()
	var cause error
	for cause == nil {
		select {
		case err := <-exited:
			return cmp.Or(w.end(), err)
		case <-ctx.Done():
			cause = context.Cause(ctx)
		case <-tick.C:
			cause = cmp.Or(w.pins.check(), w.check())
		}
	}
	if err := w.end(); err != nil {
		return err
	}
	if <-exited == nil {
		return nil // it had just finished
	}
	return cause
}

func (w *watchdog) check() error {
	pids, err := w.numbered(".")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("it was stopped, as its processes could not be counted: %w", err)
	}
	// One is bubblewrap's. Counting each before it is read ends a flood of them at once.
	threads, kb := len(pids)-1, 0
	for _, pid := range pids {
		status := w.status(pid)
		threads += max(0, field(status, "Threads")-1)
		kb += field(status, "RssAnon") + field(status, "RssShmem") + field(status, "VmSwap") + field(status, "VmPTE")
		switch {
		case threads > w.limits.Processes:
			return &Exceeded{"processes", fmt.Sprint(w.limits.Processes, " processes and threads")}
		case kb > w.limits.MemoryMB<<10:
			return &Exceeded{"memory_mb", fmt.Sprint(w.limits.MemoryMB, " MB of memory")}
		}
	}
	return nil
}

// numbered lists the processes or threads in a folder of /proc.
func (w *watchdog) numbered(folder string) ([]string, error) {
	dir, err := w.proc.Open(folder)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	return slices.DeleteFunc(names, func(name string) bool { return name[0] < '0' || name[0] > '9' }), err
}

// status is empty for a process that has gone. One whose first thread has ended shows its
// memory only under the others.
func (w *watchdog) status(pid string) []byte {
	status, _ := w.proc.ReadFile(pid + "/status")
	if field(status, "VmSize") == 0 && field(status, "Threads") > 1 {
		threads, _ := w.numbered(pid + "/task")
		for _, thread := range threads {
			if other, _ := w.proc.ReadFile(pid + "/task/" + thread + "/status"); field(other, "VmSize") > 0 {
				return other
			}
		}
	}
	return status
}

// end kills what is left and waits until it has gone. Process 1 ends last.
func (w *watchdog) end() error {
	defer unix.Close(w.first)
	if w.proc != nil {
		defer w.proc.Close()
	}
	_ = unix.PidfdSendSignal(w.first, unix.SIGKILL, nil, 0) // it may have ended already
	left := unix.NsecToTimespec(killTimeout.Nanoseconds())
	for {
		switch n, err := unix.Ppoll([]unix.PollFd{{Fd: int32(w.first), Events: unix.POLLIN}}, &left, nil); {
		case n > 0:
			return nil
		case !errors.Is(err, unix.EINTR):
			return fmt.Errorf("its processes were killed, but some had not ended after %s", killTimeout)
		}
	}
}

// Code runs at this niceness, and at the highest where it shares our only core.
const niceness, nicenessOnOneCore = 10, 19

// yieldCPU keeps a process and its children off one of our cores. Niceness alone is not enough:
// hundreds of processes outweigh us at any niceness, and a kernel that schedules by session ignores it.
func yieldCPU(pid int) {
	nice := nicenessOnOneCore
	var cores unix.CPUSet
	if unix.SchedGetaffinity(pid, &cores) == nil && cores.Count() > 1 {
		first := 0
		for !cores.IsSet(first) {
			first++
		}
		cores.Clear(first)
		if unix.SchedSetaffinity(pid, &cores) == nil {
			nice = niceness
		}
	}
	_ = unix.Setpriority(unix.PRIO_PROCESS, pid, nice) // it fails if we are nicer than that ourselves
}

// A Pin is the content that code finds at a path in the workspace, whatever the file there holds.
type Pin struct {
	Content string
	Mode    fs.FileMode
}

// A pinWatch notices when a pin is no longer mounted. The kernel drops a mount when a program
// outside the sandbox renames another file over the one below it.
type pinWatch struct {
	workspace string
	mounted   map[string]fs.FileInfo
}

// watchPins looks at the pins as the sandbox's process 1 sees them.
func watchPins(first int, pins map[string]Pin) (pinWatch, error) {
	w := pinWatch{fmt.Sprintf("/proc/%d/root%s", first, insideWorkspace), map[string]fs.FileInfo{}}
	for name := range pins {
		info, err := os.Lstat(filepath.Join(w.workspace, name))
		if err != nil {
			return w, err
		}
		w.mounted[name] = info
	}
	return w, nil
}

func (w pinWatch) check() error {
	for name, mounted := range w.mounted {
		// A file that is missing cannot run.
		if now, err := os.Lstat(filepath.Join(w.workspace, name)); err == nil && !os.SameFile(mounted, now) {
			return &Exceeded{Limit: "a file that it runs was replaced"}
		}
	}
	return nil
}
