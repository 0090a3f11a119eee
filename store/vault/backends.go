package vault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"countersign/store"
	"countersign/store/text"
)

const (
	keyringService = "countersign"
	credentialName = "master-key"
)

// backendTimeout is needed as a locked keyring waits without limit for a person to answer its prompt.
var backendTimeout = 10 * time.Second

// keyringLock is held until a call returns, so that calls to a silent keyring neither pile
// up nor overtake each other.
var keyringLock = make(chan struct{}, 1)

func hasSessionBus() bool {
	if address := os.Getenv("DBUS_SESSION_BUS_ADDRESS"); address != "" && address != "autolaunch:" {
		return true
	}
	_, err := os.Stat(fmt.Sprintf("/run/user/%d/bus", os.Getuid()))
	return err == nil
}

func askKeyring(ctx context.Context, ask func() (string, error)) (string, error) {
	// Without a bus, the library would start one that nobody stops.
	if !hasSessionBus() {
		return "", errors.New("there is no session bus, and so no keyring")
	}
	type answer struct {
		value string
		err   error
	}
	ctx, cancel := context.WithTimeoutCause(ctx, backendTimeout, fmt.Errorf("the keyring did not answer within %s, and may be locked", backendTimeout))
	defer cancel()
	select {
	case keyringLock <- struct{}{}:
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	answered := make(chan answer, 1)
	go func() {
		defer func() { <-keyringLock }()
		var a answer
		// The library trusts the shape of what the bus sends.
		a.err = store.CatchPanic(func() (err error) {
			a.value, err = ask()
			return err
		})
		answered <- a
	}()
	select {
	case a := <-answered:
		if a.err != nil && strings.Contains(a.err.Error(), "failed to unlock") {
			return "", errors.New("the login keyring is locked, or there is none")
		}
		return a.value, a.err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// unitCredential returns what systemd gave the unit when it started, if anything.
func unitCredential() string {
	dir := os.Getenv("CREDENTIALS_DIRECTORY")
	if dir == "" {
		return ""
	}
	handed, _ := text.ReadFile(filepath.Join(dir, credentialName), maxSlotBytes) // the unit may have only others
	return handed
}

func (v *Vault) readCredential(ctx context.Context) (string, error) {
	sealed, err := text.ReadFile(v.CredentialFile(), maxSlotBytes)
	if err != nil {
		return "", err
	}
	return sealRequest{Decrypt: true, Text: sealed}.send(ctx)
}

// writeCredential passes the key through pipes only.
func (v *Vault) writeCredential(ctx context.Context, keys string) error {
	sealed, err := sealRequest{Text: keys}.send(ctx)
	if err != nil {
		return err
	}
	back, err := sealRequest{Decrypt: true, Text: sealed}.send(ctx)
	if err != nil {
		return err
	}
	if back != keys {
		return errors.New("systemd-creds did not give back what it was given")
	}
	return v.writeFile(v.CredentialFile(), sealed)
}

func systemdCreds(ctx context.Context, input string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, backendTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "systemd-creds", args...)
	var complaint strings.Builder
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = strings.NewReader(input), &complaint, time.Second
	output, err := cmd.Output()
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return "", fmt.Errorf("systemd-creds did not answer within %s", backendTimeout)
	}
	if err != nil {
		return "", fmt.Errorf("systemd-creds %s failed: %s", args[0], cmp.Or(text.Line(complaint.String(), 300), err.Error()))
	}
	return string(output), nil
}
