package terminal

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestStyleOnlyOnARealTerminal(t *testing.T) {
	pty, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer pty.Close()
	require.NoError(t, unix.IoctlSetWinsize(int(pty.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 60}))
	file, err := os.Create(t.TempDir() + "/output")
	require.NoError(t, err)
	defer file.Close()

	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	assert.Equal(t, layout{colour: true, columns: 60}, newScreen(pty).layout())
	assert.Equal(t, layout{}, newScreen(file).layout())
	t.Setenv("NO_COLOR", "1")
	assert.Equal(t, layout{columns: 60}, newScreen(pty).layout())
}
