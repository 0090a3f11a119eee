// Package netguard reads and compares the hosts that URLs, allow_hosts and the bindings of
// secrets name. It compares names, never what they resolve to. Otherwise any stranger's
// name could be pointed at a listed address.
package netguard

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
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

// DefaultPort returns that of http or https, and "" for any other scheme.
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
		return err == nil && strings.TrimSuffix(h, ".") == strings.TrimSuffix(host, ".") && cmp.Or(p, implied) == port
	})
}

// Split returns the canonical parts of "host" or "host:port".
func Split(s string) (host, port string, err error) {
	if i := strings.LastIndexByte(s, ':'); i > strings.LastIndexByte(s, ']') {
		s, port = s[:i], s[i+1:]
		if host, err = parseHost(s); err != nil {
			return "", "", err
		}
		n, err := strconv.ParseUint(port, 10, 16)
		if err != nil || n == 0 {
			return "", "", errPort
		}
		return host, strconv.FormatUint(n, 10), nil
	}
	host, err = parseHost(s)
	return host, "", err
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
