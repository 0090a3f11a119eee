package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// layout makes a workspace, reached through a symlink, beside a file that it must not reach.
func layout(t *testing.T) (base, dir string, f *Folder) {
	base = t.TempDir()
	dir = filepath.Join(base, "workspace")
	require.NoError(t, os.MkdirAll(base+"/real/a/b", 0o700))
	require.NoError(t, os.WriteFile(base+"/outside", []byte("outside"), 0o600))
	require.NoError(t, os.WriteFile(base+"/real/a/note", []byte("inside"), 0o600))
	for link, target := range map[string]string{
		"workspace": "real", "real/deep": "a/b", "real/alias": "a/note", "real/dangling": "a/new",
		"real/up": "..", "real/absolute": base + "/outside", "real/gone": "../missing", "real/loop": "loop",
	} {
		require.NoError(t, os.Symlink(target, filepath.Join(base, link)))
	}
	require.NoError(t, os.Link(base+"/outside", dir+"/hard"))
	require.NoError(t, syscall.Mkfifo(dir+"/pipe", 0o600))
	f, err := Open(dir)
	require.NoError(t, err)
	t.Cleanup(func() { f.Close() })
	return base, dir, f
}

func names(t *testing.T, dir string) (found []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, e := range entries {
		found = append(found, e.Name())
	}
	return found
}

func TestResolveFollowsLinksInside(t *testing.T) {
	_, _, f := layout(t)
	for path, want := range map[string]string{
		"": ".", "./a//note": "a/note", "alias": "a/note", "deep/../note": "a/note",
		"deep/new/file": "a/b/new/file", "dangling": "a/new", "missing/../alias": "a/note",
	} {
		got, err := f.Resolve(path)
		require.NoError(t, err, path)
		assert.Equal(t, want, got, path)
	}
}

func TestReadRefusals(t *testing.T) {
	base, dir, _ := layout(t)
	for path, want := range map[string]string{
		"../outside": "outside the workspace", base + "/outside": "outside the workspace",
		"up/outside": "outside the workspace", "up/new": "outside the workspace",
		"absolute": "outside the workspace", "gone": "outside the workspace",
		"loop": "symlinks", "hard": "hard link", "pipe": "regular files", "a": "is a folder",
		"a/note/x": "folder is needed", "a\x00": "NUL", "nothing": "no such file",
		strings.Repeat("x", 300): "too long", strings.Repeat("x/", 600): "shorter",
	} {
		_, err := Read(dir, path, 100)
		require.ErrorContains(t, err, want, path)
		assert.NotContains(t, err.Error(), base)
	}
}

func TestReadLimit(t *testing.T) {
	_, dir, _ := layout(t)
	data, err := Read(dir, "alias", 6)
	require.NoError(t, err)
	assert.Equal(t, "inside", string(data))
	_, err = Read(dir, "alias", 5)
	assert.ErrorIs(t, err, ErrTooLarge)
	_, err = Read(dir, "nothing", 5)
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestNoPathLeadsOut(t *testing.T) {
	base, dir, f := layout(t)
	parts := []string{"..", ".", "", "a", "deep", "up", "absolute", "gone", "hard", "outside", "real", "new"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 400 {
		var picked []string
		for range 1 + random.IntN(4) {
			picked = append(picked, parts[random.IntN(len(parts))])
		}
		path := strings.Join(picked, "/")
		data, _ := Read(dir, path, 100)
		require.NotEqual(t, "outside", string(data), path)
		if name, err := f.Resolve(path); err == nil {
			if err := f.Replace(name, strings.NewReader("written"), PrivateMode); err != nil {
				require.NotContains(t, err.Error(), base)
			}
		}
	}
	assert.Equal(t, []string{"outside", "real", "workspace"}, names(t, base))
	data, err := os.ReadFile(base + "/outside")
	require.NoError(t, err)
	assert.Equal(t, "outside", string(data))
}

func TestFailedWriteKeepsTheOldFile(t *testing.T) {
	_, dir, f := layout(t)
	broken := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))
	require.ErrorIs(t, f.Replace("a/note", broken, PrivateMode), io.ErrUnexpectedEOF)
	require.ErrorIs(t, f.Create("a/note", strings.NewReader("new"), PrivateMode), fs.ErrExist)
	data, err := f.ReadFile("a/note", 100)
	require.NoError(t, err)
	assert.Equal(t, "inside", string(data))
	assert.Equal(t, []string{"b", "note"}, names(t, dir+"/a"))
}

func TestOpenNamesABrokenLink(t *testing.T) {
	base, dir, _ := layout(t)
	_, err := Open(dir + "/gone")
	require.ErrorContains(t, err, "symlink to a folder that is missing")
	assert.NotContains(t, err.Error(), base)
}

func TestUploadCreatesPrivateFolders(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "agent", "workspace")
	path, err := SaveUpload(dir, "a.txt", strings.NewReader("12345"), 5)
	require.NoError(t, err)
	for name, want := range map[string]fs.FileMode{".": 0o700, Uploads: 0o700, path: 0o600} {
		info, err := os.Stat(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.Equal(t, want, info.Mode().Perm(), name)
	}
}

func TestUploadNames(t *testing.T) {
	for name, want := range map[string]string{
		"Übersicht 2.pdf": "Übersicht_2.pdf", "../../x.txt": "x.txt", `C:\docs\x.txt`: "x.txt",
		".env": "env", "-rf": "rf", "\u200b.-.hidden": "hidden", "..": "file", "": "file",
		"a\u202egpj.exe": "agpj.exe", "a\n\x00b": "ab", "$(x);`y`": "__x___y_", "a\xff.txt": "a_.txt",
		strings.Repeat("語", 200) + ".txt": strings.Repeat("語", 33) + ".txt",
		"a." + strings.Repeat("x", 300):   "a." + strings.Repeat("x", 98),
	} {
		path, err := SaveUpload(t.TempDir(), name, strings.NewReader("x"), 1)
		require.NoError(t, err, name)
		assert.Equal(t, "uploads/"+want, path)
		assert.True(t, utf8.ValidString(path))
	}
}

func TestUploadsNeverOverwrite(t *testing.T) {
	dir := t.TempDir()
	var wg sync.WaitGroup
	for i := range maxNumbered + 5 {
		wg.Go(func() {
			path, err := SaveUpload(dir, "photo.jpg", strings.NewReader(fmt.Sprint(i)), 10)
			assert.NoError(t, err)
			data, err := Read(dir, path, 10)
			assert.NoError(t, err)
			assert.Equal(t, fmt.Sprint(i), string(data))
		})
	}
	wg.Wait()
	assert.Len(t, names(t, dir+"/uploads"), maxNumbered+5)
	assert.FileExists(t, dir+"/uploads/photo-2.jpg")
}

func TestFailedUploadLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	_, err := SaveUpload(dir, "big", strings.NewReader("123456"), 5)
	require.ErrorIs(t, err, ErrTooLarge)
	cut := errors.New("cut")
	_, err = SaveUpload(dir, "cut", iotest.ErrReader(cut), 5)
	require.ErrorIs(t, err, cut)
	assert.Empty(t, names(t, dir+"/uploads"))
}

func TestUploadsFolderCannotLeadOut(t *testing.T) {
	base, dir, _ := layout(t)
	require.NoError(t, os.Symlink("..", dir+"/uploads"))
	_, err := SaveUpload(dir, "x", strings.NewReader("x"), 1)
	require.ErrorIs(t, err, errOutside)
	assert.NoFileExists(t, base+"/x")
}
