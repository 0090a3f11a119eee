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

// Ranges says which ranges of addresses are public. Only package netguardtest replaces it.
var Ranges = ssrf.New(ssrf.WithAnyPort())

// ownAddresses is a variable so that a test can give the machine a public address.
var ownAddresses = net.InterfaceAddrs

// IsPublic reports whether strangers could reach the address too. This machine's own addresses do not
// count, as a connection from here passes by the firewall that keeps strangers from its services.
func IsPublic(ip netip.Addr) bool {
	if ip = ip.Unmap(); ip.Zone() != "" || Ranges.SafeAddr(ip) != nil {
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

// Check returns the error that [Dialer.DialContext] would give before it connects: [ErrNotPublic], or
// that of the look-up.
func (d Dialer) Check(ctx context.Context, hostPort string) error {
	_, err := d.routes(ctx, hostPort, ListsHost(d.Allow, hostPort))
	return err
}

// A route is one way to reach a host.
type route struct {
	// to is "host:port".
	to string
	// private means that no proxy is asked, for which the address would mean another machine.
	private bool
}

// routes gives the operator's proxy checked addresses, as it could resolve a name differently. It
// gets a name only if that is allowed, and may therefore lead anywhere.
func (d Dialer) routes(ctx context.Context, hostPort string, allowed bool) (routes []route, _ error) {
	addresses, err := resolve(ctx, hostPort)
	isPrivate := func(to netip.AddrPort) bool { return !IsPublic(to.Addr()) }
	switch proxied, unknown := d.Upstream.URL != "", errors.As(err, new(*net.DNSError)); {
	case proxied && unknown && !allowed:
		return nil, &UpstreamError{"this machine could not look up the host's name, and the operator's proxy is given only checked addresses",
			"check the spelling, or ask the operator to list the host in allow_hosts"}
	case err != nil && (!proxied || !unknown):
		return nil, err
	case proxied && allowed && !slices.ContainsFunc(addresses, isPrivate):
		return []route{{to: hostPort}}, nil
	}
	for _, to := range addresses {
		if private := isPrivate(to); allowed || !private {
			routes = append(routes, route{to.String(), private})
		}
	}
	if routes == nil {
		return nil, ErrNotPublic
	}
	return routes[:min(len(routes), mostAttempts)], nil
}

func (d Dialer) dialUpstream(ctx context.Context, hostPort string, allowed bool) (net.Conn, error) {
	routes, first := d.routes(ctx, hostPort, allowed)
	for _, r := range routes {
		var conn net.Conn
		var err error
		if r.private {
			conn, err = new(net.Dialer).DialContext(ctx, "tcp", r.to)
		} else {
			conn, err = d.Upstream.connect(ctx, r.to)
		}
		if err == nil {
			return conn, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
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
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", strings.Trim(host, "[]"))
	if err != nil {
		return nil, err
	}
	var addresses []netip.AddrPort
	for _, ip := range ips {
		addresses = append(addresses, netip.AddrPortFrom(ip.Unmap(), uint16(number)))
	}
	slices.SortStableFunc(addresses, func(a, b netip.AddrPort) int { return a.Addr().BitLen() - b.Addr().BitLen() })
	return addresses, nil
}

// TakesPlainSecrets reports whether a secret may go to "host:port" unencrypted: allow lists the host, and all its
// addresses are private. A public host may be listed only so that the operator's proxy is given its name.
func TakesPlainSecrets(ctx context.Context, allow []string, hostPort string) bool {
	if !ListsHost(allow, hostPort) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	addresses, err := resolve(ctx, hostPort)
	return err == nil && !slices.ContainsFunc(addresses, func(to netip.AddrPort) bool { return IsPublic(to.Addr()) })
}
