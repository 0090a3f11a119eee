package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The database knows a migration by its file's name, so a file may move to another folder, but not change.
func TestReleasedMigrationsAreUnchanged(t *testing.T) {
	var present []string
	for _, name := range strings.Fields(output(t, "git", "ls-files", "*/migrations/*.sql")) {
		content, err := os.ReadFile(path.Join(root, name))
		require.NoError(t, err)
		present = append(present, fmt.Sprintf("%x  %s", sha256.Sum256(content), path.Base(name)))
	}
	released, err := os.ReadFile("testdata/released-migrations.txt")
	require.NoError(t, err)
	for line := range strings.Lines(string(released)) {
		assert.Contains(t, present, strings.TrimSpace(line))
	}
}
