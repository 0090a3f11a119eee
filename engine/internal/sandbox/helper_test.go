package sandbox

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// roles are what the test binary does when it is given one's name, mostly inside a sandbox.
// Each is bounded, in case the limit that should stop it does not.
var roles = map[string]func(args []string){
	"dial": func(args []string) {
		conn, err := net.Dial(args[0], args[1])
		if err == nil {
			_, err = io.Copy(os.Stdout, conn)
		}
		fmt.Println(err)
	},
	"lookup": func(args []string) { fmt.Println(net.LookupHost(args[0])) },
	"hold": func(args []string) {
		if args[0] == "headless" {
			go func() {
				for _, err := os.Readlink("/proc/self/exe"); err == nil; _, err = os.Readlink("/proc/self/exe") {
					runtime.Gosched()
				}
				hold(unix.MAP_PRIVATE)
			}()
			_, _, _ = unix.Syscall(unix.SYS_EXIT, 0, 0, 0) // this thread only
		}
		hold(map[string]int{"private": unix.MAP_PRIVATE, "shared": unix.MAP_SHARED}[args[0]])
	},
	"threads": func([]string) {
		for range 100 {
			go func() {
				runtime.LockOSThread()
				time.Sleep(time.Minute)
			}()
		}
		time.Sleep(time.Minute)
	},
	"calls": func([]string) {
		_, open := unix.Open("a", unix.O_CREAT|unix.O_WRONLY, 0o4755)
		_, openat2 := unix.Openat2(unix.AT_FDCWD, "b", &unix.OpenHow{Flags: unix.O_CREAT, Mode: 0o4755})
		_, memfd := unix.MemfdCreate("m", 0)
		_, _, keyctl := unix.Syscall(unix.SYS_KEYCTL, 9999, 0, 0)
		_, pair := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		fmt.Printf("%v\n%v\n%v\n%v\n%v\n%v\n", open, unix.Mknod("c", unix.S_IFREG|0o2755, 0), openat2, memfd, keyctl, pair)
	},
	"parent": func([]string) {
		p, err := Start(context.Background(), Spec{Command: []string{"sh", "-c", "setsid sleep 60 >&2 & echo up; sleep 60"}, Env: map[string]string{"MARK": os.Getenv("MARK")}}, nil)
		if err == nil {
			_, _ = io.Copy(os.Stdout, p.Stdout)
		}
	},
}

func hold(sharing int) {
	memory, _ := unix.Mmap(-1, 0, 100<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|sharing)
	for i := 0; i < len(memory); i += 4096 {
		memory[i] = 1
	}
	time.Sleep(time.Minute)
	os.Exit(0)
}

func init() {
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		roles[os.Args[1]](os.Args[2:])
		os.Exit(0)
	}
}

func self(t testing.TB) string {
	path, err := os.Executable()
	require.NoError(t, err)
	return path
}

func need(t testing.TB) {
	t.Helper()
	if err := Probe(t.Context(), Spec{}); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), err)
		t.Skip(err)
	}
}

// shell returns the spec of a script in a new workspace. "$0" is the test binary.
func shell(t *testing.T, script string) Spec {
	need(t)
	return Spec{Command: []string{"sh", "-c", script, self(t)}, Workspace: t.TempDir(), ReadOnly: []string{self(t)}, Limits: Limits{Time: 30 * time.Second}}
}

func output(t *testing.T, spec Spec) string {
	t.Helper()
	result, err := Run(t.Context(), spec)
	require.NoError(t, err, result.Output)
	return result.Output
}

func write(t *testing.T, text string, path ...string) string {
	name := filepath.Join(path...)
	require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
	require.NoError(t, os.WriteFile(name, []byte(text), 0o700))
	return name
}

func TestAllHoldsForAnOrdinaryUser(t *testing.T) {
	if need(t); os.Geteuid() != 0 {
		t.Skip("the other tests run as one")
	}
	dir, err := os.MkdirTemp("", "sandbox")
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	binary, err := os.ReadFile(self(t))
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), write(t, string(binary), dir, "test"))
	const nobody = 65534
	require.NoError(t, os.Chown(dir, nobody, nobody))
	require.NoError(t, os.Chown(cmd.Path, nobody, nobody))
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + systemPath, "TMPDIR=" + dir, "CI=true"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	printed, err := cmd.CombinedOutput()
	require.NoError(t, err, string(printed))
}
