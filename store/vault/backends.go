package vault

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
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

// Only root can encrypt and decrypt a systemd credential. A command that gives up root
// leaves a helper process behind that does these two things, and nothing else.

type sealRequest struct {
	Decrypt bool
	Text    string
}

type sealReply struct{ Text, Error string }

// sealer belongs to the whole process, as its user does.
var sealer struct {
	sync.Mutex
	requests *json.Encoder
	replies  *json.Decoder
}

// UseSealer sends this process's work on systemd credentials to a helper that runs [ServeSealer].
func UseSealer(requests io.Writer, replies io.Reader) {
	sealer.Lock()
	defer sealer.Unlock()
	sealer.requests, sealer.replies = json.NewEncoder(requests), json.NewDecoder(replies)
}

// ServeSealer answers requests until their stream ends.
func ServeSealer(ctx context.Context, requests io.Reader, replies io.Writer) error {
	in, out := json.NewDecoder(requests), json.NewEncoder(replies)
	for {
		var request sealRequest
		if err := in.Decode(&request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		text, err := request.run(ctx)
		reply := sealReply{Text: text}
		if err != nil {
			reply.Error = err.Error()
		}
		if err := out.Encode(reply); err != nil {
			return err
		}
	}
}

func (r sealRequest) run(ctx context.Context) (string, error) {
	if r.Decrypt {
		return systemdCreds(ctx, r.Text, "decrypt", "--name="+credentialName, "-", "-")
	}
	// Bound to no PCR, so that a firmware update does not lock the vault.
	return systemdCreds(ctx, r.Text, "encrypt", "--name="+credentialName, "--tpm2-pcrs=", "-", "-")
}

// send has the helper run the request if there is one. The helper limits the wait.
func (r sealRequest) send(ctx context.Context) (string, error) {
	sealer.Lock()
	defer sealer.Unlock()
	if sealer.requests == nil {
		return r.run(ctx)
	}
	if err := sealer.requests.Encode(r); err != nil {
		return "", fmt.Errorf("ask the helper that runs systemd-creds: %w", err)
	}
	var reply sealReply
	if err := sealer.replies.Decode(&reply); err != nil {
		return "", fmt.Errorf("read from the helper that runs systemd-creds: %w", err)
	}
	if reply.Error != "" {
		return "", errors.New(reply.Error)
	}
	return reply.Text, nil
}

// PrefersSystemd reports whether root is at work on another account's home, as on a system
// service's, and has systemd-creds. Such an account has no keyring.
func PrefersSystemd(home string) bool {
	if _, err := exec.LookPath("systemd-creds"); err != nil {
		return false
	}
	sealer.Lock()
	defer sealer.Unlock()
	if sealer.requests != nil {
		return true
	}
	info, err := os.Stat(home)
	if err != nil {
		return false
	}
	owner, ok := info.Sys().(*syscall.Stat_t)
	return ok && owner.Uid != 0 && os.Geteuid() == 0
}
