package netguard

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCheck(t *testing.T) {
	for _, entry := range []string{"nas", "NAS.lan:8080", "10.0.0.1", "[::1]", "[::1]:80", "bücher.lan", "r3---a.example"} {
		assert.NoError(t, Check(entry), entry)
	}
	for entry, want := range map[string]string{
		"": "not valid", "http://nas": "scheme", "*.lan": "wildcard", "10.0.0.0/8": "range", "::1": "brackets", "fd00::1": "brackets",
		"nas:": "port", "nas:0": "port", "nas:65536": "port", "a b": "not valid", "u@nas": "not valid", "[nas]": "not valid", ":80": "not valid",
	} {
		assert.ErrorContains(t, Check(entry), want, entry)
	}
}
