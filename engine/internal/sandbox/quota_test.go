package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestCodeIsStoppedAtItsQuota(t *testing.T) {
	const megabytes = "for i in $(seq 20); do head -c 1M /dev/zero >d/$i; done"
	for name, c := range map[string]struct {
		script, key string
		limits      Limits
	}{
		"bytes":                     {megabytes, "disk_mb", Limits{DiskMB: 5}},
		"files":                     {"cd d; touch $(seq 500)", "files", Limits{Files: 100}},
		"links":                     {"echo >a; for i in $(seq 100); do ln a d/$i; done", "files", Limits{Files: 50}},
		"the whole workspace":       {megabytes, "workspace_mb", Limits{WorkspaceMB: 5}},
		"a file that is too large":  {"exec head -c 2M /dev/zero >big", "file_mb", Limits{FileMB: 1}},
		"room that is only claimed": {"fallocate -n -l 100M a || { " + megabytes + "; }; test ! -e a -o $(stat -c %b a) = 0 || exit", "disk_mb", Limits{DiskMB: 5}},
	} {
		t.Run(name, func(t *testing.T) {
			spec := shell(t, "mkdir d; "+c.script+"; sleep 60")
			spec.Limits, spec.Limits.Time = c.limits, 30*time.Second
			result, err := Run(t.Context(), spec)
			var exceeded *Exceeded
			require.ErrorAs(t, err, &exceeded, result.Output)
			assert.Equal(t, c.key, exceeded.Key)
		})
	}
}

func TestWhatOthersWriteToTheDiskDoesNotStopACommand(t *testing.T) {
	spec := shell(t, "")
	spec.Limits.DiskMB = 1
	q, err := newQuota(t.Context(), spec.Workspace, spec.Limits.orDefaults())
	require.NoError(t, err)
	write(t, string(make([]byte, 8<<20)), t.TempDir(), "elsewhere")
	spec.Command[2] = "sleep 0.3"
	_, err = run(t.Context(), spec, q.watchDisk, q.watchWorkspace)
	assert.NoError(t, err)
}

func TestManySmallCommandsStopAtTheWorkspacesLimitAndCanStillDelete(t *testing.T) {
	spec := shell(t, "")
	spec.Limits.WorkspaceMB = 3
	var err error
	for i := range 6 {
		spec.Command[2] = fmt.Sprintf("head -c 1M /dev/zero >%d", i)
		_, err = Run(t.Context(), spec)
	}
	assert.ErrorContains(t, err, "limits.sandbox.workspace_mb")
	assert.ErrorContains(t, CheckRoom(t.Context(), spec), "raise limits.sandbox.workspace_mb")
	used, err := measure(t.Context(), spec.Workspace)
	require.NoError(t, err)
	assert.LessOrEqual(t, used.bytes, int64(3<<20))

	spec.Command[2] = "rm *; echo gone"
	assert.Equal(t, "gone\n", output(t, spec))
	assert.NoError(t, CheckRoom(t.Context(), spec))
}

// smallDisk returns a folder on a disk of 256 MB and 8,000 files. A mount needs namespaces, so
// the test is run again in its own. Outside them, smallDisk returns "" once that run has passed.
func smallDisk(t *testing.T) string {
	need(t)
	if dir := os.Getenv("SMALL_DISK"); dir != "" {
		return dir
	}
	const script = `mount -t tmpfs -o size=256m,nr_inodes=8000 small "$SMALL_DISK" && exec "$@"`
	cmd := exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", self(t), "-test.run", "^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "SMALL_DISK="+t.TempDir(), "CI=true")
	if os.Geteuid() == 0 {
		cmd.Args = append([]string{"unshare"}, cmd.Args[2:]...)
	}
	printed, err := cmd.CombinedOutput()
	if err != nil && os.Getenv("CI") != "true" && (cmd.Err != nil || bytes.HasPrefix(printed, []byte("unshare:"))) {
		t.Skipf("no disk can be mounted: %v %s", err, printed)
	}
	require.NoError(t, err, string(printed))
	return ""
}

func TestCodeLeavesRoomOnADiskThatIsNearlyFull(t *testing.T) {
	disk := smallDisk(t)
	if disk == "" {
		return
	}
	for name, script := range map[string]string{
		"bytes in one command":   "for i in $(seq 300); do head -c 1M /dev/zero >$i; done",
		"bytes in many commands": "head -c 20M /dev/zero >$(mktemp -p .)",
		"files":                  "cd $(mktemp -dp .); for i in $(seq 90); do mkdir $i; (cd $i; touch $(seq 100)); done",
	} {
		t.Run(name, func(t *testing.T) {
			spec := shell(t, script)
			spec.Workspace = filepath.Dir(write(t, "", disk, "workspace", "empty"))
			var err error
			for range 15 {
				_, err = Run(t.Context(), spec)
			}
			assert.ErrorContains(t, err, "nearly full")
			assert.ErrorContains(t, CheckRoom(t.Context(), spec), "nearly full")
			write(t, string(make([]byte, 4<<20)), disk, "database")
			require.NoError(t, os.RemoveAll(spec.Workspace))
		})
	}

	spec := shell(t, "rm big; echo gone")
	spec.Workspace = filepath.Dir(write(t, string(make([]byte, 210<<20)), disk, "workspace", "big"))
	write(t, string(make([]byte, 30<<20)), disk, "more")
	assert.ErrorContains(t, Probe(t.Context(), spec), "nearly full", "in the last quarter of the reserve")
	require.NoError(t, os.Remove(filepath.Join(disk, "more")))
	assert.Equal(t, "gone\n", output(t, spec), "within the reserve")
}

func TestCodeLeavesUsACore(t *testing.T) {
	printed := output(t, shell(t, "taskset -p ffffffff $$ >/dev/null 2>&1; nproc"))
	assert.Equal(t, fmt.Sprintln(max(1, runtime.NumCPU()-1)), printed)
}

func TestACaptureKeepsTheStartAndTheEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, all := &Capture{Room: 16, flooded: func() {}}, ""
		for _, piece := range rapid.SliceOf(rapid.StringN(0, 40, -1)).Draw(t, "pieces") {
			_, err := c.Write([]byte(piece))
			require.NoError(t, err)
			all += piece
		}
		want := Result{Started: true, Output: all}
		if len(all) > 16 {
			want = Result{Started: true, Output: all[:8], Omitted: int64(len(all) - 16), Tail: all[len(all)-8:]}
		}
		assert.Equal(t, want, c.Result())
	})
}
