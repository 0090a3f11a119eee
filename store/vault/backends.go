package vault

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"countersign/store"
	"countersign/store/words"
)

const (
	keyringService = "countersign"
	credentialName = "master-key"
	// A locked keyring waits without limit for a person to answer its prompt.
	backendTimeout  = 10 * time.Second
	maxKeyFileBytes = 4 << 10
)

// KeyFile returns the path of the file slot.
func (v *Vault) KeyFile() string { return filepath.Join(v.options.Home, "master.key") }

// CredentialFile returns the path of the systemd slot's encrypted credential.
func (v *Vault) CredentialFile() string { return filepath.Join(v.options.Home, "master-key.cred") }

// keepStrayKey sets aside a key whose database is gone, as a copy of that may turn up.
func (v *Vault) keepStrayKey(slot Slot) error {
	path, isFile := map[Slot]string{File: v.KeyFile(), Systemd: v.CredentialFile()}[slot]
	if !isFile {
		return nil
	}
	if err := os.Rename(path, path+".old-"+strings.ToLower(rand.Text()[:8])); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func askKeyring(ctx context.Context, ask func() (string, error)) (string, error) {
	// Without a bus, the library would start one that nobody stops.
	if _, err := os.Stat(fmt.Sprintf("/run/user/%d/bus", os.Getuid())); err != nil && os.Getenv("DBUS_SESSION_BUS_ADDRESS") == "" {
		return "", errors.New("there is no session bus, and so no keyring")
	}
	type answer struct {
		value string
		err   error
	}
	answered := make(chan answer, 1)
	go func() {
		value, err := ask()
		answered <- answer{value, err}
	}()
	select {
	case a := <-answered:
		return a.value, a.err
	case <-time.After(backendTimeout):
		return "", fmt.Errorf("the keyring did not answer within %s, and may be locked", backendTimeout)
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// readCredential prefers what systemd has handed to the unit. After a rotation that is
// out of date, so it adds what it can decrypt itself.
func (v *Vault) readCredential(ctx context.Context) (string, error) {
	var handed string
	if dir := os.Getenv("CREDENTIALS_DIRECTORY"); dir != "" {
		handed, _ = words.ReadFile(filepath.Join(dir, credentialName), maxKeyFileBytes) // the unit may have only others
	}
	decrypted, err := systemdCreds(ctx, "", "decrypt", "--name="+credentialName, v.CredentialFile(), "-")
	if handed != "" {
		err = nil
	}
	return handed + "\n" + decrypted, err
}

// writeCredential passes the key through pipes only.
func (v *Vault) writeCredential(ctx context.Context, keys string) error {
	// Bound to no PCR, so that a firmware update does not lock the vault.
	sealed, err := systemdCreds(ctx, keys, "encrypt", "--name="+credentialName, "--tpm2-pcrs=", "-", "-")
	if err != nil {
		return err
	}
	back, err := systemdCreds(ctx, sealed, "decrypt", "--name="+credentialName, "-", "-")
	if err != nil || back != keys {
		return cmp.Or(err, errors.New("systemd-creds did not give back what it was given"))
	}
	return store.WriteFile(v.CredentialFile(), []byte(sealed))
}

func systemdCreds(ctx context.Context, input string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, backendTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "systemd-creds", args...)
	var complaint strings.Builder
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = strings.NewReader(input), &complaint, time.Second
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("systemd-creds %s failed: %s", args[0], cmp.Or(words.Line(complaint.String(), 300), err.Error()))
	}
	return string(output), nil
}
