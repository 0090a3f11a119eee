package setup

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyATerminalsLineCanHaveBeenCut(t *testing.T) {
	for _, terminal := range []bool{true, false} {
		in, typing, err := os.Pipe()
		require.NoError(t, err)
		defer in.Close()
		fmt.Fprintln(typing, strings.Repeat("x", 4095))
		require.NoError(t, typing.Close())
		_, err = (&Prompter{in: in, out: io.Discard, terminal: terminal}).read(t.Context(), "API key", false)
		assert.Equal(t, terminal, err != nil, "%v", err)
	}
}
