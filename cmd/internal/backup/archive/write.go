package archive

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"filippo.io/age"

	"countersign/store"
)

// roomEvery is how many bytes are written between two looks at the free space.
const roomEvery = 8 << 20

// A Writer adds to an archive.
type Writer struct {
	meter
	tar *tar.Writer
	// path is the file being written, which may be inside a tree.
	path string
}

// Write makes an archive of what fill adds, with the note that it returns. The file gets
// its name only once it is on disk and has been read back whole.
func Write(ctx context.Context, path string, lock Lock, progress Progress, fill func(*Writer) (note string, err error)) (Summary, error) {
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*.partial")
	if err != nil {
		return Summary{}, err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	l := &locker{Lock: lock}
	w := &Writer{meter: meter{ctx: ctx, progress: progress}, path: f.Name()}
	if err := w.write(&spaceChecker{file: f}, l, fill); err != nil {
		return Summary{}, err
	}
	if err := f.Sync(); err != nil {
		return Summary{}, err
	}
	summary, err := (&Archive{file: f, keys: &unlocker{fileKey: l.fileKey}}).Verify(ctx, nil)
	if err != nil {
		return summary, fmt.Errorf("read the new archive back: %w", err)
	}
	return summary, store.Rename(f.Name(), path)
}

func (w *Writer) write(to io.Writer, l *locker, fill func(*Writer) (string, error)) error {
	encrypted, err := age.Encrypt(to, l)
	if err != nil {
		return err
	}
	packed, err := gzip.NewWriterLevel(encrypted, gzip.BestSpeed)
	if err != nil {
		return err
	}
	w.tar = tar.NewWriter(packed)
	if err := w.addJSON(firstName, manifest{Format: format, Made: time.Now().UTC()}); err != nil {
		return err
	}
	if w.Note, err = fill(w); err != nil {
		return err
	}
	if err := w.addJSON(lastName, w.Summary); err != nil {
		return err
	}
	return errors.Join(w.tar.Close(), packed.Close(), encrypted.Close())
}

func (w *Writer) addJSON(name string, v any) error {
	data, err := json.Marshal(v)
	if err == nil {
		err = w.tar.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(data))})
	}
	if err == nil {
		_, err = w.tar.Write(data)
	}
	return err
}

// AddFile adds the file at path to the top folder, or to the one that a tree is listing. Nothing may be changing it.
func (w *Writer) AddFile(name, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err == nil {
		_, err = w.addFile(name, f, info)
	}
	return err
}

// addFile pads a file with zeros if it shrinks while it is read, as its size is in the header by then.
func (w *Writer) addFile(name string, f *os.File, info os.FileInfo) (shrank bool, err error) {
	w.Files++
	err = w.tar.WriteHeader(&tar.Header{Name: prefix + name, Mode: int64(info.Mode().Perm()), Size: info.Size(), ModTime: info.ModTime(), Format: tar.FormatPAX})
	if err != nil {
		return false, err
	}
	done, err := w.copy(w.tar, f, info.Size())
	if err == nil {
		_, err = w.copy(w.tar, zeros{}, info.Size()-done)
	}
	return done < info.Size(), err
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// A spaceChecker writes to a file, and fails before that fills the disk.
type spaceChecker struct {
	file    *os.File
	allowed int
}

func (c *spaceChecker) Write(p []byte) (int, error) {
	if c.allowed -= len(p); c.allowed < 0 {
		if err := Room(filepath.Dir(c.file.Name()), roomEvery); err != nil {
			return 0, err
		}
		c.allowed = roomEvery
	}
	return c.file.Write(p)
}
