package sandbox

import (
	"encoding/binary"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

type instructions = []unix.SockFilter

const (
	// Offsets in the kernel's struct seccomp_data.
	atNumber, atArch, atArguments = 0, 4, 16

	equals  = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	hasBits = unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K
	// x32Calls marks a second numbering of system calls on amd64.
	x32Calls       = 0x40000000
	sysMemfdSecret = 447
	// The kernel's FS_IOC_RESVSP, FS_IOC_RESVSP64 and FS_IOC_ZERO_RANGE do what fallocate does.
	ioctlReserve, ioctlReserve64, ioctlZeroRange = 0x40305828, 0x4030582a, 0x40305839
)

var allow = unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}

func fail(errno unix.Errno) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

// when runs then, which must end in a verdict, if the loaded word passes the test.
func when(test uint16, k uint32, then ...unix.SockFilter) instructions {
	return append(instructions{{Code: test, K: k, Jf: uint8(len(then))}}, then...)
}

// onlyWith fails a call unless the masked argument is one of values.
func onlyWith(call, argument, mask uint32, errno unix.Errno, values ...uint32) instructions {
	body := instructions{load(atArguments + 8*argument), {Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: mask}}
	for _, value := range values {
		body = append(body, when(equals, value, allow)...)
	}
	return when(equals, call, append(body, fail(errno))...)
}

// filter returns a seccomp program that closes what namespaces leave open.
func filter(network bool) ([]byte, error) {
	// modeAt says which argument of a call is a file's mode.
	modeAt := [][2]uint32{{unix.SYS_FCHMOD, 1}, {unix.SYS_FCHMODAT, 2}, {unix.SYS_FCHMODAT2, 2}, {unix.SYS_OPENAT, 3}, {unix.SYS_MKNODAT, 2}}
	var arch uint32
	switch runtime.GOARCH {
	case "amd64":
		const open, creat, chmod, mknod = 2, 85, 90, 133
		arch, modeAt = unix.AUDIT_ARCH_X86_64, append(modeAt, [][2]uint32{{open, 2}, {creat, 1}, {chmod, 1}, {mknod, 1}}...)
	case "arm64":
		arch = unix.AUDIT_ARCH_AARCH64
	default:
		return nil, &Unavailable{"it has no system call filter for " + runtime.GOARCH, "Run Countersign on amd64 or arm64."}
	}
	program := slices.Concat(
		instructions{load(atArch), {Code: equals, K: arch, Jt: 1}, fail(unix.ENOSYS), load(atNumber)},
		when(hasBits, x32Calls, fail(unix.ENOSYS)))
	for _, call := range []uint32{
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_SYSLOG, // the kernel's keyrings and log are the host's
		unix.SYS_OPENAT2, unix.SYS_IO_URING_SETUP, // their arguments are out of a filter's sight
		unix.SYS_MEMFD_CREATE, sysMemfdSecret, unix.SYS_SHMGET, unix.SYS_MSGGET, // memory that no process would be charged with
		unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, // common ways into the kernel
	} {
		program = append(program, when(equals, call, fail(unix.ENOSYS))...)
	}
	// These would take gigabytes of the disk between two looks at it. Programs then write zeros instead.
	program = append(program, when(equals, unix.SYS_FALLOCATE, fail(unix.EOPNOTSUPP))...)
	requests := instructions{load(atArguments + 8)}
	for _, request := range []uint32{ioctlReserve, ioctlReserve64, ioctlZeroRange} {
		requests = append(requests, when(equals, request, fail(unix.EOPNOTSUPP))...)
	}
	program = append(program, when(equals, unix.SYS_IOCTL, append(requests, allow)...)...)
	// Code could take back the core that is kept for us.
	program = append(program, when(equals, unix.SYS_SCHED_SETAFFINITY, fail(unix.EPERM))...)
	// A set-ID file in the workspace would give our rights to whoever runs it on the host.
	for _, call := range modeAt {
		program = append(program, onlyWith(call[0], call[1], unix.S_ISUID|unix.S_ISGID, unix.EPERM, 0)...)
	}
	families := []uint32{unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}
	if network {
		// The host's network has its abstract sockets, and a session bus or display may be one.
		// A pair of datagram sockets could address them too.
		const typeMask = 0xf
		program = append(program, onlyWith(unix.SYS_SOCKETPAIR, 1, typeMask, unix.EPERM, unix.SOCK_STREAM, unix.SOCK_SEQPACKET)...)
	} else {
		families = append(families, unix.AF_UNIX)
	}
	program = append(program, onlyWith(unix.SYS_SOCKET, 0, ^uint32(0), unix.EAFNOSUPPORT, families...)...)
	return binary.Append(nil, binary.NativeEndian, append(program, allow))
}
