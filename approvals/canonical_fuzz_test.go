package approvals_test

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"countersign/approvals"
)

// A decision covers the canonical form, so that must mean what the model wrote.
func FuzzCanonical(f *testing.F) {
	for _, seed := range []string{``, `{}`, `{"b":1.0, "a":[1e400,"<\u202e>"]}`, `{"a":1,"a":2}`, `{"n":12345678901234567890123}`, `{"a":"\ud800"}`, `{} {}`} {
		f.Add([]byte(seed))
	}
	read := func(t *testing.T, data []byte) (value any) {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		require.NoError(t, decoder.Decode(&value))
		return value
	}
	f.Fuzz(func(t *testing.T, args []byte) {
		canonical, err := approvals.Canonical(args)
		if err != nil {
			return
		}
		require.Equal(t, read(t, args), read(t, canonical))
		again, err := approvals.Canonical(canonical)
		require.NoError(t, err)
		require.Equal(t, string(canonical), string(again))
	})
}
