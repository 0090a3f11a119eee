package sandbox

import "golang.org/x/sys/unix"

// Code runs at this niceness, and at the highest where it shares our only core.
const niceness, nicenessOnOneCore = 10, 19

// yieldCPU keeps a process and its children off one of our cores. Niceness alone would not do:
// hundreds of processes outweigh us at any, and a kernel that schedules by session ignores it.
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
