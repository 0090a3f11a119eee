package e2e

import (
	"archive/zip"
	"cmp"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model/modeltest"
)

// packagedHome is an empty home as the package makes it, with nobody for the service's account.
// systemd-creds gets a host key of the test's own, which only root can read.
func (in *instance) packagedHome() {
	t := in.t
	if _, err := exec.LookPath("systemd-creds"); err != nil || os.Geteuid() != 0 {
		if err != nil && os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip("it needs root and systemd-creds; deploy/check runs it")
	}
	in.emigrate("PATH="+os.Getenv("PATH"), "SYSTEMD_CREDENTIAL_SECRET="+filepath.Join(t.TempDir(), "host.key"))
	require.NoError(t, os.Mkdir(in.home, 0o700))
	require.NoError(t, os.Chown(in.home, nobody, nobody))
	require.NoError(t, os.Chmod(filepath.Dir(in.home), 0o755))
	require.NoError(t, os.Chmod(filepath.Dir(filepath.Dir(in.home)), 0o755))
}

// sudo runs a command as root at a terminal, and returns the screen.
func (in *instance) sudo(args ...string) string {
	in.t.Helper()
	c := in.onTerminal(args...)
	require.Zero(in.t, c.exitCode(), "%v", args)
	_, err := c.tty.WriteString("(ended)")
	require.NoError(in.t, err)
	c.expect("(ended)")
	return c.stdout.String()
}

// startAsUnit does what systemd does with the unit's credential, and starts the service as nobody.
func (in *instance) startAsUnit() {
	t := in.t
	unit, err := os.ReadFile(cmp.Or(unitFile, "../../../deploy/countersign.service"))
	require.NoError(t, err)
	load := regexp.MustCompile(`(?m)^LoadCredentialEncrypted=([\w-]+):/var/lib/countersign/(.+)$`).FindStringSubmatch(string(unit))
	require.NotNil(t, load, "the unit loads no credential")
	require.Contains(t, string(unit), "\nSetCredential="+load[1]+":", "a home without that file must start too")

	dir := t.TempDir()
	decrypt := exec.Command("systemd-creds", "decrypt", "--name="+load[1], in.path(load[2]), filepath.Join(dir, load[1]))
	decrypt.Env = in.env
	out, err := decrypt.CombinedOutput()
	require.NoError(t, err, string(out))
	require.NoError(t, os.Chown(filepath.Join(dir, load[1]), nobody, nobody))
	require.NoError(t, os.Chown(dir, nobody, nobody))

	// The test's binary may lie in a folder that only root can enter.
	program, err := os.ReadFile(binary)
	require.NoError(t, err)
	cmd := exec.Command(filepath.Join(dir, "countersign"), "run")
	syscall.ForkLock.RLock() // a child of another test would keep the file open for writing
	err = os.WriteFile(cmd.Path, program, 0o755)
	syscall.ForkLock.RUnlock()
	require.NoError(t, err)
	cmd.Env = append(environment(in.env), "CREDENTIALS_DIRECTORY="+dir, "PATH=")
	asInstalled(t, cmd)
	in.service = launchCommand(t, cmd).logOnFailure()
	in.service.waitForText(&in.service.stderr, "msg=started")
}

// assertSealed wants every file to be the account's, and no key in clear but backup.key, which opens no secret.
func (in *instance) assertSealed() {
	in.t.Helper()
	assert.FileExists(in.t, in.path("master-key.cred"))
	require.NoError(in.t, filepath.WalkDir(in.home, func(path string, entry fs.DirEntry, err error) error {
		require.NoError(in.t, err)
		var s syscall.Stat_t
		require.NoError(in.t, syscall.Lstat(path, &s))
		assert.EqualValues(in.t, nobody, s.Uid, "the owner of %s", path)
		if name := strings.TrimPrefix(path, in.home+"/"); !entry.IsDir() && name != "backup.key" {
			assert.False(in.t, ageKey.MatchString(in.readFile(name)), "a key is in %s", name)
		}
		return nil
	}))
}

func TestTheGuideSealsThePackagedServicesMasterKey(t *testing.T) {
	in := blankInstance(t)
	in.packagedHome()
	c := in.onTerminal("init")
	c.answer("Model server", in.model.URL, "API key", in.model.Key, "Model name", modeltest.Model)
	c.expect("Keep the master key in")
	require.Contains(t, c.stdout.String(), "Keep the master key in [systemd]")
	c.answer("", "", "New recovery passphrase", "",
		"Messengers to add", "telegram", "Bot API address", in.tg.URL, "Bot token", in.tg.Token, "approver's name", "alice")
	c.expect("Next: start the service")
	require.Zero(t, c.exitCode())
	recoveryKey, code := ageKey.FindString(c.stdout.String()), regexp.MustCompile(`\?start=(\w+)`).FindStringSubmatch(c.stdout.String())
	require.NotNil(t, code)
	in.assertSealed()

	in.model.Respond(echo)
	in.writeFile("countersign.toml", in.readFile("countersign.toml")+"\n[backup]\nevery = \"1s\"\nkeep = 1000\n")
	in.startAsUnit()
	alice := in.alice.telegram()
	alice.say("/start " + code[1])
	alice.waitForText("now paired")
	alice.say("hello")
	alice.waitForText("Re: hello")
	assert.Regexp(t, `(?s)vault:systemd +ok.*backup:key +ok`, in.sudo("doctor"))

	// The service, which cannot open the credential's file, needs no restart after a rotation.
	in.sudo("secret", "rotate")
	c = in.onTerminal("secret", "set", "later")
	c.answer("Value of later", "a later secret")
	require.Zero(t, c.exitCode())
	require.NoError(t, in.service.cmd.Process.Signal(syscall.SIGHUP))
	in.service.waitForText(&in.service.stderr, "msg=reloaded")
	alice.say("is it a later secret")
	alice.waitForText("Re: is it [secret]")
	file := in.waitForBackup()
	in.stop()
	in.assertSealed()

	// On a new machine, the recovery key brings the secrets back, sealed under that machine's key.
	file = in.moveAway(file)
	in.packagedHome()
	c = in.onTerminal("restore", file)
	c.answer("recovery key", recoveryKey)
	c.expect("in the systemd slot")
	require.Zero(t, c.exitCode())
	in.assertSealed()
	in.startAsUnit()
}

func TestABackupUnderSudoLeavesNothingInTheHomeToRoot(t *testing.T) {
	in := blankInstance(t)
	in.packagedHome()
	fixture, err := zip.OpenReader(fixtureOf(1, "zip"))
	require.NoError(t, err)
	defer fixture.Close()
	require.NoError(t, os.CopyFS(in.home, fixture))
	require.NoError(t, exec.Command("chmod", "-R", "go=", in.home).Run())
	require.NoError(t, exec.Command("chown", "-R", strconv.Itoa(nobody), in.home).Run())

	in.env = append(in.env, backupPassphrase)
	in.cli("backup", filepath.Join(t.TempDir(), "home.age"))
	assert.FileExists(t, in.path("agents/ops/.id"))
	roots, err := exec.Command("find", in.home, "-uid", "0").Output()
	require.NoError(t, err)
	assert.Empty(t, string(roots))
	assert.Contains(t, in.cliError("report", filepath.Join(t.TempDir(), "report.txt")), "Under sudo this command runs as nobody")
}
