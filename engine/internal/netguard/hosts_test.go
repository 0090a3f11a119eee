package netguard

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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

func TestListsHostAndTrusts(t *testing.T) {
	entries := []string{"NAS", "example.com:443", "[::1]"}
	for address, want := range map[string]struct{ listed, trusted bool }{
		"http://nas:8080": {true, true}, "http://nas.:80": {true, false}, "http://nas.example.com:80": {},
		"https://example.com:443": {true, true}, "https://example.com": {false, true}, "http://example.com": {},
		"http://[::1]:80": {true, true}, "http://[::2]:80": {}, "file:///nas": {},
	} {
		u, err := url.Parse(address)
		require.NoError(t, err)
		assert.Equal(t, want.listed, ListsHost(entries, u.Host), address)
		assert.Equal(t, want.trusted, Trusts(entries, u), address)
	}
}
