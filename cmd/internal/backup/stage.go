package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"countersign/cmd/internal/backup/archive"
	"countersign/store"
)

// CheckVacant refuses a home that a restore may not change. It changes nothing itself.
func CheckVacant(home string, replace bool) error {
	running, err := store.Locked(filepath.Join(home, lockName))
	if err != nil {
		return err
	}
	if running {
		return fmt.Errorf("countersign is running in %s; stop it first, or restore into another home with --home", home)
	}
	return checkEmpty(home, replace)
}

func checkEmpty(home string, replace bool) error {
	names, err := instanceFiles(home)
	if err == nil && len(names) > 0 && !replace && !exists(filepath.Join(home, markerName)) {
		return fmt.Errorf("%s is not empty; give --force to move what it holds aside, or restore into another home with --home", home)
	}
	return err
}

func instanceFiles(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if !stays(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// A Stage is where a restored home is made ready. It is inside the home, whose parent
// may be another disk or not the user's. No service starts while it is open.
type Stage struct {
	LockedDir
	// File is the backup, which is named to whoever finds the restore unfinished.
	File string

	home string
	// onlyDatabase means that the home's files stay.
	onlyDatabase bool
}

// rename is replaced by a test that cuts a restore off.
var rename = store.Rename

// NewStage makes an empty stage, unless [CheckVacant] would refuse.
func NewStage(home string, replace bool) (*Stage, error) {
	if err := os.MkdirAll(home, 0o700); err != nil {
		return nil, err
	}
	lock, err := store.Lock(filepath.Join(home, lockName))
	if err != nil {
		return nil, errors.Join(CheckVacant(home, replace), err)
	}
	s := &Stage{LockedDir: LockedDir{filepath.Join(home, stageName), lock}, home: home}
	// This cannot wait: if the restore is killed, a lock file that is root's keeps the service from starting.
	if err := handOver(home, lockName); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	if err := checkEmpty(home, replace); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if err := makeEmpty(s.Dir); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Replaced returns the folders into which earlier restores moved the home's files, newest first.
func Replaced(home string) (dirs []string) {
	entries, _ := os.ReadDir(home) // a home that cannot be read fails elsewhere
	for _, entry := range slices.Backward(entries) {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), asidePrefix) {
			dirs = append(dirs, filepath.Join(home, entry.Name()))
		}
	}
	return dirs
}

// KeepBackups links the automatic backups in dir into the stage, if the restore would move that folder aside.
// What cannot be linked, as on another file system, is still there after the move.
func (s *Stage) KeepBackups(dir string) {
	below, err := filepath.Rel(s.home, dir)
	if top, _, _ := strings.Cut(below, "/"); err != nil || !filepath.IsLocal(below) || stays(top) || s.onlyDatabase {
		return
	}
	// Root may be doing this in a home whose owner can make links.
	home, err := os.OpenRoot(s.home)
	if err != nil {
		return
	}
	defer home.Close()
	for _, name := range (Source{Dir: dir}).automaticNames() {
		if staged := filepath.Join(stageName, below); home.MkdirAll(staged, 0o700) == nil {
			_ = home.Link(filepath.Join(below, name), filepath.Join(staged, name))
		}
	}
}

// Extract fills the stage from an archive of that many bytes.
func (s *Stage) Extract(ctx context.Context, a *archive.Archive, bytes int64, progress archive.Progress) error {
	if err := archive.Room(s.Dir, bytes); err != nil {
		return err
	}
	if err := a.Extract(ctx, s.Dir, progress); err != nil {
		return err
	}
	entries, err := os.ReadDir(s.Dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); name == databaseName && !entry.Type().IsRegular() || name != databaseName && skipped(name) {
			return fmt.Errorf("the archive is refused, as it holds %q in a form that Countersign does not write", name)
		}
	}
	return checkDatabase(ctx, filepath.Join(s.Dir, databaseName))
}

// TakeDatabase fills the stage with a copy of a database, which will replace only the home's.
func (s *Stage) TakeDatabase(ctx context.Context, file string) error {
	s.onlyDatabase = true
	if text, err := os.ReadFile(filepath.Join(s.home, markerName)); err == nil && !strings.HasPrefix(string(text), s.markerText()) {
		return errors.New("a restore of the whole home was cut off, and a database alone cannot finish that; restore an archive")
	}
	_, err := CopyDatabase(ctx, file, s.Dir)
	return err
}

func (s *Stage) markerText() string {
	if s.onlyDatabase {
		return "Run `countersign restore FILE` again, with the copy of the database.\n"
	}
	return "Run `countersign restore FILE` again.\n"
}

// Commit moves the stage's files into the home. It returns the folder to which it has
// moved what was there, if anything was.
func (s *Stage) Commit() (aside string, err error) {
	old, oldErr := instanceFiles(s.home)
	staged, stagedErr := instanceFiles(s.Dir)
	if s.onlyDatabase {
		old = slices.DeleteFunc(old, func(name string) bool { return !isDatabase(name) })
	}
	marker := filepath.Join(s.home, markerName)
	if err := errors.Join(oldErr, stagedErr); err != nil {
		return "", err
	}
	if err := os.Chmod(s.home, 0o700); err != nil {
		return "", err
	}
	if len(old) > 0 {
		if aside, err = os.MkdirTemp(s.home, asidePrefix+time.Now().UTC().Format("20060102-150405-")); err != nil {
			return "", err
		}
	}
	if err := s.giveToOwner(aside); err != nil {
		return "", err
	}
	text := s.markerText()
	if s.File != "" {
		text += "The backup was " + s.File + ".\n"
	}
	if aside != "" {
		text += "What was here is in " + filepath.Base(aside) + ".\n"
	}
	if err := store.WriteFile(marker, []byte(text)); err != nil {
		return "", err
	}
	if err := handOver(s.home, markerName); err != nil {
		return "", errors.Join(err, CheckWhole(s.home))
	}
	if err := move(old, s.home, aside); err != nil {
		return aside, errors.Join(err, CheckWhole(s.home))
	}
	if err := move(staged, s.Dir, s.home); err != nil {
		return aside, errors.Join(err, CheckWhole(s.home))
	}
	// The marker is moved and not removed, because rename syncs the change to disk.
	if err := rename(marker, filepath.Join(s.Dir, markerName)); err != nil {
		return aside, errors.Join(err, CheckWhole(s.home))
	}
	return aside, nil
}

func move(names []string, from, to string) error {
	for _, name := range names {
		if err := rename(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
			return err
		}
	}
	return nil
}

// giveToOwner hands over the stage with all that is in it, and the folder for the replaced files.
func (s *Stage) giveToOwner(aside string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	var names []string
	if aside != "" {
		names = append(names, filepath.Base(aside))
	}
	err := filepath.WalkDir(s.Dir, func(path string, _ fs.DirEntry, err error) error {
		names = append(names, stageName+path[len(s.Dir):])
		return err
	})
	if err != nil {
		return err
	}
	return handOver(s.home, names...)
}

// handOver gives files in the home to the home's owner, if this process is root, as it must be for
// the systemd slot. Files that stayed root's would shut the service out.
func handOver(home string, names ...string) error {
	info, err := os.Stat(home)
	if err != nil {
		return err
	}
	owner, ok := info.Sys().(*syscall.Stat_t)
	if !ok || os.Geteuid() != 0 || owner.Uid == 0 {
		return nil
	}
	root, err := os.OpenRoot(home)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range names {
		err = errors.Join(err, root.Lchown(name, int(owner.Uid), int(owner.Gid)))
	}
	return err
}
