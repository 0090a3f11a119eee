package remote_test

import (
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store/health"
)

func TestAPasswordAnswersOnlyTheFirstPrompt(t *testing.T) {
	var heard sync.Map
	ask := func(prompts ...string) *site {
		return newSFTPWith(t, sftpOptions{prompts: prompts, heard: func(prompt, answer string) { heard.Store(prompt, answer) }}, newKey(t, "ed25519"))
	}
	config := ask("Password: ").config
	assert.Equal(t, health.OK, probe(t, config).Status)
	config.Password = "another"
	assert.Contains(t, probe(t, config).Detail, "did not accept the login")

	for _, second := range []string{"Verification code: ", "New password: "} {
		assert.Contains(t, probe(t, ask("Password: ", second).config).Detail, "asks for more than a password")
		_, answered := heard.Load(second)
		assert.False(t, answered, second)
	}
}

func TestFoldersAreMadeWhereTheyCannotBeRenamed(t *testing.T) {
	inWorld(t, newSFTPWith(t, sftpOptions{objectStore: true}, newKey(t, "ed25519")), func(t *testing.T, w *world) {
		w.upload("2027/Q1/a.txt", "a")
		assert.Contains(t, w.press("Approve"), "Uploaded")
		assert.Equal(t, map[string]string{"2027/Q1/a.txt": "a"}, w.site.files())
		for _, dir := range []string{"", "2027"} {
			entries, err := os.ReadDir(w.site.path(dir))
			require.NoError(t, err)
			assert.Len(t, entries, 1, "no temporary folder is left")
		}
	})
}

func TestAnUploadWorksWhereFTPNeverListsNamesWithADot(t *testing.T) {
	inWorld(t, newFTPS(t, ftpOptions{hidesDots: true}), func(t *testing.T, w *world) {
		w.upload("a.txt", "whole")
		assert.Contains(t, w.press("Approve"), "Uploaded")
		assert.Equal(t, map[string]string{"a.txt": "whole"}, w.site.files())
	})
}
