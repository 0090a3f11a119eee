package scrub_test

import (
	"encoding/base64"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store/scrub"
)

func TestNoPartOfASecretShowsWhereverOutputBreaksOff(t *testing.T) {
	const token = "Zq7-vK2mXw9pLr4tNb8cYh3sJd6fGa1eUo5iQx0zWn7kMv2lTy9rBc4hSj8dFg3a"
	const account = "{\n  \"id\": \"tenant-one\",\n  \"key\": \"hunter two\"\n}"
	secrets := scrub.New()
	secrets.Add(token, account)
	encoded := base64.StdEncoding.EncodeToString([]byte(token))
	for printed, parts := range map[string][]string{
		"token=" + token + "\n":                       {token[:3]},
		encoded[:76] + "\n" + encoded[76:] + "\n":     {encoded[:4], encoded[40:44]},
		hex.Dump([]byte(token)):                       {"5a 71", token[:4]},
		"account: " + account + "\n":                  {"tenant", "hunter"},
		"key ghp_" + strings.Repeat("aB3", 12) + "\n": {"aB3"},
	} {
		whole := "step one\n" + printed + "step two\n"
		for end := len("step one\n"); end <= len(whole); end++ {
			shown := secrets.SoFar(whole[:end])
			require.True(t, strings.HasPrefix(shown, "step one\n"), shown)
			for _, part := range parts {
				require.NotContains(t, shown, part, "after %q", whole[:end])
			}
		}
		assert.Contains(t, secrets.SoFar(whole), "step two")
	}
	assert.Equal(t, "10%\r20%\r", secrets.SoFar("10%\r20%\r3"))
}
