package archive

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"filippo.io/age"
)

const (
	recoveryStanza = "countersign-recovery"
	// maxWork keeps a forged header from asking for more than 1 GiB of memory.
	maxWork = 20
)

// scryptWork is scrypt's work factor. At 18, each guess at a passphrase costs 256 MiB of memory.
var scryptWork = 18

// ErrNeedsKey means that no passphrase opens the archive, and no key that was given.
var ErrNeedsKey = errors.New("this archive opens with the recovery key that its home had that day, or with that home's backup.key; " +
	"name the file with --key, or paste the key at a terminal")

var errPassphrase = errors.New("the passphrase is wrong, or the start of the archive is damaged; try the one that it was made with")

// A Lock says what will open an archive: the passphrase alone if there is one, and
// otherwise each of the others.
type Lock struct {
	Passphrase string
	// Recipients are public age keys.
	Recipients []string
	// Sealed is the secret half of one of them, as an age file under a passphrase. It
	// travels in the header, so that a passphrase which the writer never saw opens the archive.
	Sealed []byte
}

// A locker is the archive's only recipient. It keeps the file key, so that what was
// written can be read back without any secret.
type locker struct {
	Lock
	fileKey []byte
}

func (l *locker) Wrap(fileKey []byte) (stanzas []*age.Stanza, err error) {
	l.fileKey = slices.Clone(fileKey)
	if l.Passphrase != "" {
		to, err := age.NewScryptRecipient(l.Passphrase)
		if err != nil {
			return nil, err
		}
		to.SetWorkFactor(scryptWork)
		return to.Wrap(fileKey)
	}
	for _, text := range l.Recipients {
		to, err := age.ParseX25519Recipient(text)
		if err != nil {
			return nil, err
		}
		wrapped, err := to.Wrap(fileKey)
		if err != nil {
			return nil, err
		}
		stanzas = append(stanzas, wrapped...)
	}
	if len(stanzas) == 0 {
		return nil, errors.New("nothing would open the archive")
	}
	if l.Sealed != nil {
		stanzas = append(stanzas, &age.Stanza{Type: recoveryStanza, Body: l.Sealed})
	}
	return stanzas, nil
}

// Keys are what may open an archive.
type Keys struct {
	// Identities are secret age keys.
	Identities []*age.X25519Identity
	// Passphrase is asked only if none of them opens it. The answer may be a secret age key too.
	Passphrase func() (string, error)
}

// An unlocker finds the file key once, however often the archive is read.
type unlocker struct {
	Keys
	fileKey []byte
	refusal error
}

func (u *unlocker) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	if u.fileKey == nil {
		u.fileKey, u.refusal = u.find(stanzas)
	}
	return slices.Clone(u.fileKey), u.refusal
}

func (u *unlocker) find(stanzas []*age.Stanza) ([]byte, error) {
	for _, own := range u.Identities {
		if key, err := own.Unwrap(stanzas); err == nil {
			return key, nil
		}
	}
	i := slices.IndexFunc(stanzas, func(s *age.Stanza) bool { return s.Type == "scrypt" || s.Type == recoveryStanza })
	passphrase, err := u.Passphrase()
	if err != nil {
		if i < 0 {
			return nil, ErrNeedsKey
		}
		return nil, err
	}
	if own, err := age.ParseX25519Identity(strings.TrimSpace(passphrase)); err == nil {
		if key, err := own.Unwrap(stanzas); err == nil {
			return key, nil
		}
	}
	if i < 0 {
		return nil, ErrNeedsKey
	}
	passphraseKey, err := age.NewScryptIdentity(passphrase)
	if err != nil {
		return nil, errPassphrase
	}
	passphraseKey.SetMaxWorkFactor(maxWork)
	var opener age.Identity = passphraseKey
	if stanzas[i].Type == recoveryStanza {
		if opener, err = unseal(stanzas[i].Body, passphraseKey); err != nil {
			return nil, fmt.Errorf("%w, which is the vault's recovery passphrase of that day", errPassphrase)
		}
	}
	key, err := opener.Unwrap(stanzas)
	if err != nil {
		return nil, errPassphrase
	}
	return key, nil
}

func unseal(sealed []byte, passphraseKey age.Identity) (age.Identity, error) {
	r, err := age.Decrypt(bytes.NewReader(sealed), passphraseKey)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	return age.ParseX25519Identity(string(text))
}
