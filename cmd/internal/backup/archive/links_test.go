package archive

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLinksLeadToTheSameFilesAfterARestore(t *testing.T) {
	real, outside, to := t.TempDir(), t.TempDir(), t.TempDir()
	dir := filepath.Join(t.TempDir(), "by-a-link")
	require.NoError(t, os.Symlink(real, dir))
	for _, path := range []string{dir + "/in/file", dir + "/skipped/file", outside + "/work/inner/file", outside + "/beside/file"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(path), 0o600))
	}
	// A wanted target of "" means that what the link leads to is stored in its place.
	links := []struct{ name, target, want string }{
		{"relative", "./in/", "./in/"},
		{"absolute", dir + "/in/file", "in/file"},
		{"chain", real + "/absolute", "absolute"},
		{"dangling", real + "/in/gone", "in/gone"},
		{"top", real, "."},
		{"out-and-in", "../" + filepath.Base(real) + "/in", "in"},
		{"a/followed", outside + "/work/inner", "../c/followed/inner"},
		{"b/followed", "../c/followed", "../c/followed"},
		{"c/followed", outside + "/work", ""},
		{"d/followed", outside + "/work", "../c/followed"},
		{"e/followed", dir + "/in", "../in"},
		{"f/followed", "../skipped", ""},
		{"g/followed", outside + "/beside", ""},
		{"c/followed/own", "inner/file", "inner/file"},
		{"c/followed/sideways", "../beside/file", "../../g/followed/file"},
		{"c/followed/back", dir + "/in", "../../in"},
	}
	for _, link := range links {
		require.NoError(t, os.MkdirAll(filepath.Dir(dir+"/"+link.name), 0o700))
		require.NoError(t, os.Symlink(link.target, dir+"/"+link.name))
	}
	// In the archive this would name the home's folder, and not the one that it names on the disk.
	require.NoError(t, os.Symlink("../../in", outside+"/work/elsewhere"))

	data, remarked := archiveOf(t, dir, Lock{Passphrase: passphrase})
	assert.Equal(t, []string{"c/followed/elsewhere"}, remarked)
	require.NoError(t, Open(bytes.NewReader(data), typed(passphrase)).Extract(t.Context(), to, nil))
	for _, link := range links {
		got, _ := os.Readlink(to + "/" + link.name)
		assert.Equal(t, link.want, got, link.name)
		for _, name := range []string{link.name, link.name + "/file", link.name + "/inner/file"} {
			before, _ := os.ReadFile(dir + "/" + name)
			after, _ := os.ReadFile(to + "/" + name)
			assert.Equal(t, string(before), string(after), name)
		}
	}
}
