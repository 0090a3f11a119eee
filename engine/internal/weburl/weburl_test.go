package weburl

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Nothing in this file opens a connection: the checks are called directly.

func TestNonPublicAddressesAreRefused(t *testing.T) {
	for _, host := range []string{
		"127.0.0.1", "0.0.0.0", "10.0.0.1", "172.16.0.1", "192.168.1.1", "169.254.0.7", "100.64.0.1", "224.0.0.1",
		"[::1]", "[::]", "[fe80::1]", "[fd00::1]", "[::ffff:127.0.0.1]", "[64:ff9b::a00:1]", "[2002:a00:1::]",
	} {
		_, err := Guard{}.Admit("http://" + host)
		assert.ErrorIs(t, err, ErrNotPublic, host)
	}
	for _, host := range []string{"93.184.216.34:8443", "[2606:2800:220:1::1]:22"} {
		_, err := Guard{}.Admit("http://" + host)
		assert.NoError(t, err, host)
	}
}

func TestAllowHosts(t *testing.T) {
	g := Guard{"NAS.lan", "10.0.0.1:8080", "[FD00:0::1]:443", "bücher.lan", "db_1"}
	for raw, want := range map[string]bool{
		"http://nas.LAN:9": true, "http://nas.lan.": true, "http://x.nas.lan": false, "http://nas.lan.example.com": false,
		"http://10.0.0.1:8080": true, "http://10.0.0.1": false, "https://[fd00::1]": true, "http://[fd00::1]": false,
		"http://xn--bcher-kva.lan": true, "http://db_1": true,
	} {
		a, err := Parse(raw)
		require.NoError(t, err, raw)
		assert.Equal(t, want, g.Lists(a), raw)
	}
}
