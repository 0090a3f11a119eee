package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const passphrase = "correct horse"

func init() { scryptWork = 2 }

func typed(text string) Keys {
	return Keys{Passphrase: func() (string, error) { return text, nil }}
}

// archiveOf writes the archive into the tree itself, and follows only the link "followed".
func archiveOf(t *testing.T, dir string, lock Lock) (data []byte, remarked []string) {
	file := filepath.Join(dir, "archive")
	_, err := Write(t.Context(), file, lock, nil, func(w *Writer) (string, error) {
		return "note", w.AddTree(Tree{
			Dir: dir, Except: []string{filepath.Join(dir, "private")}, Skip: func(name string) bool { return name == "skipped" },
			Follow: func(name string, _ bool) bool { return filepath.Base(name) == "followed" },
			Search: func(string) bool { return true },
			Remark: func(name, _ string) { remarked = append(remarked, name) },
		})
	})
	require.NoError(t, err)
	data, err = os.ReadFile(file)
	require.NoError(t, err)
	return data, remarked
}

func TestOddFilesComeBackOrAreNamed(t *testing.T) {
	dir, outside, to := t.TempDir(), t.TempDir(), t.TempDir()
	odd := []string{"a/new\nline", "a/\xff\xfe", "a/-" + strings.Repeat("é", 120), "a/run", "empty/../top"}
	require.NoError(t, os.Mkdir(dir+"/a", 0o700))
	require.NoError(t, os.Mkdir(dir+"/empty", 0o500))
	for _, name := range append(odd, "private", "skipped", "sparse") {
		require.NoError(t, os.WriteFile(dir+"/"+name, []byte(name), 0o755|os.ModeSetuid))
	}
	require.NoError(t, os.WriteFile(outside+"/far", []byte("far"), 0o600))
	require.NoError(t, os.Truncate(dir+"/sparse", 1<<40))
	require.NoError(t, os.Link(dir+"/private", dir+"/a/alias"))
	require.NoError(t, unix.Mkfifo(dir+"/a/pipe", 0o600))
	require.NoError(t, os.Symlink(outside, outside+"/followed"))
	for name, target := range map[string]string{"followed": outside, "a/near": "../top", "a/dangling": "gone", "a/out": t.TempDir(), "a/up": "../..", "a/sly": "near/../.."} {
		require.NoError(t, os.Symlink(target, dir+"/"+name))
	}

	data, remarked := archiveOf(t, dir, Lock{Passphrase: passphrase})
	assert.ElementsMatch(t, []string{"sparse", "a/pipe", "a/out", "a/up", "a/sly"}, remarked)
	a := Open(bytes.NewReader(data), typed(passphrase))
	summary, err := a.Verify(t.Context(), nil)
	require.NoError(t, err)
	assert.Equal(t, "note", summary.Note)
	assert.Equal(t, len(odd)+1, summary.Files)
	require.NoError(t, a.Extract(t.Context(), to, nil))

	want := map[string]string{"followed/far": "far", "a/near": odd[4]}
	for _, name := range odd {
		want[name] = name
	}
	for name, text := range want {
		got, err := os.ReadFile(to + "/" + name)
		require.NoError(t, err)
		assert.Equal(t, text, string(got))
	}
	before, _ := os.Stat(dir + "/a/run")
	after, _ := os.Stat(to + "/a/run")
	assert.Equal(t, before.Mode().Perm(), after.Mode())
	for _, name := range []string{"a", "top"} {
		info, err := os.Stat(to + "/" + name)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o700), info.Mode().Perm(), name)
	}
	assert.Equal(t, before.ModTime(), after.ModTime())
}

func TestACutOrChangedArchiveIsRefused(t *testing.T) {
	dir, noise := t.TempDir(), make([]byte, 150<<10)
	_, _ = rand.Read(noise)
	require.NoError(t, os.WriteFile(dir+"/noise", noise, 0o600))
	data, _ := archiveOf(t, dir, Lock{Passphrase: passphrase})
	verify := func(data []byte, with string) error {
		_, err := Open(bytes.NewReader(data), typed(with)).Verify(t.Context(), nil)
		return err
	}
	require.NoError(t, verify(data, passphrase))
	assert.ErrorContains(t, verify(data, "wrong"), "passphrase is wrong")
	assert.ErrorContains(t, verify(append(slices.Clone(data), 0), passphrase), "damaged")
	for at := len(data) - 1; at >= 0; at -= 1 + at/8 {
		assert.ErrorContains(t, verify(data[:at], passphrase), "damaged", "cut at %d", at)
		data[at] ^= 1
		assert.Error(t, verify(data, passphrase), "changed at %d", at)
		data[at] ^= 1
	}
}

func TestForgedArchivesAreRefused(t *testing.T) {
	file := func(name string) tar.Header { return tar.Header{Name: name} }
	link := func(name, to string) tar.Header {
		return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: to}
	}
	forge := func(opening string, headers ...tar.Header) *Archive {
		var data bytes.Buffer
		encrypted, err := age.Encrypt(&data, &locker{Lock: Lock{Passphrase: passphrase}})
		require.NoError(t, err)
		packed := gzip.NewWriter(encrypted)
		w := tar.NewWriter(packed)
		require.NoError(t, w.WriteHeader(&tar.Header{Name: firstName, Size: int64(len(opening))}))
		_, _ = io.WriteString(w, opening)
		for _, h := range headers {
			require.NoError(t, w.WriteHeader(&h))
		}
		for _, c := range []io.Closer{w, packed, encrypted} {
			require.NoError(t, c.Close())
		}
		return Open(bytes.NewReader(data.Bytes()), typed(passphrase))
	}
	for _, headers := range [][]tar.Header{
		{file("home/../out")}, {file("home//out")}, {file("out")}, {file("home/a/../../out")}, {link("home/l", "..")}, {link("home/l", t.TempDir())},
		{link("home/l", "."), link("home/m", "l/..")}, {link("home/l", "."), link("home/l/m", "..")}, {link("home/l", "."), file("home/l/x")},
		{{Typeflag: tar.TypeLink, Name: "home/hard", Linkname: "../out"}}, {{Typeflag: tar.TypeFifo, Name: "home/pipe"}},
	} {
		a := forge(`{"format":1}`, headers...)
		_, err := a.Verify(t.Context(), nil)
		assert.ErrorContains(t, err, "is refused", headers)
		assert.ErrorContains(t, a.Extract(t.Context(), t.TempDir(), nil), "is refused", headers)
	}
	for opening, refusal := range map[string]string{`{"format":2}`: "newer release", `{}`: "damaged", `{"format":1}`: "cut short"} {
		_, err := forge(opening).Verify(t.Context(), nil)
		assert.ErrorContains(t, err, refusal)
	}
}

func TestMemoryDoesNotGrowWithAFile(t *testing.T) {
	const size = 32 << 20
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/big", nil, 0o600))
	require.NoError(t, os.Truncate(dir+"/big", size))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	data, _ := archiveOf(t, dir, Lock{Passphrase: passphrase})
	var passed int64
	require.NoError(t, Open(bytes.NewReader(data), typed(passphrase)).Extract(t.Context(), t.TempDir(), func(n int64) { passed = n }))
	runtime.ReadMemStats(&after)
	assert.EqualValues(t, size, passed)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(size/4))
}

func TestAFailedWriteLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	_, err := Write(t.Context(), dir+"/archive", Lock{Passphrase: passphrase}, nil, func(*Writer) (string, error) { return "", Room(dir, 1<<60) })
	assert.ErrorContains(t, err, "too full")
	left, _ := os.ReadDir(dir)
	assert.Empty(t, left)
}
