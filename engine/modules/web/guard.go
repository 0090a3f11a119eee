package web

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"

	"countersign/engine/internal/netguard"
	"countersign/engine/tool"

	"code.dny.dev/ssrf"
)

var (
	publicOnly = ssrf.New(ssrf.WithAnyPort())

	errNotPublic = tool.Boundary("the address is private or otherwise not public; only the operator can allow it, in the agent's allow_hosts")
)

// A guard is an agent's allow_hosts.
type guard []string

// lists takes an entry without a port for any port.
func (g guard) lists(a address) bool { return netguard.Lists(g, a.host, a.port, a.port) }

// admit parses raw, and refuses it if it is plain without a look-up that a dial would be refused.
func (g guard) admit(raw string) (address, error) {
	a, err := parseAddress(raw)
	if err != nil || g.lists(a) {
		return a, err
	}
	if ip, err := netip.ParseAddr(a.url.Hostname()); err == nil && publicOnly.SafeAddr(ip) != nil {
		return address{}, errNotPublic
	}
	if strings.HasSuffix("."+strings.TrimSuffix(a.host, "."), ".localhost") {
		return address{}, errNotPublic
	}
	return a, nil
}

// dialer returns a dialer for a alone. It judges each resolved address just before
// connecting, so a name cannot change its meaning between the check and the use.
func (g guard) dialer(a address) *net.Dialer {
	d := &net.Dialer{Timeout: connectTimeout}
	if !g.lists(a) {
		d.Control = func(network, resolved string, conn syscall.RawConn) error {
			if publicOnly.Safe(network, resolved, conn) != nil || isOurs(resolved) {
				return errNotPublic
			}
			return nil
		}
	}
	return d
}

// ownAddresses is a variable so that a test can give the machine a public address.
var ownAddresses = net.InterfaceAddrs

// isOurs reports whether "ip:port" is on this machine. A connection to its own public address
// passes by the firewall that keeps strangers from the services there.
func isOurs(resolved string) bool {
	to, err := netip.ParseAddrPort(resolved)
	if err != nil {
		return true
	}
	own, _ := ownAddresses() // a service unit may forbid asking, which must not end all fetching
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, err := netip.ParsePrefix(a.String())
		return err == nil && prefix.Addr().Unmap() == to.Addr().Unmap()
	})
}
