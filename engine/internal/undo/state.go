package undo

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"syscall"
)

type kind string

const (
	absent  kind = ""
	regular kind = "file"
	folder  kind = "folder"
	symlink kind = "symlink"
)

// A state is what is at a path. Pipes and sockets hold nothing, and count as absent.
type state struct {
	Kind   kind        `json:"kind,omitempty"`
	Mode   fs.FileMode `json:"mode,omitempty"`
	Size   int64       `json:"size,omitempty"`
	Target rawName     `json:"target,omitempty"`
	// Hash is empty for a file that was not read, which only its Stamp identifies.
	Hash  string `json:"sha256,omitempty"`
	Stamp string `json:"stamp,omitempty"`
}

func (s state) same(other state) bool {
	switch {
	case s.Kind != other.Kind:
		return false
	case s.Kind != regular:
		return s.Target == other.Target
	case s.Hash != "" && other.Hash != "":
		return s.Hash == other.Hash && s.Mode == other.Mode
	}
	return s.Stamp == other.Stamp
}

// A rawName survives JSON even if it is not UTF-8, as a file's name need not be.
type rawName string

func (n rawName) MarshalText() ([]byte, error) {
	quoted := strconv.Quote(string(n))
	return []byte(quoted[1 : len(quoted)-1]), nil
}

func (n *rawName) UnmarshalText(text []byte) error {
	name, err := strconv.Unquote(`"` + string(text) + `"`)
	*n = rawName(name)
	return err
}

// stateOf describes an entry without reading a file's content.
func stateOf(root *os.Root, name string, info fs.FileInfo) (state, error) {
	switch {
	case info.IsDir():
		return state{Kind: folder, Mode: info.Mode().Perm()}, nil
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := root.Readlink(name)
		return state{Kind: symlink, Target: rawName(target)}, err
	case !info.Mode().IsRegular():
		return state{}, nil
	}
	// Code can set a file's mtime, but not its ctime.
	stat := info.Sys().(*syscall.Stat_t)
	stamp := fmt.Sprintf("%d %d %d", stat.Ino, stat.Size, stat.Ctim.Nano())
	return state{Kind: regular, Mode: info.Mode().Perm(), Size: info.Size(), Stamp: stamp}, nil
}

// lookAt describes name without reading it. What lies behind a symlink is not at that name.
func lookAt(root *os.Root, name string) (state, error) {
	if parent := path.Dir(name); parent != "." {
		if above, err := lookAt(root, parent); err != nil || above.Kind != folder {
			return state{}, err
		}
	}
	info, err := root.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return state{}, nil
	}
	if err != nil {
		return state{}, err
	}
	return stateOf(root, name, info)
}

// inspect is [lookAt] with the hash of a file that is small enough to be kept.
func inspect(root *os.Root, name string) (state, error) {
	s, err := lookAt(root, name)
	if err != nil || s.Kind != regular || s.Size > limits.file {
		return s, err
	}
	s.Hash, s.Size, err = copyOut(io.Discard, root, name)
	return s, err
}

// copyOut writes a file's content to w, and returns its hash and size.
func copyOut(w io.Writer, root *os.Root, name string) (hash string, size int64, err error) {
	// Running code may have put a pipe there since it was looked at.
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return "", 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", 0, err
	}
	if !info.Mode().IsRegular() || info.Size() > limits.file {
		return "", 0, errors.New("it changed while it was read")
	}
	sum := sha256.New()
	size, err = io.Copy(io.MultiWriter(w, sum), io.LimitReader(file, info.Size()))
	return hex.EncodeToString(sum.Sum(nil)), size, err
}
