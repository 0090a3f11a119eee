package admin

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyLoopbackNeedsNoPermission(t *testing.T) {
	for _, listen := range []string{"127.0.0.1:8737", "[::1]:0", "LOCALHOST:1", Off} {
		assert.NoError(t, Config{Listen: listen}.Check(), listen)
	}
	for _, listen := range []string{":8737", "0.0.0.0:8737", "[::]:8737", "192.0.2.1:8737", "localhost.example:8737"} {
		assert.ErrorContains(t, Config{Listen: listen}.Check(), "allow_remote", listen)
		c := Config{Listen: listen, AllowRemote: true}
		assert.NoError(t, c.Check(), listen)
		assert.Len(t, c.Checks(nil), 2, "doctor warns of %s", listen)
		c.URL = "https://countersign.example/"
		assert.NoError(t, c.Check(), listen)
		assert.Len(t, c.Checks(nil), 1, listen)
	}
	for _, listen := range []string{"", "8737", "127.0.0.1", "127.0.0.1:http", "127.0.0.1:65536"} {
		assert.ErrorContains(t, Config{Listen: listen}.Check(), "address and port", listen)
	}
	for _, url := range []string{"a.example", "ftp://a.example", "https://a.example/x", "https://a.example?x", "https://a.example/#x", "https://u@a.example"} {
		assert.ErrorContains(t, Config{Listen: "127.0.0.1:0", URL: url}.Check(), "without a path", url)
	}
}

func TestOnlyOurOwnHostNamesAreAdmitted(t *testing.T) {
	local := Config{Listen: "127.0.0.1:8737"}
	remote := Config{Listen: ":8737", AllowRemote: true, URL: "https://countersign.example"}
	for host, want := range map[string][2]bool{
		"127.0.0.1:8737": {true, true}, "localhost": {true, true}, "[::1]:9000": {true, true},
		"192.0.2.1:8737": {false, true}, "Countersign.example": {false, true},
		"": {}, ":8737": {}, "other.example:8737": {}, "127.0.0.1.example": {}, "localhost.example": {},
	} {
		assert.Equal(t, want, [2]bool{local.admits(host), remote.admits(host)}, host)
	}
}
