package sandbox

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOtherProgramsSettingsUnderUsrAreCovered(t *testing.T) {
	if info, err := os.Lstat("/usr/local/etc"); err != nil || !info.IsDir() {
		t.Skip("this host has no folder /usr/local/etc")
	}
	assert.Equal(t, "tmpfs\n", output(t, shell(t, "ls -A /usr/local/etc; stat -f -c %T /usr/local/etc")))
}
