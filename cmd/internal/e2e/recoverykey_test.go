package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var ageKey = regexp.MustCompile(`AGE-SECRET-KEY-1[A-Z0-9]+`)

// backingUpOften keeps every backup, so that none goes while a test reads it.
var backingUpOften = withConfig("backup", set("every", "1s"), "keep = 1000")

// waitForBackup returns an automatic backup that began after the call.
func (in *instance) waitForBackup() string {
	in.t.Helper()
	made := len(in.audited("backup.made"))
	waitFor(in.t, "a new backup", func() bool { return len(in.audited("backup.made")) > made+1 })
	kept, err := filepath.Glob(in.path("backups/auto-*.age"))
	require.NoError(in.t, err)
	return slices.Max(kept)
}

// moveAway takes a file out of the home, as to another machine.
func (in *instance) moveAway(path string) string {
	in.t.Helper()
	away := filepath.Join(in.t.TempDir(), filepath.Base(path))
	require.NoError(in.t, os.Rename(path, away))
	return away
}

// loseTheDisk leaves an empty home on a machine without a keyring.
func (in *instance) loseTheDisk(env ...string) {
	require.NoError(in.t, os.RemoveAll(in.emigrate(env...)))
}

// answersAfterRestore shows that the model's key came back, given [instance.keepModelKeyInVault].
func (in *instance) answersAfterRestore() {
	in.t.Helper()
	in.cli("resume")
	in.start()
	in.carol.rocketchat().say("back again")
	in.carol.rocketchat().waitForText("Re: back again")
}

func (in *instance) assertNowhere(key string) {
	in.t.Helper()
	for where, text := range in.everyByte() {
		assert.False(in.t, strings.Contains(text, key), "the key is in %s", where)
	}
}

func TestTheKeyFromInitRestoresAnAutomaticBackupAfterTheDiskHasDied(t *testing.T) {
	in := blankInstance(t)
	setUp := in.launch("init", "--no-check", "--base-url", in.model.URL, "--model", "m", "--price", "free", "--api-key", "env:MODEL_KEY")
	require.Zero(t, setUp.exitCode())
	require.Contains(t, setUp.stderr.String(), in.path("recovery.key"))
	key := ageKey.FindString(in.readFile("recovery.key"))
	keyFile := in.moveAway(in.path("recovery.key"))

	// The vault comes later than the key, and its master key changes.
	in.writeFile("rocketchat.token", in.rc.Token)
	in.model.Respond(echo)
	in.configure(backingUpOften)
	in.keepModelKeyInVault()
	in.cli("secret", "rotate")
	in.start()
	file := in.waitForBackup()
	in.stop()
	assert.Empty(t, cliJSON[[]task](in, "task", "list"))
	in.assertNowhere(key)
	file = in.moveAway(file)

	in.loseTheDisk()
	assert.Contains(t, in.cliError("restore", file), "recovery key")
	assert.Contains(t, in.cli("restore", "--key", keyFile, file), "in the file slot")
	in.answersAfterRestore()

	// The same key opens the restored home's backups, also if it is pasted.
	file = in.waitForBackup()
	in.stop()
	file = in.moveAway(file)
	in.loseTheDisk("COUNTERSIGN_PASSPHRASE=" + key)
	assert.Contains(t, in.cli("restore", file), "in the file slot")
	in.assertNowhere(key)
}

func TestInitShowsTheRecoveryKeyOnceOnATerminalAndKeepsNoCopy(t *testing.T) {
	in := blankInstance(t)
	c := in.onTerminal("init", "--no-check", "--base-url", in.model.URL, "--model", "m", "--price", "free")
	c.expect("Next: start the service")
	require.Zero(t, c.exitCode())
	key := ageKey.FindString(c.stdout.String())
	require.NotEmpty(t, key)
	in.processes = nil
	in.assertNowhere(key)

	c = in.onTerminal("init", "--no-check", "--approver", "alice")
	c.expect("Next: start the service")
	assert.NotRegexp(t, ageKey, c.stdout.String())
}

func TestAHomeWithoutARecoveryKeyGivesAPersonATaskUntilItHasOne(t *testing.T) {
	const id = "save-recovery-key"
	in := newInstance(t, backingUpOften)
	in.keepModelKeyInVault()
	in.start()
	in.waitForBackup()
	require.Contains(t, in.cli("task", "list"), id)
	in.alice.waitToBeTold("countersign secret recovery-key")
	assert.Contains(t, in.visitor().doctor(), "countersign secret recovery-key")

	in.cli("task", "done", id)
	waitFor(t, "the task to come back", func() bool { return len(in.audited("task.reopened")) > 0 })

	keyFile := filepath.Join(t.TempDir(), "ops.key")
	in.cli("secret", "recovery-key", keyFile)
	waitFor(t, "the task to end", func() bool { return in.task(id).Status == "done" })
	assert.NotContains(t, in.visitor().doctor(), "countersign secret recovery-key")
	file := in.waitForBackup()
	in.stop()
	text, err := os.ReadFile(keyFile)
	require.NoError(t, err)
	in.assertNowhere(ageKey.FindString(string(text)))
	file = in.moveAway(file)

	in.loseTheDisk()
	in.cli("restore", "--key", keyFile, file)
	in.answersAfterRestore()
}

func TestABackupFromBeforeARotationOpensWithItsSecrets(t *testing.T) {
	in := newInstance(t, backingUpOften)
	in.keepModelKeyInVault()
	in.start()
	yesterday := in.waitForBackup()
	in.cli("secret", "rotate")
	in.cli("secret", "rotate")
	today := in.waitForBackup()
	in.stop()

	// The database is what is lost, so it cannot be where the earlier keys are.
	in.writeFile("countersign.db", "damaged")
	for _, file := range []string{yesterday, today, yesterday} {
		require.Contains(t, in.cli("restore", "--force", file), "in the file slot")
		replaced, err := filepath.Glob(in.path("replaced-*"))
		require.NoError(t, err)
		require.NoError(t, os.RemoveAll(replaced[0]))
	}
	in.answersAfterRestore()
}

func TestARestoreKeepsTheRecoveryKeyThatTheOperatorHoldsNow(t *testing.T) {
	in := newInstance(t, backingUpOften)
	in.keepModelKeyInVault()
	revoked, current := filepath.Join(t.TempDir(), "revoked.key"), filepath.Join(t.TempDir(), "current.key")
	in.cli("secret", "recovery-key", revoked)
	in.start()
	file := in.waitForBackup()
	in.stop()
	in.cli("secret", "recovery-key", "--replace", current)

	in.cli("restore", "--force", file)
	in.start()
	file = in.waitForBackup()
	in.stop()
	file = in.moveAway(file)
	in.loseTheDisk()
	assert.Contains(t, in.cliError("restore", "--key", revoked, file), "does not open")
	assert.Contains(t, in.cli("restore", "--key", current, file), "in the file slot")
}
