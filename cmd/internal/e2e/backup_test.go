package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model/modeltest"
)

const backupPassphrase = "COUNTERSIGN_PASSPHRASE=correct horse battery"

// emigrate points the instance at an empty home on a machine without a keyring.
func (in *instance) emigrate(env ...string) (former string) {
	former, in.home = in.home, filepath.Join(in.t.TempDir(), "home")
	in.env = slices.DeleteFunc(in.env, func(v string) bool { return strings.HasPrefix(v, "COUNTERSIGN_") })
	in.env = append(append(in.env, "COUNTERSIGN_HOME="+in.home, "DBUS_SESSION_BUS_ADDRESS=unix:path="+former+"/no-bus"), env...)
	return former
}

func (p *person) waitToBeTold(text string) {
	p.in.t.Helper()
	waitFor(p.in.t, p.name+" to be told "+text, func() bool { return len(p.toldOf(text)) > 0 })
}

// keepModelKeyInVault makes a service that answers prove that its secrets work.
func (in *instance) keepModelKeyInVault() {
	in.setSecret("model", in.model.Key)
	in.writeFile("countersign.toml", strings.Replace(in.readFile("countersign.toml"), "env:MODEL_KEY", "secret:model", 1))
}

func TestABackupUnderLoadRestoresElsewhereWithItsSecrets(t *testing.T) {
	in := newInstance(t)
	in.keepModelKeyInVault()
	workspace, file := t.TempDir(), filepath.Join(t.TempDir(), "backup.age")
	require.NoError(t, os.Symlink(workspace, in.path("agents/ops/workspace")))
	require.NoError(t, os.Symlink(in.path("master.key"), workspace+"/lure"))
	files := []string{"agents/ops/workspace/notes.md", "agents/ops/trash/old.md", "agents/ops/.versions/kept"}
	for _, name := range files {
		in.writeFile(name, name)
	}
	masterKey := strings.TrimSpace(in.readFile("master.key"))
	in.env = append(in.env, backupPassphrase)
	in.start()

	in.cli("task", "add", "ops", "the first job")
	backup := in.launch("backup", file)
	for i := 0; !backup.hasEnded(); i++ {
		// The backlog stays small, as a restored service works it off.
		if i < 20 {
			in.cli("task", "add", "ops", fmt.Sprint("job ", i))
		} else {
			in.cli("memory", "set", "ops", "count", fmt.Sprint(i))
		}
	}
	require.Zero(t, backup.exitCode(), &backup.stderr)
	assert.Regexp(t, `(?s)backing up: .*workspace/lure.*left out`, backup.stderr.String())
	assert.Contains(t, in.cliError("backup", file), "is not overwritten")
	assert.Contains(t, in.cliError("restore", "--force", file), "is running")
	in.stop()
	assert.Contains(t, in.cliError("restore", file), "--force")

	in.emigrate("COUNTERSIGN_PASSPHRASE=not the right one")
	assert.Contains(t, in.cliError("restore", file), "passphrase is wrong")
	assert.NoDirExists(t, in.home)
	in.env = append(in.env, backupPassphrase)
	assert.Regexp(t, `(?s)Person: alice, approver.*paused.*only the passphrase`, in.cli("restore", file))
	assert.Contains(t, in.cli("audit", "verify"), "The audit is intact")
	assert.NotEmpty(t, in.audited("task.created"))
	assert.NoFileExists(t, in.path("countersign.alive"), "the next start would report a crash")
	assert.Regexp(t, `\bt\d{4}`, in.cli("task", "add", "ops", "a job with an id that no old button has"))
	for _, name := range files {
		assert.Equal(t, name, in.readFile(name))
	}
	for where, text := range in.everyByte() {
		assert.False(t, strings.Contains(text, masterKey), "the master key is in %s", where)
	}

	in.start()
	in.alice.telegram().say("/resume")
	in.carol.rocketchat().say("back again")
	in.carol.rocketchat().waitForText("Re: back again")
}

func TestARestoreDoesNotReplayThePast(t *testing.T) {
	in := start(t, withAgent("idle"))
	in.env = append(in.env, backupPassphrase)
	file := filepath.Join(t.TempDir(), "backup.age")
	visitor, program := in.visitor(), in.program("ci")
	propose := func(agent, path string, calls int) {
		in.scriptRelease(call{Method: "POST", Path: path})
		in.cli("task", "add", agent, "ship "+path)
		waitFor(t, "the proposal", func() bool { return len(cliJSON[[]proposal](in, "approvals", "list", "--all")) == calls })
		in.settle()
	}
	propose("ops", "/pending", 1)
	oldCard := in.alice.telegram().waitForCard()
	propose("ops", "/approved", 2)
	in.cli("pause", "ops")
	in.cli("approvals", "approve", "p2")
	in.writeFile("tasks/tick.md", "---\nassignee: ops\nschedule: \"0 3 1 1 *\"\n---\ntick\n")
	in.writeFile("tasks/once.md", "---\nassignee: ops\nat: 2020-01-05 09:00\n---\nonce\n")
	waitFor(t, "the task files", func() bool { return strings.Count(in.cli("task", "list", "--json"), `"id": "tick"`) == 1 })
	waitFor(t, "the late task", func() bool { return strings.Contains(in.cli("task", "list"), "once") })
	answer, asked := in.holdModel(), len(in.model.Requests())
	in.cli("task", "add", "idle", "think")
	waitFor(t, "the model to be asked", func() bool { return len(in.model.Requests()) > asked })
	in.cli("backup", file)

	// The future that the backup knows nothing of.
	answer()
	in.cli("resume")
	waitFor(t, "the approved call", func() bool { return in.proposal("p2").State == "done" })
	in.carol.rocketchat().say("answered once")
	in.carol.rocketchat().waitForText("Re: answered once")
	in.settle()
	in.stop()

	report := in.cli("restore", "--force", file)
	for _, line := range []string{"now unknown: p2", "new cards: p1", "now stopped: t", "now skipped: once", "made anew: ci", "What was replaced is in"} {
		assert.Contains(t, report, line)
	}
	replaced, _ := filepath.Glob(in.path("replaced-*/countersign.db"))
	assert.Len(t, replaced, 1)
	in.model.Respond(func(modeltest.Request) modeltest.Response { return modeltest.Say("noted") })
	asked = len(in.model.Requests())
	in.start()
	in.alice.waitToBeTold("Restored from a backup")
	newCard := in.alice.telegram().waitForText("came back with a backup")
	in.settle()
	assert.Len(t, in.model.Requests(), asked, "agents are paused")
	assert.Len(t, in.audited("run.stopped"), 1)
	fresh := in.visitor()
	visitor.base, program.base = fresh.base, fresh.base
	assert.Equal(t, 401, visitor.get("/").status)
	program.api(401, "GET", "/tasks", "")

	answers := len(in.tg.Answers())
	in.alice.telegram().press(oldCard, "Approve")
	waitFor(t, "the answer to the old button", func() bool { return len(in.tg.Answers()) > answers })
	assert.Equal(t, "pending", in.proposal("p1").State)
	in.cli("resume")
	in.alice.telegram().press(newCard, "Approve")
	waitFor(t, "the pending call", func() bool { return in.proposal("p1").State == "done" })
	in.settle()
	assert.Equal(t, "unknown", in.proposal("p2").State)
	assert.Equal(t, []call{{"POST", "/approved", ""}, {"POST", "/pending", ""}}, in.target.calls())
	assert.Len(t, in.carol.rocketchat().posts(), 1)
	assert.Equal(t, "todo", in.task("tick").Status)
}

func TestAutomaticBackupsOpenWithTheirKeyOrTheRecoveryPassphrase(t *testing.T) {
	in := newInstance(t, withConfig("backup", set("every", "1s"), set("dir", "kept"), "keep = 1000"))
	in.keepModelKeyInVault()
	in.writeFile("kept", "in the folder's way")
	in.start()
	in.alice.waitToBeTold("The automatic backup failed")
	visitor := in.visitor()
	assert.Contains(t, visitor.get("/").body, "The automatic backup failed")
	require.NoError(t, os.Remove(in.path("kept")))
	in.alice.waitToBeTold("Automatic backups work again")
	assert.NotContains(t, visitor.get("/").body, "The automatic backup failed")
	assert.Contains(t, visitor.doctor(), "There is no recovery key")

	in.env = append(in.env, backupPassphrase)
	in.cli("secret", "slot", "add", "passphrase")
	made := len(in.audited("backup.made"))
	waitFor(t, "a backup that began since", func() bool { return len(in.audited("backup.made")) > made+1 })
	in.stop()
	kept, _ := filepath.Glob(in.path("kept/auto-*.age"))

	former := in.emigrate()
	assert.Contains(t, in.cliError("restore", kept[0]), "--key")
	assert.Contains(t, in.cliError("restore", "--key", former+"/backup.key", kept[0]), "came back locked")

	in.emigrate(backupPassphrase, "COUNTERSIGN_SECRET_BACKEND=file")
	assert.Contains(t, in.cli("restore", kept[len(kept)-1]), "in the file slot")
	in.env = append(in.env, "COUNTERSIGN_PASSPHRASE=")
	in.start()
	in.stop()

	in.emigrate()
	in.home, in.env = former, append(in.env, "COUNTERSIGN_HOME="+former)
	assert.Contains(t, in.cli("restore", "--force", kept[0]), "in the file slot")
	in.start()
}

func TestAutomaticBackupsOpenAnywhereWithTheirOwnPassphrase(t *testing.T) {
	in := newInstance(t, withConfig("backup", set("every", "2s"), set("passphrase", "secret:backups")))
	in.keepModelKeyInVault()
	in.setSecret("backups", "correct horse battery")
	in.start()
	waitFor(t, "a backup", func() bool { return len(in.audited("backup.made")) > 0 })
	in.stop()
	assert.NoFileExists(t, in.path("backup.key"))
	kept, _ := filepath.Glob(in.path("backups/auto-*.age"))

	// A report needs no key.
	require.NoError(t, os.Remove(in.path("master.key")))
	report := in.cli("report")
	assert.Regexp(t, `(?s)fail vault.*backup.passphrase = .*service.started`, report)
	assert.NotContains(t, report, "correct horse")
	in.assertNoCredential("the report", report)

	in.emigrate(backupPassphrase, "COUNTERSIGN_SECRET_BACKEND=file")
	assert.Contains(t, in.cli("restore", kept[0]), "in the file slot")
	in.env = append(in.env, "COUNTERSIGN_PASSPHRASE=")
	in.start()
}
