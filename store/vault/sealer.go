package vault

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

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
