package sandbox

import (
	"bufio"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func need(t testing.TB) {
	t.Helper()
	if err := Probe(t.Context(), Spec{}); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), err)
		t.Skip(err)
	}
}

func TestAServerAnswersUntilItsInputEnds(t *testing.T) {
	need(t)
	p, err := Start(t.Context(), Spec{Command: []string{"sh", "-c", `while read -r x; do echo "$x $TOKEN"; done`}, Env: map[string]string{"TOKEN": "t0ken"}}, nil)
	require.NoError(t, err)
	defer p.Stdout.Close()
	_, err = io.WriteString(p.Stdin, "hello\n")
	require.NoError(t, err)
	line, _ := bufio.NewReader(p.Stdout).ReadString('\n')
	assert.Equal(t, "hello t0ken\n", line)
	require.NoError(t, p.Stdin.Close())
	assert.NoError(t, p.Wait())
}
