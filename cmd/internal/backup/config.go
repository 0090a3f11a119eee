// Package backup makes backups of a home, and puts a restored one in place.
//
// The master key is in an archive only if a passphrase alone opens that. A home is either
// whole or marked as half restored, in which state nothing opens it.
package backup

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"countersign/channel"
)

// minPassphrase is in characters. It is the vault's, as a restore may make it the vault's passphrase.
const minPassphrase = 10

// Config is the [backup] table, which is about the automatic backups.
type Config struct {
	Enabled bool          `toml:"enabled"`
	Every   time.Duration `toml:"every"`
	Keep    int           `toml:"keep"`
	Dir     string        `toml:"dir"`
	// Passphrase, if set, is the one thing that opens them.
	Passphrase channel.Secret `toml:"passphrase"`
}

// DefaultConfig returns the defaults.
func DefaultConfig() Config {
	return Config{Enabled: true, Every: 24 * time.Hour, Keep: 7, Dir: backupsName}
}

// Check refuses impossible values.
func (c Config) Check() error {
	switch {
	case c.Keep < 1 || c.Keep > 1000:
		return &channel.SettingError{Key: "keep", Reason: "must be from 1 to 1000; enabled = false turns automatic backups off"}
	case c.Every < time.Second || c.Every > 366*24*time.Hour:
		return &channel.SettingError{Key: "every", Reason: "must be from 1s to 366d"}
	case strings.TrimSpace(c.Dir) == "":
		return &channel.SettingError{Key: "dir", Reason: "is empty; name a folder, or remove the key"}
	}
	return nil
}

// CheckPassphrase refuses one that is too short for a new archive.
func CheckPassphrase(passphrase string) error {
	if utf8.RuneCountInString(passphrase) < minPassphrase {
		return fmt.Errorf("a backup's passphrase needs at least %d characters", minPassphrase)
	}
	return nil
}
