package vault

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/zalando/go-keyring"
)

// busConfig names no services, so the bus starts nothing by itself.
const busConfig = `<busconfig><type>session</type><listen>unix:runtime=yes</listen><policy context="default">
<allow send_destination="*" eavesdrop="true"/><allow eavesdrop="true"/><allow own="*"/></policy></busconfig>`

// movedToOwnBus runs the test again in a process with a bus and a HOME of its own, as the
// library keeps one connection for each process. In that process it returns false.
func movedToOwnBus(t *testing.T) bool {
	if os.Getenv(onOwnBus) != "" {
		return false
	}
	for _, program := range []string{"dbus-run-session", "dbus-send", "gnome-keyring-daemon"} {
		if _, err := exec.LookPath(program); err != nil {
			missing(t, "this needs %s: %v", program, err)
		}
	}
	scratch, err := os.MkdirTemp("", "bus") // a socket's path must be short
	require.NoError(t, err)
	defer os.RemoveAll(scratch)
	config := filepath.Join(scratch, "bus.conf")
	require.NoError(t, os.WriteFile(config, []byte(busConfig), 0o600))
	run := func(args ...string) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), "dbus-run-session", append([]string{"--config-file=" + config, "--"}, args...)...)
		cmd.Env = []string{onOwnBus + "=1", "HOME=" + scratch, "XDG_RUNTIME_DIR=" + scratch, "PATH=" + os.Getenv("PATH"), "CI=" + os.Getenv("CI"), "GORACE=atexit_sleep_ms=0"}
		cmd.WaitDelay = 10 * time.Second
		return cmd.CombinedOutput()
	}
	if output, err := run("gnome-keyring-daemon", "--version"); err != nil {
		missing(t, "a session bus with gnome-keyring does not run for this user: %v: %s", err, output)
	}
	output, err := run(os.Args[0], "-test.v", "-test.timeout=2m", "-test.run=^"+t.Name()+"$")
	require.NoError(t, err, "%s", output)
	if strings.Contains(string(output), "--- SKIP") {
		t.Skipf("%s", output)
	}
	require.Contains(t, string(output), "--- PASS: "+t.Name())
	return true
}

func callBus(args ...string) (string, error) {
	output, err := exec.Command("dbus-send", append([]string{"--session", "--print-reply"}, args...)...).CombinedOutput()
	return string(output), err
}

func startKeyring(t *testing.T) {
	daemon := exec.CommandContext(t.Context(), "gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets")
	daemon.Stdin = strings.NewReader("the login password")
	require.NoError(t, daemon.Start())
	t.Cleanup(func() { _ = daemon.Wait() }) // killed as the test ends
	require.Eventually(t, func() bool {
		output, _ := callBus("--dest=org.freedesktop.secrets", "/org/freedesktop/secrets", "org.freedesktop.Secret.Service.ReadAlias", "string:default")
		return strings.Contains(output, "collection/login")
	}, time.Minute, 20*time.Millisecond)
}

func TestKeyring(t *testing.T) {
	if movedToOwnBus(t) {
		return
	}
	startKeyring(t)
	v, neighbour := withToken(t, ""), withToken(t, "")
	requireOpensBy(t, v, Keyring)
	for n := 1; stopsAt(t, v, n, func(v *Vault) error { return v.RotateKey(t.Context(), by) }); n++ {
		requireOpensBy(t, v, Keyring)
	}
	held, err := keyring.Get(keyringService, headerOf(t, v).id)
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(held, keyPrefix))
	assert.Empty(t, holding(t, v.options.Home, keyPrefix))
	assert.Empty(t, holding(t, os.Getenv("HOME"), keyPrefix))

	require.NoError(t, v.AddSlot(t.Context(), by, File, ""))
	require.NoError(t, v.RemoveSlot(t.Context(), by, Keyring))
	_, err = keyring.Get(keyringService, headerOf(t, v).id)
	require.ErrorIs(t, err, keyring.ErrNotFound)
	requireOpensBy(t, v, File)
	requireOpensBy(t, neighbour, Keyring)

	require.NoError(t, keyring.Delete(keyringService, headerOf(t, neighbour).id))
	assert.Contains(t, requireLocked(t, neighbour), "not found")
}

func TestLockedKeyring(t *testing.T) {
	if movedToOwnBus(t) {
		return
	}
	startKeyring(t)
	v := withToken(t, Keyring)
	require.NoError(t, v.AddSlot(t.Context(), by, Passphrase, phrase))
	output, err := callBus("--dest=org.freedesktop.secrets", "/org/freedesktop/secrets", "org.freedesktop.Secret.Service.Lock", "array:objpath:/org/freedesktop/secrets/collection/login")
	require.NoError(t, err, output)
	backendTimeout = time.Second
	assert.Regexp(t, "keyring: .*locked", requireLocked(t, v))

	t.Setenv("COUNTERSIGN_PASSPHRASE", phrase)
	before := headerOf(t, v)
	require.ErrorContains(t, restarted(v).RotateKey(t.Context(), by), "the master key is unchanged")
	assert.Equal(t, before, headerOf(t, v))
	require.ErrorContains(t, v.RemoveSlot(t.Context(), by, Keyring), "could not be erased")
	requireOpensBy(t, v, Passphrase)
}

func requireNoVaultIsMade(t *testing.T, backend Slot, why string) {
	t.Helper()
	v := openHome(t, t.TempDir(), backend)
	err := v.Set(t.Context(), by, "token", token, nil)
	require.ErrorContains(t, err, why)
	require.ErrorContains(t, err, "COUNTERSIGN_SECRET_BACKEND")
	assert.Zero(t, headerOf(t, v))
	assert.Empty(t, holding(t, v.options.Home, keyPrefix))
}

func TestAbsentKeyring(t *testing.T) {
	if !movedToOwnBus(t) {
		requireNoVaultIsMade(t, Keyring, "org.freedesktop.secrets")
	}
}

func TestBusThatNeverAnswers(t *testing.T) {
	if movedToOwnBus(t) {
		return
	}
	path := filepath.Join(os.Getenv("XDG_RUNTIME_DIR"), "silent")
	silent, err := net.Listen("unix", path)
	require.NoError(t, err)
	defer silent.Close()
	t.Setenv("DBUS_SESSION_BUS_ADDRESS", "unix:path="+path)
	backendTimeout = 50 * time.Millisecond
	requireNoVaultIsMade(t, Keyring, "did not answer within")
	_, err = askKeyring(t.Context(), func() (string, error) { return "", assert.AnError })
	require.ErrorContains(t, err, "did not answer within", "no call is made behind one that hangs")
}

// ownHostKey points systemd-creds at a host key of the test's own.
func ownHostKey(t *testing.T) {
	skipUnlessOwnKeyIsUsed(t)
	t.Setenv("SYSTEMD_CREDENTIAL_SECRET", filepath.Join(t.TempDir(), "host.key"))
	if _, err := systemdCreds(t.Context(), "probe", "encrypt", "--name=probe", "--tpm2-pcrs=", "-", "-"); err != nil {
		missing(t, "this needs a systemd-creds that works for this user: %v", err)
	}
}

// skipUnlessOwnKeyIsUsed keeps a test off the machine's host key: for other users than
// root, newer releases ask a system service, which ignores the variable.
func skipUnlessOwnKeyIsUsed(t *testing.T) {
	if os.Geteuid() != 0 {
		version, _ := exec.Command("systemd-creds", "--version").Output()
		if fields := strings.Fields(string(version)); len(fields) > 1 && fields[1] >= "256" {
			missing(t, "systemd %s uses a test's own host key only for root", fields[1])
		}
	}
}

func TestSystemd(t *testing.T) {
	ownHostKey(t)
	v := withToken(t, Systemd)
	for n := 1; stopsAt(t, v, n, func(v *Vault) error { return v.RotateKey(t.Context(), by) }); n++ {
		requireOpensBy(t, v, Systemd)
		assert.Empty(t, holding(t, v.options.Home, keyPrefix))
	}

	// A unit is handed the key, and cannot decrypt the file.
	handed := t.TempDir()
	hand := func() {
		_, err := systemdCreds(t.Context(), "", "decrypt", "--name=master-key", v.CredentialFile(), filepath.Join(handed, "master-key"))
		require.NoError(t, err)
	}
	asUnit := func(name string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			ownHostKey(t)
			t.Setenv("CREDENTIALS_DIRECTORY", handed)
			test(t)
		})
	}
	locked := func(t *testing.T) {
		assert.Contains(t, requireLocked(t, v), "LoadCredentialEncrypted=master-key:"+v.CredentialFile())
	}
	opens := func(t *testing.T) { requireOpensBy(t, v, Systemd) }
	asUnit("not handed", locked)
	hand()
	asUnit("handed", opens)
	require.NoError(t, v.RotateKey(t.Context(), by))
	asUnit("rotated since", locked)
	hand()
	asUnit("restarted", opens)
}

func TestWithoutSystemdCreds(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	requireNoVaultIsMade(t, Systemd, "not found")
}

func TestMovingThroughEverySlot(t *testing.T) {
	if movedToOwnBus(t) {
		return
	}
	startKeyring(t)
	ownHostKey(t)
	t.Setenv("COUNTERSIGN_PASSPHRASE", phrase)
	v, from := withToken(t, File), File
	for _, to := range []Slot{Keyring, Systemd, Passphrase, Keyring} {
		v = restarted(v)
		v.beforeChange = func() {
			if from != File {
				assert.Empty(t, holding(t, v.options.Home, keyPrefix), "on the way to %s", to)
			}
		}
		require.NoError(t, v.AddSlot(t.Context(), by, to, phrase))
		require.NoError(t, v.RotateKey(t.Context(), by))
		requireOpensBy(t, v, from, to)
		require.NoError(t, v.RemoveSlot(t.Context(), by, from))
		requireOpensBy(t, v, to)
		for _, text := range []string{keyPrefix, token, phrase} {
			assert.Empty(t, holding(t, v.options.Home, text), to)
		}
		from = to
	}
	assert.Empty(t, v.filesWithPrefix("master"))
}
