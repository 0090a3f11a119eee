package config

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"countersign/store"
	"countersign/store/text"
)

const editLockWait = 15 * time.Second

// Edit changes a home's countersign.toml, which may not exist yet, and returns the new
// settings. The file is written as UTF-8, and keeps CRLF line ends, its mode, its owner and
// any link to it. Nothing is written unless the settings were valid before and are valid
// afterwards. Edits by several processes take turns.
func Edit(ctx context.Context, home Home, plugins Plugins, change func(*Editor) error) (*Config, error) {
	lock, err := lockForEdit(ctx, home)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	var before []byte
	if _, err = Load(home, plugins); err == nil {
		before, err = os.ReadFile(home.ConfigFile())
	}
	if err != nil && !errors.Is(err, ErrNoConfig) {
		return nil, err
	}
	original, err := text.FromFile(before)
	if err != nil {
		return nil, err
	}
	editor := &Editor{home: home, plugins: plugins, text: original}
	if err := change(editor); err != nil {
		return nil, err
	}
	c, err := editor.Config()
	if err != nil {
		return nil, err
	}
	if editor.text == original {
		return c, nil
	}
	after := editor.text
	if bytes.Contains(before, []byte("\r\n")) || bytes.Contains(before, []byte("\r\x00\n")) { // the second is UTF-16
		after = strings.ReplaceAll(after, "\n", "\r\n")
	}
	if err := replaceFile(home.ConfigFile(), before, []byte(after)); err != nil {
		return nil, fmt.Errorf("write %s: %w", home.ConfigFile(), err)
	}
	return c, nil
}

func lockForEdit(ctx context.Context, home Home) (io.Closer, error) {
	if err := os.MkdirAll(string(home), 0o700); err != nil {
		return nil, err
	}
	lock, err := store.LockWithin(ctx, home.Path(".edit.lock"), editLockWait)
	if errors.Is(err, store.ErrLocked) {
		err = errors.New("another command is changing the settings; try again when it has finished")
	}
	return lock, err
}

func replaceFile(path string, before, after []byte) error {
	if len(after) > maxConfigBytes {
		return fmt.Errorf("it would grow past %d KiB; shorten it first", maxConfigBytes>>10)
	}
	if now, _ := os.ReadFile(path); !bytes.Equal(now, before) { // an absent file reads as empty
		return errors.New("something else has just changed it; try again")
	}
	if before == nil {
		return store.WriteFile(path, after)
	}
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	old, err := os.Stat(path)
	if err != nil {
		return err
	}
	if err := store.WriteFile(path, after); err != nil {
		return err
	}
	if owner, known := old.Sys().(*syscall.Stat_t); known {
		// Only root can give a file away, and only root's edit would lock the service out.
		_ = os.Chown(path, int(owner.Uid), int(owner.Gid))
	}
	return os.Chmod(path, old.Mode().Perm())
}
