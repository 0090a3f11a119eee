package netguard

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"code.dny.dev/ssrf"
)

const (
	// connectTimeout is for a look-up and all attempts to connect.
	connectTimeout = 10 * time.Second
	// mostAttempts is how many of a name's addresses are tried through a proxy.
	mostAttempts = 4
)

// ErrNotPublic is the error for an address that only allow_hosts can open.
var ErrNotPublic = errors.New("the address is private or otherwise not public; only the operator can allow it, in the agent's allow_hosts")

var publicOnly = ssrf.New(ssrf.WithAnyPort())

// These are variables so that a test can give the machine a public address, and a name its addresses.
var (
	ownAddresses = net.InterfaceAddrs
	lookUp       = net.DefaultResolver.LookupNetIP
)

// IsPublic reports whether strangers could reach the address too. This machine's own addresses do not
// count, as a connection from here passes by the firewall that keeps strangers from its services.
func IsPublic(ip netip.Addr) bool {
	if ip = ip.Unmap(); ip.Zone() != "" || publicOnly.SafeAddr(ip) != nil {
		return false
	}
	own, _ := ownAddresses() // a service unit may forbid asking, which must not end all fetching
	return !slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, err := netip.ParsePrefix(a.String())
		return err == nil && prefix.Addr().Unmap() == ip
	})
}

// A Dialer connects only to public addresses, and to the hosts that it is told to allow.
type Dialer struct {
	// Allow is an agent's allow_hosts.
	Allow []string
	// Upstream, if set, carries the connections to public addresses.
	Upstream Upstream
}

// DialContext connects to "host:port". It resolves the name once and connects to an address that it
// has checked, so a name cannot change its meaning between the check and the use.
func (d Dialer) DialContext(ctx context.Context, _, hostPort string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	allowed := ListsHost(d.Allow, hostPort)
	if d.Upstream.URL != "" {
		return d.dialUpstream(ctx, hostPort, allowed)
	}
	var direct net.Dialer
	if !allowed {
		direct.Control = refusePrivate
	}
	return direct.DialContext(ctx, "tcp", hostPort)
}

func refusePrivate(_, resolved string, _ syscall.RawConn) error {
	if to, err := netip.ParseAddrPort(resolved); err != nil || !IsPublic(to.Addr()) {
		return ErrNotPublic
	}
	return nil
}

// dialUpstream goes straight to an allowed private address, which would mean another machine to the proxy.
func (d Dialer) dialUpstream(ctx context.Context, hostPort string, allowed bool) (net.Conn, error) {
	addresses, err := resolve(ctx, hostPort)
	if err != nil {
		return nil, err
	}
	if !allowed {
		addresses = slices.DeleteFunc(addresses, func(to netip.AddrPort) bool { return !IsPublic(to.Addr()) })
	}
	var first error
	for _, to := range addresses[:min(len(addresses), mostAttempts)] {
		var conn net.Conn
		if IsPublic(to.Addr()) {
			conn, err = d.Upstream.connect(ctx, to)
		} else {
			conn, err = new(net.Dialer).DialContext(ctx, "tcp", to.String())
		}
		if err == nil {
			return conn, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, cmp.Or(first, ErrNotPublic)
}

// resolve puts IPv4 first, as many proxies have no route for IPv6.
func resolve(ctx context.Context, hostPort string) ([]netip.AddrPort, error) {
	host, port, err := Split(hostPort)
	if err != nil {
		return nil, err
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return nil, errPort
	}
	ips, err := lookUp(ctx, "ip", strings.Trim(host, "[]"))
	if err != nil {
		return nil, &UpstreamError{"this machine could not look up the host's name, and the proxy is given only checked addresses",
			"check the spelling, or give this machine a resolver for public names"}
	}
	var addresses []netip.AddrPort
	for _, ip := range ips {
		addresses = append(addresses, netip.AddrPortFrom(ip.Unmap(), uint16(number)))
	}
	slices.SortStableFunc(addresses, func(a, b netip.AddrPort) int { return a.Addr().BitLen() - b.Addr().BitLen() })
	return addresses, nil
}
