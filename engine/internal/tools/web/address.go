package web

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

var (
	// Real hosts have underscores and double hyphens, which the standard profile refuses.
	punycode = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	hostName = regexp.MustCompile(`^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*\.?$`)
	// Some resolvers take 127.1 or 0x7f000001 for an address, which a person would not recognise.
	endsInNumber = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)\.?$`)

	errHost = errors.New("the host is not valid; use a name such as example.com, an IPv4 address in four decimal parts, or an IPv6 address in brackets")
	errPort = errors.New("the port must be a number from 1 to 65535")
)

// An address is an HTTP URL in the one ASCII form that is shown, checked and sent.
type address struct {
	url  *url.URL
	host string // IPv6 in brackets
	port string // never empty
}

// parseAddress does not quote raw in its errors, since a server may have chosen it.
func parseAddress(raw string) (address, error) {
	if len(raw) > maxURLBytes {
		return address{}, fmt.Errorf("the URL is longer than %d bytes; use a shorter one", maxURLBytes)
	}
	u, err := url.Parse(strings.TrimSpace(raw))
	switch {
	case err != nil:
		return address{}, errors.New("the URL is not valid; write it like https://example.com/path, with special characters percent-encoded")
	case defaultPorts[u.Scheme] == "":
		return address{}, errors.New("the URL must start with https:// or http://")
	case u.User != nil:
		return address{}, errors.New("the URL must not hold a user name or password; use http_request with an Authorization header")
	}
	host, port, err := parseHostPort(u.Host)
	if err != nil {
		return address{}, err
	}
	u.Host = host
	if port == "" {
		port = defaultPorts[u.Scheme]
	} else if port != defaultPorts[u.Scheme] {
		u.Host += ":" + port
	}
	u.RawQuery, u.Fragment, u.RawFragment = escapeQuery(u.RawQuery), "", ""
	return address{url: u, host: host, port: port}, nil
}

func (a address) hostPort() string { return a.host + ":" + a.port }

// parseHostPort returns the canonical parts of "host" or "host:port".
func parseHostPort(s string) (host, port string, err error) {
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
	if err != nil || len(host) > 254 || !hostName.MatchString(host) {
		return "", errHost
	}
	if _, err := netip.ParseAddr(host); err != nil && endsInNumber.MatchString(host) {
		return "", errHost
	}
	return host, nil
}

// escapeQuery encodes what package url would send raw: spaces and all that is not ASCII.
func escapeQuery(query string) string {
	var escaped strings.Builder
	for _, b := range []byte(query) {
		if b <= ' ' || b > '~' {
			fmt.Fprintf(&escaped, "%%%02X", b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return escaped.String()
}

// origin is the scheme, the host and any port but the default.
func (a address) origin() string { return a.url.Scheme + "://" + a.url.Host }

// source leaves out the query, which often holds a key.
func (a address) source() string { return clip(a.origin()+a.url.EscapedPath(), maxFieldBytes) }

// String returns the URL, cut to fit a summary.
func (a address) String() string { return clip(a.url.String(), maxFieldBytes) }
