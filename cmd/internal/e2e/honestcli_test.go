package e2e

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model/modeltest"
)

func TestNoTextMakesAskSucceedUnapproved(t *testing.T) {
	in := newInstance(t)
	for _, text := range []string{"--help", "-h", "-hh", "--help=true", "--help=false", "--version", "--json", "--timeout=1s", "--", ""} {
		assert.Equal(t, 3, in.launch("ask", text).exitCode(), text)
	}
	assert.Contains(t, in.cli("help", "ask"), "Exit codes")
}

func TestATextThatAsksForHelpIsNoSuccess(t *testing.T) {
	in := newInstance(t)
	for _, args := range [][]string{{"task", "add", "ops", "--help"}, {"memory", "set", "ops", "key", "-h"}, {"task", "lst", "--help"}} {
		assert.Contains(t, in.cliError(args...), "nothing was done", args)
	}
	assert.Contains(t, in.cli("task", "add", "--help"), "Usage")
	assert.Contains(t, in.cli("help", "task", "add"), "Usage")
}

func TestACommandWhoseOutputIsLostFails(t *testing.T) {
	in := newInstance(t)
	in.writeFile("tasks/daily.md", "---\nassignee: ops\nschedule: \"0 9 * * *\"\n---\nReport.\n")
	for _, command := range []string{"version", "--version", "--help", "completion bash", "task next daily", "status", "agent list", "token create ci"} {
		p := in.launchOther([]string{"CS=" + binary}, "/bin/sh", "-c", `"$CS" `+command+` >/dev/full`)
		assert.Equal(t, 1, p.exitCode(), command)
		assert.Contains(t, p.stderr.String(), "no space left", command)
	}
}

func TestNothingPassesForCheckedWithoutADatabase(t *testing.T) {
	in := newInstance(t)
	assert.Contains(t, in.cliError("audit", "verify"), "there is no database")
	assert.Contains(t, in.cliError("audit", "export"), "there is no database")
	assert.Contains(t, in.doctor(), "database warn")
	require.NoFileExists(t, in.path("countersign.db"))
	in.cli("task", "list")
	db, err := sql.Open("sqlite", in.path("countersign.db"))
	require.NoError(t, err)
	_, err = db.ExecContext(t.Context(), `DROP TRIGGER audit_no_delete; DELETE FROM audit; DELETE FROM sqlite_sequence WHERE name = 'audit'`)
	require.NoError(t, err)
	require.NoError(t, db.Close())
	assert.Contains(t, in.cliError("audit", "verify"), "nothing was verified")

	in.start()
	in.stop()
	for _, lose := range []func(string) error{func(path string) error { return os.Truncate(path, 0) }, os.Remove} {
		require.NoError(t, lose(in.path("countersign.db")))
		assert.Contains(t, in.doctor("--fix"), "database fail")
		for _, command := range [][]string{{"audit", "verify"}, {"status"}, {"approvals", "list"}} {
			assert.Contains(t, in.cliError(command...), "`countersign restore`", command)
		}
	}
	require.NoFileExists(t, in.path("countersign.db"))
}

func TestStatusTellsOfAFullDisk(t *testing.T) {
	if err := exec.Command("bwrap", "--dev-bind", "/", "/", "--size", "4096", "--tmpfs", "/tmp", "true").Run(); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "bubblewrap does not work: %v", err)
		t.Skip("bubblewrap does not work: ", err)
	}
	in, disk := newInstance(t), t.TempDir()
	in.cli("pause")
	shell := in.launchOther([]string{"PATH=/usr/bin:/bin"}, "bwrap", "--die-with-parent", "--dev-bind", "/", "/",
		"--size", fmt.Sprint(8<<20), "--perms", "0700", "--tmpfs", disk, "--chdir", disk,
		"--setenv", "COUNTERSIGN_HOME", disk, "--setenv", "CS", binary, "--setenv", "FROM", in.home,
		"sh", "-ec", `cp -a "$FROM/." . && head -c 7000000 /dev/zero > filler && "$CS" status && "$CS" status --json`)
	require.Zero(t, shell.exitCode())
	assert.Regexp(t, `Trouble: +The disk is full.*\n +What to do: +Free some space`, shell.stdout.String())
	assert.Contains(t, shell.stdout.String(), `"check": "disk"`)
}

func TestStatusTellsThatARunningServiceDoesNotWork(t *testing.T) {
	in := start(t, withGrace("1s"))
	monitor := in.stranger()
	assert.NotContains(t, in.cli("status"), "Trouble")
	in.tg.SetRevoked(true)
	in.alice.telegram().say("hello")
	in.reloads(func() { in.configure(withGrace("1s"), replacing("file:rocketchat.token", "a-token-that-is-wrong")) })
	waitFor(t, "/healthz to fail", func() bool { return monitor.get("/healthz").status == 503 })
	assert.Regexp(t, `Trouble: +The service does not work: no approver can be reached`, in.cli("status"))
}

func TestDoctorFailsWhileTheServerRefusesTheModel(t *testing.T) {
	in := start(t)
	refuse := func(modeltest.Request) modeltest.Response { return modeltest.Fail(403, "Not for this account") }
	in.model.Respond(refuse)
	assert.Contains(t, in.cli("doctor"), "No request was made")
	in.cli("task", "add", "ops", "check the build")
	in.waitForTask("t1", "failed")
	assert.Contains(t, in.doctor(), "model:last-run:ops fail")
	assert.Contains(t, in.doctor("--probe"), "probe:test/model fail")

	in.model.Respond(func(modeltest.Request) modeltest.Response { return modeltest.CallTool("ping", struct{}{}) })
	rows := in.doctor("--probe")
	assert.Contains(t, rows, "probe:test/model ok")
	assert.NotContains(t, rows, "model:last-run:ops fail")

	in.model.Respond(func(modeltest.Request) modeltest.Response { return modeltest.Say("It is green.") })
	in.cli("task", "add", "ops", "check the build")
	in.waitForTask("t2", "done")
	assert.NotContains(t, in.doctor(), "model:last-run:ops fail")
}

func TestDoctorChecksTheSummaryModelToo(t *testing.T) {
	in := newInstance(t, withAgent("ops", set("summary_model", "test/mistyped")))
	assert.Contains(t, in.doctor(), "model:test/mistyped warn")
}

func TestTheServiceDoesNotReplaceALostDatabaseUnasked(t *testing.T) {
	in := start(t)
	in.stop()
	require.NoError(t, os.Remove(in.path("countersign.db")))
	assert.Contains(t, in.cliError("run"), "run --anew")
	assert.NoFileExists(t, in.path("countersign.db"))

	anew := in.launch("run", "--anew")
	anew.waitForText(&anew.stderr, "msg=started")
	assert.Equal(t, 0, anew.signal(syscall.SIGTERM))
}
