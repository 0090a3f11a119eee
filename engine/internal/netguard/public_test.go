package netguard

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Nothing in this file opens a connection: the check is called directly.

func TestOnlyPublicAddressesPass(t *testing.T) {
	for _, host := range []string{
		"127.0.0.1", "127.0.0.2", "0.0.0.0", "10.0.0.1", "172.16.0.1", "192.168.1.1", "169.254.0.7", "100.64.0.1", "224.0.0.1",
		"[::1]", "[::]", "[fe80::1]", "[fd00::1]", "[::ffff:127.0.0.1]", "[64:ff9b::a00:1]", "[2002:a00:1::]", "[2606:2800:220:1::1%lo]",
	} {
		assert.ErrorIs(t, refusePrivate("tcp", host+":443", nil), ErrNotPublic, host)
	}
	for _, to := range []string{"93.184.216.34:8443", "[2606:2800:220:1::1]:22"} {
		assert.NoError(t, refusePrivate("tcp", to, nil), to)
	}
}

func TestTheMachinesOwnPublicAddressIsRefused(t *testing.T) {
	ownAddresses = func() ([]net.Addr, error) {
		return []net.Addr{&net.IPNet{IP: net.ParseIP("93.184.216.34"), Mask: net.CIDRMask(24, 32)}}, nil
	}
	defer func() { ownAddresses = net.InterfaceAddrs }()
	assert.ErrorIs(t, refusePrivate("tcp4", "93.184.216.34:9090", nil), ErrNotPublic)
	assert.NoError(t, refusePrivate("tcp4", "93.184.216.35:9090", nil))
}
