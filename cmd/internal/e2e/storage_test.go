package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store"
	"countersign/store/scrub"
)

// launchOther is [launch] for a program that is not the binary itself.
func (in *instance) launchOther(env []string, program string, args ...string) *process {
	p := &process{t: in.t, cmd: exec.Command(program, args...), ended: make(chan struct{})}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = environment(append(env, in.env...)), &p.stdout, &p.stderr
	var err error
	p.stdin, err = p.cmd.StdinPipe()
	require.NoError(in.t, err)
	require.NoError(in.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // exitCode has the outcome
		close(p.ended)
	}()
	in.t.Cleanup(p.kill)
	return p.logOnFailure()
}

func TestAFullDiskIsToldOfAndLosesNothing(t *testing.T) {
	if err := exec.Command("bwrap", "--unshare-pid", "--dev-bind", "/", "/", "--size", "4096", "--tmpfs", "/tmp", "true").Run(); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "bubblewrap does not work: %v", err)
		t.Skip("bubblewrap does not work: ", err)
	}
	in, disk := newInstance(t), t.TempDir()
	// The small disk exists only for this shell, and goes with it.
	shell := in.launchOther([]string{"PATH=/usr/bin:/bin"}, "bwrap", "--unshare-pid", "--die-with-parent", "--dev-bind", "/", "/", "--proc", "/proc",
		"--size", fmt.Sprint(24<<20), "--perms", "0700", "--tmpfs", disk, "--chdir", disk, "--setenv", "COUNTERSIGN_HOME", disk, "--setenv", "CS", binary, "sh")
	steps := 0
	run := func(command string) {
		steps++
		shell.typeLine(fmt.Sprintf("%s; echo step %d.", command, steps))
		shell.waitForText(&shell.stdout, fmt.Sprintf("step %d.", steps))
	}
	run(`cp -a '` + in.home + `/.' . && { "$CS" run </dev/null & }`)
	carol := in.carol.telegram()
	carol.say("hello")
	carol.waitForText("Re: ")
	run(`until "$CS" admin url; do sleep 1; done`)
	health := func() int {
		reply, err := http.Get(regexp.MustCompile(`http://127.0.0.1:\d+`).FindString(shell.stdout.String()) + "/healthz")
		require.NoError(t, err)
		defer reply.Body.Close()
		return reply.StatusCode
	}
	run(`{ "$CS" ask 'May I?' </dev/null; echo "asked: $?"; } & :`)
	card := in.alice.telegram().waitForCard()

	run(`head -c 25165824 /dev/zero > filler`)
	// The log may still have room of its own for a while.
	const alarm = "disk that holds the database is full"
	said := 0
	for ; len(in.alice.toldOf(alarm)) == 0; said++ {
		require.Less(t, said, 200)
		carol.say(fmt.Sprintf("note %d.", said))
		waitFor(t, "an answer or the alarm", func() bool { return len(carol.with(fmt.Sprintf("note %d.", said)))+len(in.alice.toldOf(alarm)) > 0 })
	}
	in.alice.telegram().press(card, "Approve")
	carol.say("meanwhile")
	assert.Equal(t, http.StatusServiceUnavailable, health())
	run(`"$CS" report`)
	assert.Contains(t, shell.stdout.String(), "fail disk")
	assert.NotContains(t, shell.stdout.String(), "asked:")

	run(`rm filler`)
	shell.waitForText(&shell.stdout, "asked: 0")
	carol.waitForText("meanwhile")
	waitFor(t, "the all-clear", func() bool { return len(in.alice.toldOf("can store its work again")) == 1 })
	requests := in.model.Requests()
	for i := range said {
		assert.Contains(t, string(requests[len(requests)-1].Body), fmt.Sprintf("note %d.", i))
	}
	assert.Len(t, in.alice.toldOf(alarm), 1)
	assert.Empty(t, in.carol.toldOf(alarm))
	assert.Equal(t, http.StatusOK, health())
	run(`"$CS" audit verify`)
	assert.Contains(t, shell.stdout.String(), "The audit is intact")
}

func TestADamagedDatabaseNamesRestoreAndAcknowledgesNothing(t *testing.T) {
	in := start(t)
	in.stop()
	db, err := store.OpenReadOnly(in.path("countersign.db"), scrub.New())
	require.NoError(t, err)
	// Nothing reads this table until somebody writes to an agent.
	page, err := store.Value[int](db, `SELECT rootpage - 1 FROM sqlite_schema WHERE name = 'chat_agents'`)
	require.NoError(t, err)
	require.NoError(t, db.Close())
	sound := in.readFile("countersign.db")
	damage := func(page int) {
		data := []byte(sound)
		clear(data[page*4096:][:4096])
		in.writeFile("countersign.db", string(data))
	}

	damage(0)
	assert.Contains(t, in.cliError("run"), "`countersign restore`")
	assert.Contains(t, in.cli("report"), "fail database")

	damage(page)
	in.start()
	in.service.waitForText(&in.service.stderr, "the admin page is up")
	monitor := in.stranger()
	in.carol.telegram().say("are you there?")
	waitFor(t, "the alarm", func() bool { return len(in.alice.toldOf("`countersign restore`")) > 0 })
	assert.Equal(t, http.StatusServiceUnavailable, monitor.get("/healthz").status)
	assert.Equal(t, 1, in.service.signal(syscall.SIGTERM))
	assert.Empty(t, in.carol.telegram().posts())

	in.writeFile("countersign.db", sound)
	in.start()
	in.carol.telegram().waitForText("are you there?")
}
