package sandbox

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"countersign/channel"
	"countersign/engine/internal/workspace"
)

// holding returns the host's processes that have the text in a file of theirs.
func holding(file, text string) (found []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/" + file)
	for _, path := range paths {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), text) {
			found = append(found, path)
		}
	}
	return found
}

func TestAResultHasBothStreamsAndTheStatus(t *testing.T) {
	result, err := Run(t.Context(), shell(t, "echo a; echo bwrap: b >&2; cat; echo c; exit 1"))
	require.NoError(t, err)
	assert.Equal(t, Result{Started: true, Output: "a\nbwrap: b\nc\n", Status: 1}, result)
}

func TestAServerGetsItsSecretOnNoCommandLine(t *testing.T) {
	need(t)
	token, dir := rand.Text(), t.TempDir()
	server := write(t, "#!/bin/sh\nwhile read -r x; do echo \"$x $TOKEN\"; done", dir, "bin", "test-server")
	p, err := Start(t.Context(), Spec{Command: []string{server}, Env: map[string]string{"TOKEN": token}}, nil)
	require.NoError(t, err)
	defer p.Stdout.Close()
	_, err = io.WriteString(p.Stdin, "hello\n")
	require.NoError(t, err)
	line, _ := bufio.NewReader(p.Stdout).ReadString('\n')
	assert.Equal(t, "hello "+token+"\n", line)
	assert.Empty(t, holding("cmdline", token))
	require.NoError(t, p.Stdin.Close())
	assert.NoError(t, p.Wait())

	_, err = Start(t.Context(), Spec{Command: []string{"true"}, Env: map[string]string{"A": "b\x00--share-net"}}, nil)
	assert.ErrorContains(t, err, "NUL")
}

func TestCodeHasNoRightsAndNoneOfOurFilesOrProcesses(t *testing.T) {
	need(t)
	inherited, err := unix.Open(write(t, "private", t.TempDir(), "file"), unix.O_RDONLY, 0)
	require.NoError(t, err)
	defer unix.Close(inherited)
	high, err := unix.FcntlInt(uintptr(inherited), unix.F_DUPFD, 100)
	require.NoError(t, err)
	defer unix.Close(high)
	printed := output(t, shell(t, `echo /proc/[0-9]*; ls /proc/self/fd | xargs; grep -E 'CapEff|NoNewPrivs' /proc/self/status; unshare -U true 2>/dev/null || echo refused`))
	assert.Equal(t, "/proc/1 /proc/2\n0 1 2 3\nCapEff:\t0000000000000000\nNoNewPrivs:\t1\nrefused\n", printed)

	spec := shell(t, `"$0" calls`)
	spec.Network = true
	assert.Equal(t, strings.Repeat("operation not permitted\n", 2)+strings.Repeat("function not implemented\n", 3)+"operation not permitted\n", output(t, spec))
}

func TestOnlyTheWorkspaceAndScratchCanBeWritten(t *testing.T) {
	var writable []string
	for line := range strings.Lines(output(t, shell(t, "echo >/dev/null && cat /proc/self/mounts"))) {
		// The devices are root's, so they need to be read-only for root alone.
		if f := strings.Fields(line); strings.HasPrefix(f[3], "rw") && (os.Geteuid() == 0 || f[2] != "devtmpfs") && f[1] != "/dev/pts" {
			writable = append(writable, f[1])
		}
	}
	assert.ElementsMatch(t, []string{"/dev/shm", "/tmp", "/workspace"}, writable)
}

func TestCodeSeesOnlyItsWorkspace(t *testing.T) {
	// shown stands for /usr: a folder that is bound in, with a home and credentials below it.
	shown, outside := t.TempDir(), write(t, "private", t.TempDir(), "file")
	home, token := filepath.Join(shown, "home"), write(t, "private", shown, "etc", "token")
	write(t, "private", home, "master.key")
	write(t, "private", home, "agents", "ops", "Soul.md")
	t.Setenv("CREDENTIALS_DIRECTORY", filepath.Dir(write(t, "private", shown, "credentials", "master-key")))
	write(t, "public", shown, "etc", "readme")
	alias := filepath.Join(t.TempDir(), "alias")
	require.NoError(t, os.Symlink(shown, alias))

	spec := shell(t, fmt.Sprintf(`ln -s %s out; cat out ../Soul.md /proc/1/root%[1]s 2>/dev/null; find %s/ . -type f -exec cat {} \; 2>/dev/null; echo; ls -d /home /root /run /sys /var 2>/dev/null`, outside, alias))
	spec.Workspace = filepath.Dir(write(t, "own", home, "agents", "ops", "workspace", "note"))
	spec.ReadOnly, spec.Hidden = []string{alias}, []string{filepath.Join(alias, "home"), token}
	assert.Equal(t, "publicown\n", output(t, spec))
}

func TestAWorkspaceMayBeASymlinkButNotToWhatIsHidden(t *testing.T) {
	spec, disk, link := shell(t, "echo x >made"), t.TempDir(), filepath.Join(t.TempDir(), "workspace")
	require.NoError(t, os.Symlink(disk, link))
	spec.Workspace = link
	output(t, spec)
	assert.FileExists(t, filepath.Join(disk, "made"))

	spec.Hidden = []string{write(t, "private", disk, "deep", "token")}
	assert.ErrorContains(t, Probe(t.Context(), spec), "a folder of its own")
}

func TestTheEnvironmentIsEmpty(t *testing.T) {
	t.Setenv("OUR_TOKEN", "private")
	assert.Equal(t, "HOME=/tmp\nLANG=C.UTF-8\nPATH="+systemPath+"\nsandbox\n", output(t, shell(t, "env | grep -vE '^(PWD|SHLVL|_)=' | sort; cat /proc/1/environ; whoami")))
}

func TestANetworkIsGivenOnlyOnRequestAndWithoutUnixSockets(t *testing.T) {
	reaches := func(kind, address string, network bool) bool {
		listener, err := net.Listen(kind, address)
		require.NoError(t, err)
		defer listener.Close()
		go func() {
			if conn, err := listener.Accept(); err == nil {
				fmt.Fprint(conn, "reached")
				conn.Close()
			}
		}()
		spec := shell(t, `"$0" dial `+kind+" "+listener.Addr().String())
		spec.Network = network
		printed := output(t, spec)
		require.Regexp(t, "^(reached|dial )", printed)
		return strings.HasPrefix(printed, "reached")
	}
	assert.False(t, reaches("tcp", "127.0.0.1:0", false))
	assert.True(t, reaches("tcp", "127.0.0.1:0", true))
	assert.False(t, reaches("unix", "@bus-"+rand.Text(), false))
	assert.False(t, reaches("unix", "@bus-"+rand.Text(), true))
}

func TestANetworkComesWithNamesAndCertificates(t *testing.T) {
	for _, path := range []string{"/etc/resolv.conf", "/etc/ssl/certs/ca-certificates.crt"} {
		want, _ := os.ReadFile(path) // what the host lacks, the sandbox lacks
		spec := shell(t, "cat "+path+" 2>/dev/null")
		assert.Empty(t, output(t, spec))
		spec.Network = true
		assert.Equal(t, string(want), output(t, spec))
	}
}

func TestItsOwnLoopbackHasNames(t *testing.T) {
	for _, name := range []string{"localhost", "$(uname -n)"} {
		assert.Contains(t, output(t, shell(t, `"$0" lookup `+name)), "127.0.0.1")
	}
}

func TestCodeIsStoppedAtItsLimits(t *testing.T) {
	for name, c := range map[string]struct {
		script, key string
		limits      Limits
	}{
		"time":            {"trap '' TERM; sleep 60", "time", Limits{Time: time.Second}},
		"output":          {"yes | head -c 9000000; sleep 60", "output_kb", Limits{OutputKB: 4}},
		"memory together": {`for i in 1 2 3 4; do "$0" hold private & done; wait`, "memory_mb", Limits{MemoryMB: 300}},
		"shared memory":   {`"$0" hold shared`, "memory_mb", Limits{MemoryMB: 90}},
		"no first thread": {`"$0" hold headless`, "memory_mb", Limits{MemoryMB: 90}},
		"processes":       {"for i in $(seq 100); do (setsid sleep 60 &); done 2>/dev/null; exec sleep 60", "processes", Limits{Processes: 20}},
		"threads":         {`"$0" threads`, "processes", Limits{Processes: 100}},
	} {
		t.Run(name, func(t *testing.T) {
			spec, mark := shell(t, c.script), rand.Text()
			spec.Env, spec.Limits = map[string]string{"MARK": mark}, c.limits
			if c.limits.Time == 0 {
				spec.Limits.Time = 30 * time.Second
			}
			result, err := Run(t.Context(), spec)
			var exceeded *Exceeded
			require.ErrorAs(t, err, &exceeded, result.Output)
			assert.Equal(t, c.key, exceeded.Key)
			assert.LessOrEqual(t, len(result.Output+result.Tail), 4096)
			assert.Empty(t, holding("environ", mark))
		})
	}
}

func TestFilesAndScratchHaveALimit(t *testing.T) {
	spec := shell(t, `exec 2>/dev/null; ulimit -f unlimited; head -c 3000000 /dev/zero >big; wc -c <big
		for d in /tmp /dev/shm; do for i in $(seq 20); do head -c 1048576 /dev/zero >$d/$i; done; cat $d/[0-9]* | wc -c; done`)
	spec.Limits.FileMB, spec.Limits.MemoryMB = 1, 32
	assert.Equal(t, "1048576\n8388608\n8388608\n", output(t, spec))
}

func TestNothingIsLeftRunning(t *testing.T) {
	mark := rand.Text()
	spec := shell(t, "mkfifo up; setsid sh -c 'echo >up; exec sleep 60' >/dev/null 2>&1 & cat up")
	spec.Env = map[string]string{"MARK": mark}
	output(t, spec)
	assert.Empty(t, holding("environ", mark), "after the command's end")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	spec.Command = []string{"sh", "-c", "setsid sleep 60 & echo; sleep 60"}
	p, err := Start(ctx, spec, nil)
	require.NoError(t, err)
	defer p.Stdin.Close()
	defer p.Stdout.Close()
	_, err = p.Stdout.Read(make([]byte, 1))
	require.NoError(t, err)
	cancel()
	require.ErrorIs(t, p.Wait(), context.Canceled)
	assert.Empty(t, holding("environ", mark), "after a stop")

	parent := exec.Command(self(t), "parent")
	parent.Env = append(os.Environ(), "MARK="+mark)
	printed, err := parent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, parent.Start())
	_, err = printed.Read(make([]byte, 1))
	require.NoError(t, err)
	assert.Greater(t, len(holding("environ", mark)), 1)
	require.NoError(t, parent.Process.Kill())
	require.Error(t, parent.Wait())
	assert.Eventually(t, func() bool { return len(holding("environ", mark)) == 0 }, 30*time.Second, 10*time.Millisecond, "after kill -9")
}

func TestWhatCodeLeavesHarmsNeitherHostNorFileTools(t *testing.T) {
	outside := write(t, "private", t.TempDir(), "file")
	spec := shell(t, fmt.Sprintf(`cp /bin/sh tool; chmod 6755 tool; mknod device c 1 3; mkfifo pipe; ln -s %s link; ln %[1]s stolen; echo >a; ln a twin; chmod 0 .`, outside))
	spec.ReadOnly = []string{outside}
	output(t, spec)
	entries, err := os.ReadDir(spec.Workspace)
	require.NoError(t, err)
	var names []string
	for _, entry := range entries {
		info, err := entry.Info()
		require.NoError(t, err)
		assert.Zero(t, info.Mode()&(fs.ModeSetuid|fs.ModeSetgid))
		names = append(names, entry.Name())
	}
	assert.Equal(t, []string{"a", "link", "pipe", "tool", "twin"}, names)
	for name, refusal := range map[string]string{"link": "outside", "pipe": "pipe", "twin": "hard link"} {
		_, err := workspace.Read(spec.Workspace, name, 100)
		assert.ErrorContains(t, err, refusal)
	}
}

func TestWithoutASandboxNothingRunsAndTheErrorHasARemedy(t *testing.T) {
	bin, made := t.TempDir(), filepath.Join(t.TempDir(), "made")
	t.Setenv("PATH", bin)
	fails := func(remedy string) {
		result, err := Run(t.Context(), Spec{Command: []string{"/bin/sh", "-c", "echo >" + made}})
		var broken *Unavailable
		require.ErrorAs(t, err, &broken)
		assert.Contains(t, broken.Remedy, remedy)
		assert.False(t, result.Started)
		assert.NoFileExists(t, made)
	}
	fails("Install the package")
	for printed, remedy := range map[string]string{
		"loopback: Failed RTM_NEWADDR": "AppArmor", "Unknown option --disable-userns": "0.8",
		"No permissions to create new namespace": "user namespaces", "Can't mount proc on /newroot/proc": "ProcSubset",
	} {
		write(t, fmt.Sprintf("#!/bin/sh\necho \"bwrap: %s\" >&2; exit 1", printed), bin, "bwrap")
		fails(remedy)
	}
}

func TestLimitsAreChecked(t *testing.T) {
	require.NoError(t, DefaultLimits().Check())
	for key, limits := range map[string]Limits{
		"time": {Time: time.Hour}, "output_kb": {OutputKB: -1}, "memory_mb": {MemoryMB: 1}, "processes": {Processes: 1 << 20}, "file_mb": {FileMB: -1},
		"disk_mb": {DiskMB: -1}, "files": {Files: -1}, "workspace_mb": {WorkspaceMB: -1},
	} {
		var wrong *channel.SettingError
		require.ErrorAs(t, limits.orDefaults().Check(), &wrong)
		assert.Equal(t, "sandbox."+key, wrong.Key)
	}
}

func BenchmarkRun(b *testing.B) {
	need(b)
	for b.Loop() {
		require.NoError(b, Probe(b.Context(), Spec{}))
	}
}
