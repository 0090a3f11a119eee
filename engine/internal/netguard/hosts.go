// Package netguard parses and compares the hosts in URLs, allow_hosts, trusted_hosts and the
// bindings of secrets. It compares names and never the addresses that they resolve to, because
// anyone can point a name of their own at a listed address.
package netguard

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"countersign/store/text"

	"golang.org/x/net/idna"
)

var (
	// Real hosts have underscores and double hyphens, which the standard profile refuses.
	punycode = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	hostName = text.Pattern(`^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*\.?$`)
	// Some resolvers take 127.1 or 0x7f000001 for an address, which a person would not recognise.
	endsInNumber = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)\.?$`)

	errHost = errors.New("the host is not valid; use a name such as example.com, an IPv4 address in four decimal parts, or an IPv6 address in brackets")
	errPort = errors.New("the port must be a number from 1 to 65535")
)

// DefaultPort returns the port of http or https, and "" for any other scheme.
func DefaultPort(scheme string) string {
	switch scheme {
	case "http":
		return "80"
	case "https":
		return "443"
	}
	return ""
}

// Check returns an error if entry is not fit for allow_hosts or trusted_hosts: "host" or
// "host:port", with an IPv6 address in brackets.
func Check(entry string) error {
	if strings.ContainsAny(entry, "/*") {
		return fmt.Errorf("%q must be one host or host:port, without a scheme, path, range or wildcard", entry)
	}
	if _, _, err := Split(entry); err != nil {
		return fmt.Errorf("%q: %w", entry, err)
	}
	return nil
}

// Lists reports whether an entry names the host and port, which are as [Split] gives them.
// An entry without a port stands for the implied one.
func Lists(entries []string, host, port, implied string) bool {
	return slices.ContainsFunc(entries, func(entry string) bool {
		h, p, err := Split(entry)
		return err == nil && text.FoldHost(h) == text.FoldHost(host) && cmp.Or(p, implied) == port
	})
}

// ListsHost is [Lists] for "host:port". An entry without a port stands for every port.
func ListsHost(entries []string, hostPort string) bool {
	host, port, err := Split(hostPort)
	return err == nil && Lists(entries, host, port, port)
}

// Trusts is [ListsHost] for trusted_hosts and a URL. It also requires a final dot to match,
// because a search domain can make "nas" and "nas." different hosts.
func Trusts(entries []string, u *url.URL) bool {
	host, port, err := Split(u.Host)
	port = cmp.Or(port, DefaultPort(u.Scheme))
	return err == nil && slices.ContainsFunc(entries, func(entry string) bool {
		h, p, err := Split(entry)
		return err == nil && h == host && cmp.Or(p, port) == port
	})
}

// Split checks "host" or "host:port" and returns its parts in canonical form.
func Split(hostPort string) (host, port string, err error) {
	host, port, hasPort := text.CutPort(hostPort)
	host, err = parseHost(host)
	if err != nil {
		return "", "", err
	}
	if !hasPort {
		return host, "", nil
	}
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil || n == 0 {
		return "", "", errPort
	}
	return host, strconv.FormatUint(n, 10), nil
}

func parseHost(s string) (string, error) {
	if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
		ip, err := netip.ParseAddr(s[1 : len(s)-1])
		switch {
		case err != nil, ip.Is4(), ip.Zone() != "":
			return "", errHost
		case ip.Is4In6():
			return ip.Unmap().String(), nil
		}
		return "[" + ip.String() + "]", nil
	}
	host, err := punycode.ToASCII(s)
	if err != nil || len(host) > 254 || !hostName().MatchString(host) {
		return "", errHost
	}
	if _, err := netip.ParseAddr(host); err != nil && endsInNumber.MatchString(host) {
		return "", errHost
	}
	return host, nil
}
