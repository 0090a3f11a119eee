package archive

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"strings"

	"filippo.io/age"
	"golang.org/x/sys/unix"
)

// An Archive can be read any number of times, and asks for its passphrase once.
type Archive struct {
	file io.ReaderAt
	keys *unlocker
}

// Open returns the archive in a file, without reading it yet.
func Open(file io.ReaderAt, keys Keys) *Archive {
	return &Archive{file: file, keys: &unlocker{Keys: keys}}
}

// Verify reads the whole archive, and writes nothing.
func (a *Archive) Verify(ctx context.Context, progress Progress) (Summary, error) {
	r := &reading{meter: meter{ctx: ctx, progress: progress}}
	err := r.read(a)
	return r.Summary, err
}

// Extract writes the archive's files into an empty folder, on disk before it returns. Folders,
// and the files at the top, are private to the user. After an error, the folder holds some of them.
func (a *Archive) Extract(ctx context.Context, dir string, progress Progress) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := (&reading{meter: meter{ctx: ctx, progress: progress}, root: root}).read(a); err != nil {
		return err
	}
	top, err := root.Open(".")
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(top.Fd())), top.Close())
}

// A reading is one pass over an archive. Without a root, it only checks.
type reading struct {
	meter
	root *os.Root
	// within is the folder that the last entry was, or was in, with a slash at its end.
	within string
}

func damaged(cause error) error {
	return fmt.Errorf("the archive is cut short, damaged or no backup of Countersign (%w); use another copy", cause)
}

func (r *reading) read(a *Archive) error {
	plain, err := age.Decrypt(io.NewSectionReader(a.file, 0, math.MaxInt64), a.keys)
	if err != nil {
		// age's own error would quote the start of whatever file this is.
		return cmp.Or(a.keys.refusal, damaged(errors.New("its header is not valid")))
	}
	unpacked, err := gzip.NewReader(plain)
	if err != nil {
		return damaged(err)
	}
	entries := tar.NewReader(unpacked)
	var first manifest
	if h, err := entries.Next(); err != nil || h.Name != firstName || decode(entries, &first) != nil || first.Format < 1 {
		return damaged(cmp.Or(err, errors.New("it does not name its format")))
	}
	if r.Made = first.Made; first.Format > format {
		return fmt.Errorf("the archive was made by a newer release (format %d; this release knows up to %d); install that release", first.Format, format)
	}
	for r.ctx.Err() == nil {
		h, err := entries.Next()
		if err != nil {
			return damaged(err)
		}
		if h.Name == lastName {
			return r.finish(entries, unpacked)
		}
		if err := r.entry(h, entries); err != nil {
			return err
		}
	}
	return context.Cause(r.ctx)
}

func decode(from io.Reader, v any) error {
	return json.NewDecoder(io.LimitReader(from, maxJSONBytes)).Decode(v)
}

func (r *reading) finish(entries *tar.Reader, unpacked io.Reader) error {
	var last Summary
	if err := decode(entries, &last); err != nil || last.Files != r.Files || last.Bytes != r.Bytes {
		return damaged(cmp.Or(err, errors.New("it does not hold what it lists")))
	}
	r.Note = last.Note
	if _, err := entries.Next(); !errors.Is(err, io.EOF) {
		return damaged(cmp.Or(err, errors.New("it goes on after its end")))
	}
	// Only the end of the stream proves that nothing was cut off or added.
	if _, err := io.CopyN(io.Discard, unpacked, maxJSONBytes); !errors.Is(err, io.EOF) {
		return damaged(cmp.Or(err, errors.New("it goes on after its end")))
	}
	return nil
}

func (r *reading) entry(h *tar.Header, content io.Reader) error {
	name, inHome := strings.CutPrefix(strings.TrimSuffix(h.Name, "/"), prefix)
	folder, _ := path.Split(name)
	// An entry must be in a folder that the archive is still listing, so it cannot be below a link.
	if !inHome || !filepath.IsLocal(name) || name == "." || path.Clean(name) != name || !strings.HasPrefix(r.within, folder) ||
		h.Typeflag == tar.TypeSymlink && !staysIn(name, h.Linkname) {
		return fmt.Errorf("the archive is refused, as its entry %.200q could lead out of the home; Countersign did not write it", h.Name)
	}
	r.within = folder
	switch h.Typeflag {
	case tar.TypeReg:
		return r.file(name, h, content)
	case tar.TypeDir:
		if r.within = name + "/"; r.root != nil {
			return r.root.Mkdir(name, 0o700)
		}
	case tar.TypeSymlink:
		if r.root != nil {
			return r.root.Symlink(h.Linkname, name)
		}
	default:
		return fmt.Errorf("the archive is refused, as its entry %.200q is no file, folder or symbolic link; Countersign did not write it", h.Name)
	}
	return nil
}

func (r *reading) file(name string, h *tar.Header, content io.Reader) error {
	r.Files++
	if r.root == nil {
		_, err := r.copy(io.Discard, content, h.Size)
		if err != nil && r.ctx.Err() == nil {
			return damaged(err)
		}
		return err
	}
	f, err := r.root.OpenFile(name, os.O_CREATE|os.O_EXCL|os.O_WRONLY, fs.FileMode(h.Mode&0o100|0o600))
	if err != nil {
		return err
	}
	_, err = r.copy(f, content, h.Size)
	// Permissions are restored because undo compares them. The folder keeps the file private.
	if err == nil && strings.Contains(name, "/") {
		err = f.Chmod(fs.FileMode(h.Mode).Perm())
	}
	return errors.Join(err, f.Close(), r.root.Chtimes(name, h.ModTime, h.ModTime))
}
