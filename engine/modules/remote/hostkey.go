package remote

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"countersign/store/text"
)

var (
	// fingerprintPattern finds a fingerprint in whatever ssh and ssh-keygen print around it.
	fingerprintPattern = text.Pattern(`(?i:SHA256):([A-Za-z0-9+/]{43})(?:[^A-Za-z0-9+/]|$)`)

	errNoHostKey = errors.New(`must be the server's public key, as a line of known_hosts or of a .pub file, or its fingerprint "SHA256:…"; ` +
		"remove it, and `countersign doctor` shows the line to paste")
)

// A pin is a host key that the operator trusts.
type pin struct {
	fingerprint string
	// keyType is empty if only the fingerprint was given.
	keyType string
}

// parsePins reads host_key. Each of its values may have several lines, as ssh-keyscan prints them.
func parsePins(values []string) (pins []pin, err error) {
	for line := range strings.Lines(strings.Join(values, "\n")) {
		if line = strings.TrimSpace(line); line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		p, err := parsePin(line)
		if err != nil {
			return nil, err
		}
		pins = append(pins, p)
	}
	return pins, nil
}

func parsePin(line string) (pin, error) {
	if strings.HasPrefix(line, "@") {
		return pin{}, errors.New("cannot be a @cert-authority or @revoked line; give the server's own key")
	}
	for word := range strings.FieldsSeq(line) {
		blob, _ := base64.StdEncoding.DecodeString(word) // other words are hosts, the type and a comment
		if key, err := ssh.ParsePublicKey(blob); err == nil {
			if certificate, is := key.(*ssh.Certificate); is {
				key = certificate.Key
			}
			return pin{ssh.FingerprintSHA256(key), key.Type()}, nil
		}
	}
	if match := fingerprintPattern().FindStringSubmatch(line); match != nil {
		return pin{fingerprint: "SHA256:" + match[1]}, nil
	}
	return pin{}, errNoHostKey
}

// keyTypesFor returns the types of host key to ask for. The pinned ones come first, as a server shows only one of its
// keys. The others follow in OpenSSH's order, so that a server without a pinned type still shows what it has.
func keyTypesFor(pins []pin) []string {
	var pinned, others []string
	for _, keyType := range []string{ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521, ssh.KeyAlgoRSA} {
		if slices.ContainsFunc(pins, func(p pin) bool { return p.keyType == keyType }) {
			pinned = append(pinned, keyType)
		} else {
			others = append(others, keyType)
		}
	}
	return append(pinned, others...)
}

// mayMatch reports whether a key of one of the types could be pinned.
func mayMatch(pins []pin, keyTypes []string) bool {
	return len(keyTypes) > 0 && slices.ContainsFunc(pins, func(p pin) bool { return p.keyType == "" || slices.Contains(keyTypes, p.keyType) })
}

func isPinned(pins []pin, key ssh.PublicKey) bool {
	return slices.ContainsFunc(pins, func(p pin) bool { return p.fingerprint == ssh.FingerprintSHA256(key) })
}

// algorithmsFor returns the signature algorithms of key types. RSA keys must not sign with SHA-1.
func algorithmsFor(keyTypes []string) (algorithms []string) {
	for _, keyType := range keyTypes {
		if keyType == ssh.KeyAlgoRSA {
			algorithms = append(algorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		} else {
			algorithms = append(algorithms, keyType)
		}
	}
	return algorithms
}

// untrusted returns the refusal of a server whose key is not pinned.
func (s *server) untrusted(pins []pin, offered ssh.PublicKey) error {
	fingerprint := ssh.FingerprintSHA256(offered)
	cause := "the server's host key is not the one in " + s.key("host_key") + ", so it was replaced or someone is posing as the server"
	if len(pins) == 0 {
		cause = "no key is set in " + s.key("host_key") + ", so the server cannot be told from an impostor"
	}
	return &problem{
		cause: fmt.Sprintf("%s. No login was tried. It offers the %s key %s", cause, offered.Type(), fingerprint),
		remedy: fmt.Sprintf("if the server's administrator confirms that key, put host_key = %q under [%s.%s] in countersign.toml",
			fingerprint, table, s.name),
	}
}
