package workspace

import (
	"io/fs"
	"os"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store/text"
)

// caseBlind finds a file by any spelling, as casefolded ext4, exFAT and SMB do. Mounting one takes root.
type caseBlind struct{ files fstest.MapFS }

func (c caseBlind) Open(name string) (fs.File, error) {
	for stored := range c.files {
		if text.Fold(stored) == text.Fold(name) {
			name = stored
		}
	}
	return c.files.Open(name)
}

func TestANameGetsItsStoredSpellingWhereCaseIsIgnored(t *testing.T) {
	in := caseBlind{fstest.MapFS{"docs/Notes.md": {}, "docs/caf\u00e9": {}}}
	for name, want := range map[string]string{
		"docs/notes.MD": "docs/Notes.md", "docs/Notes.md": "docs/Notes.md", "docs/CAFE\u0301": "docs/caf\u00e9", "docs/New.md": "docs/New.md",
	} {
		stored, err := asStored(in, name)
		require.NoError(t, err)
		assert.Equal(t, want, stored)
	}
}

func TestSpellingsStayApartWhereCaseCounts(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/ab", nil, 0o600))
	require.NoError(t, os.WriteFile(dir+"/AB", nil, 0o600))
	f, err := Open(dir)
	require.NoError(t, err)
	defer f.Close()
	for _, name := range []string{"ab", "AB", "Ab"} {
		resolved, err := f.Resolve(name)
		require.NoError(t, err)
		assert.Equal(t, name, resolved)
	}
}
