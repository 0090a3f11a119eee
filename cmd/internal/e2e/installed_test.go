package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// deploy/check sets these. The tests then run that binary from / as nobody, and its
// service under an imitation of that unit. E2E_SYSCALLS is a Go file with the calls' numbers.
var installed, unitFile = os.Getenv("E2E_INSTALLED"), os.Getenv("E2E_UNIT")

const (
	nobody = 65534
	// confineVariable makes the test binary play systemd. It lists the allowed system calls.
	confineVariable = "E2E_CONFINE"
)

func asInstalled(t *testing.T, cmd *exec.Cmd) {
	for _, variable := range cmd.Env {
		if home, found := strings.CutPrefix(variable, "COUNTERSIGN_HOME="); found {
			require.NoError(t, os.Chmod(filepath.Dir(home), 0o755))
			require.NoError(t, filepath.WalkDir(home, func(path string, _ fs.DirEntry, _ error) error {
				_ = os.Lchown(path, nobody, nobody) // the service may just have removed it
				return nil
			}))
		}
	}
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if unitFile != "" && cmd.Args[1] == "run" {
		calls, err := allowedCalls()
		require.NoError(t, err)
		cmd.Path, cmd.Env = "/proc/self/exe", append(cmd.Env, confineVariable+"="+calls)
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	}
}

// allowedCalls returns the numbers that the unit's filter comes to, by systemd's own groups.
var allowedCalls = sync.OnceValues(func() (string, error) {
	unit, unitErr := os.ReadFile(unitFile)
	table, tableErr := os.ReadFile(os.Getenv("E2E_SYSCALLS"))
	filter := regexp.MustCompile(`(?m)^SystemCallFilter=(.*)$`).FindSubmatch(unit)
	if filter == nil || tableErr != nil {
		return "", errors.Join(errors.New("there is no filter to imitate"), unitErr, tableErr)
	}
	var numbers []string
	names := append(strings.Fields(string(filter[1])), "@default")
	for i := 0; i < len(names); i++ {
		if !strings.HasPrefix(names[i], "@") {
			if found := regexp.MustCompile(`SYS_` + strings.ToUpper(names[i]) + ` += (\d+)`).FindSubmatch(table); found != nil {
				numbers = append(numbers, string(found[1]))
			}
			continue
		}
		group, err := exec.Command("systemd-analyze", "syscall-filter", names[i]).Output()
		if err != nil {
			return "", err
		}
		for _, member := range regexp.MustCompile(`(?m)^ +([@\w-]+)$`).FindAllStringSubmatch(string(group), -1) {
			if !slices.Contains(names, member[1]) {
				names = append(names, member[1])
			}
		}
	}
	return strings.Join(numbers, " "), nil
})

// confineAndExec runs as root in a mount namespace of its own, and becomes the service.
func confineAndExec() error {
	runtime.LockOSThread()
	home := os.Getenv("COUNTERSIGN_HOME")
	writable := &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}
	errs := []error{
		unix.Mount(home, home, "", unix.MS_BIND, ""),
		unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}),
		unix.MountSetattr(unix.AT_FDCWD, home, 0, writable), unix.MountSetattr(unix.AT_FDCWD, "/proc", 0, writable),
		unix.Mount("tmpfs", "/home", "tmpfs", unix.MS_RDONLY, "mode=0"), unix.Mount("tmpfs", "/root", "tmpfs", unix.MS_RDONLY, "mode=0"),
		// The tests' own files are in /tmp, so this stands for the private one.
		unix.Mount("tmpfs", "/var/tmp", "tmpfs", 0, "mode=1777"), os.Setenv("TMPDIR", "/var/tmp"),
	}
	for capability := range uintptr(unix.CAP_LAST_CAP + 1) {
		errs = append(errs, unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0))
	}
	unix.Umask(0o077)
	rules := confinement(strings.Fields(os.Getenv(confineVariable)))
	errs = append(errs, syscall.Setgroups(nil), syscall.Setgid(nobody), syscall.Setuid(nobody), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	program := &unix.SockFprog{Len: uint16(len(rules)), Filter: &rules[0]}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(program))); errno != 0 {
		errs = append(errs, errno)
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("imitate the unit: %w", err)
	}
	return unix.Exec(os.Args[0], os.Args, os.Environ())
}

// confinement allows those calls, and sockets of the unit's families.
func confinement(calls []string) []unix.SockFilter {
	const load, equal, give = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	const firstArgument = 16
	allow := func(values ...uint32) (rules []unix.SockFilter) {
		for _, value := range values {
			rules = append(rules, unix.SockFilter{Code: equal, K: value, Jf: 1}, unix.SockFilter{Code: give, K: unix.SECCOMP_RET_ALLOW})
		}
		return append(rules, unix.SockFilter{Code: give, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)})
	}
	var numbers []uint32
	for _, call := range calls {
		number, _ := strconv.Atoi(call) // allowedCalls matched digits
		numbers = append(numbers, uint32(number))
	}
	families := allow(unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK)
	return slices.Concat([]unix.SockFilter{{Code: load}, {Code: equal, K: unix.SYS_SOCKET, Jf: uint8(len(families) + 1)}, {Code: load, K: firstArgument}},
		families, allow(numbers...))
}
