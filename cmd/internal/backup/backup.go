// Package backup makes backups of a home, and puts a restored one in place.
//
// The master key is in an archive only if a passphrase alone opens that. A home is either
// whole or marked as half restored, in which state nothing opens it.
package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"countersign/channel"
	"countersign/cmd/internal/backup/archive"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/scrub"
	"countersign/store/vault"
)

// minPassphrase is in characters. It equals the vault's minimum, as a restore may make this the vault's passphrase.
const minPassphrase = 10

// Config is the [backup] table, which is about the automatic backups.
type Config struct {
	Enabled bool          `toml:"enabled"`
	Every   time.Duration `toml:"every"`
	Keep    int           `toml:"keep"`
	Dir     string        `toml:"dir"`
	// Passphrase, if set, is the only thing that opens the automatic backups.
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

const (
	maxRemarks  = 20
	scratchWait = 10 * time.Minute
)

// A Source is an open home.
type Source struct {
	Home  string
	DB    *store.DB
	Vault *vault.Vault
	// Dir is where its automatic backups go.
	Dir string
}

// A Receipt describes an archive that has been written and read back.
type Receipt struct {
	File  string
	Files int
	Bytes int64
	// Remarked counts the files that were left out or changed, and Remarks describes the first few.
	Remarks  []string
	Remarked int
	// opensWith is [Source.recoveryRecipients] as it was for an automatic backup.
	opensWith string
}

func (r *Receipt) remark(name, why string) {
	if r.Remarked++; r.Remarked <= maxRemarks {
		r.Remarks = append(r.Remarks, fmt.Sprintf("%.300q: %.400s", name, why))
	}
}

// Record adds the backup to the audit.
func (r Receipt) Record(tx *store.Tx, by audit.Actor, subject string) error {
	var remarks []string
	for _, remark := range r.Remarks {
		remarks = append(remarks, tx.Scrub(remark))
	}
	return audit.Append(tx, by, made, subject, audit.Detail{
		"file": r.File, "files": r.Files, "bytes": r.Bytes, "remarked": r.Remarked, "remarks": remarks, "opens_with": r.opensWith,
	})
}

// Backup writes an archive that the passphrase alone restores.
func (s Source) Backup(ctx context.Context, file, passphrase string, progress archive.Progress) (Receipt, error) {
	if err := CheckPassphrase(passphrase); err != nil {
		return Receipt{}, err
	}
	r := Receipt{File: file}
	key, err := s.Vault.Export(ctx)
	if err != nil {
		if recovery, _ := s.recoveryRecipients(); recovery == "" || ctx.Err() != nil { // the first error is the better one
			return r, fmt.Errorf("no backup was made, as its secrets could not be restored: %w", err)
		}
		r.remark("the master key", "left out, as no slot opens from here; the restored secrets will need the recovery key or passphrase")
	}
	return s.write(ctx, r, archive.Lock{Passphrase: passphrase}, progress, func() (string, error) {
		if key == "" {
			return "", nil
		}
		// The key may have been rotated meanwhile. The snapshot of the database matches one of the two.
		now, err := s.Vault.Export(ctx)
		return key + " " + now, err
	})
}

func (s Source) write(ctx context.Context, r Receipt, lock archive.Lock, progress archive.Progress, note func() (string, error)) (Receipt, error) {
	scratch, err := Scratch(ctx, s.Home)
	if err != nil {
		return r, err
	}
	defer scratch.Close()
	database := filepath.Join(s.Home, databaseName)
	var copied snapshots
	skip := func(name string) bool {
		return skipped(name) || copied.replaces(name) || isAutomatic(filepath.Base(name)) && filepath.Join(s.Home, filepath.Dir(name)) == filepath.Clean(s.Dir)
	}
	tree := archive.Tree{Dir: s.Home, Skip: skip, Follow: followed, Search: findOperatorLinks(s.Home).in, Remark: r.remark, Except: []string{
		database, database + "-wal", database + "-shm", s.Vault.KeyFile(),
		filepath.Join(s.Home, keyName), PendingKeyFile(s.Home), filepath.Join(s.Home, backupsName),
	}}
	copied = snapshotDatabases(ctx, tree, scratch.Dir)
	tree.Copies = copied
	summary, err := archive.Write(ctx, r.File, lock, progress, func(w *archive.Writer) (string, error) {
		// The database comes last, so that it knows of every file that holds foreign text.
		if err := w.AddTree(tree); err != nil {
			return "", err
		}
		own, err := CopyDatabase(ctx, database, scratch.Dir)
		if err != nil {
			return "", err
		}
		if err := w.AddFile(databaseName, own); err != nil {
			return "", err
		}
		return note()
	})
	r.Files, r.Bytes = summary.Files, summary.Bytes
	return r, err
}

// CopyDatabase puts a snapshot of a database in dir, checks every page, and returns its path.
func CopyDatabase(ctx context.Context, database, dir string) (string, error) {
	to := filepath.Join(dir, databaseName)
	if err := snapshot(ctx, database, to); err != nil {
		return "", err
	}
	return to, checkDatabase(ctx, to)
}

// checkDatabase checks the integrity of a database of any format.
func checkDatabase(ctx context.Context, path string) error {
	db, err := store.OpenReadOnly(path, scrub.New())
	if err != nil {
		return err
	}
	defer db.Close()
	if r := db.Integrity(ctx); r.Status != health.OK {
		return errors.Join(ctx.Err(), errors.New("the database's copy did not pass its check. "+r.Detail+" "+r.Remedy))
	}
	return nil
}

// Scratch returns an empty folder on the home's disk. If the process is killed before it closes
// the folder, the next call removes what is left.
func Scratch(ctx context.Context, home string) (LockedDir, error) {
	backups := filepath.Join(home, backupsName)
	if err := os.MkdirAll(backups, 0o700); err != nil {
		return LockedDir{}, err
	}
	lock, err := store.LockWithin(ctx, filepath.Join(backups, ".lock"), scratchWait)
	if errors.Is(err, store.ErrLocked) {
		err = errors.New("another backup of this home is under way; try again when it has finished")
	}
	if err != nil {
		return LockedDir{}, err
	}
	scratch := LockedDir{filepath.Join(backups, ".scratch"), lock}
	if err := makeEmpty(scratch.Dir); err != nil {
		return LockedDir{}, errors.Join(err, scratch.Close())
	}
	// This fails where backups/ is a link out of the home, whose rights are the operator's to set.
	_ = handOver(home, backupsName, backupsName+"/.lock", backupsName+"/.scratch")
	return scratch, nil
}

// makeEmpty replaces whatever is at dir with an empty, private folder.
func makeEmpty(dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return os.Mkdir(dir, 0o700)
}

// A LockedDir is a private folder that its holder has alone.
type LockedDir struct {
	Dir  string
	lock io.Closer
}

// Close removes the folder, and releases the lock.
func (d LockedDir) Close() error { return errors.Join(os.RemoveAll(d.Dir), d.lock.Close()) }
