// Package weburl holds what the tools that fetch share: which addresses they take, and how they word one and a failure to reach it.
package weburl

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"countersign/engine/internal/netguard"
	"countersign/engine/tool"
	"countersign/store/text"
)

const (
	// MaxBytes limits a URL.
	MaxBytes = 8 << 10
	// These limit, in bytes, a URL in a summary and on a card's first line.
	longestShown       = 500
	longestOnFirstLine = 120
)

// ErrNotPublic is [netguard.ErrNotPublic] as a tool returns it.
var ErrNotPublic = tool.Boundary("%v", netguard.ErrNotPublic)

// A Guard is an agent's allow_hosts.
type Guard []string

// Lists reports whether the address is allowed. An entry without a port allows any port.
func (g Guard) Lists(a Address) bool { return netguard.Lists(g, a.host, a.port, a.port) }

// Admit parses raw. It refuses an address that is known not to be public without a DNS look-up.
func (g Guard) Admit(raw string) (Address, error) {
	a, err := Parse(raw)
	if err != nil || g.Lists(a) {
		return a, err
	}
	if ip, err := netip.ParseAddr(a.URL.Hostname()); err == nil && !netguard.IsPublic(ip) {
		return Address{}, ErrNotPublic
	}
	if strings.HasSuffix("."+strings.TrimSuffix(a.host, "."), ".localhost") {
		return Address{}, ErrNotPublic
	}
	return a, nil
}

// An Address is an HTTP URL in the one ASCII form that is shown, checked and sent.
type Address struct {
	URL  *url.URL
	host string // IPv6 in brackets
	port string // never empty
}

// Parse does not quote raw in its errors, since a server may have chosen it.
func Parse(raw string) (Address, error) {
	if len(raw) > MaxBytes {
		return Address{}, fmt.Errorf("the URL is longer than %d bytes; use a shorter one", MaxBytes)
	}
	u, err := url.Parse(strings.TrimSpace(raw))
	switch {
	case err != nil:
		return Address{}, errors.New("the URL is not valid; write it like https://example.com/path, with special characters percent-encoded")
	case netguard.DefaultPort(u.Scheme) == "":
		return Address{}, errors.New("the URL must start with https:// or http://")
	case u.User != nil:
		return Address{}, errors.New("the URL must not hold a user name or password; use http_request with an Authorization header")
	}
	host, port, err := netguard.Split(u.Host)
	if err != nil {
		return Address{}, err
	}
	u.Host = host
	if port == "" {
		port = netguard.DefaultPort(u.Scheme)
	} else if port != netguard.DefaultPort(u.Scheme) {
		u.Host += ":" + port
	}
	u.RawQuery, u.Fragment, u.RawFragment = escapeQuery(u.RawQuery), "", ""
	return Address{URL: u, host: host, port: port}, nil
}

// HostPort returns "host:port", also for the default port.
func (a Address) HostPort() string { return a.host + ":" + a.port }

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

// Origin is the scheme, the host and any port but the default.
func (a Address) Origin() string { return a.URL.Scheme + "://" + a.URL.Host }

// Source returns the address without its query, which often holds a key.
func (a Address) Source() string { return text.Shorten(a.Origin()+a.URL.EscapedPath(), longestShown) }

// OnCard returns the address for a card's first line, and the arguments that this shows in full.
func (a Address) OnCard() (place string, shown []string) {
	if whole := a.URL.String(); len(whole) <= longestOnFirstLine {
		return whole, []string{"url"}
	}
	return a.Origin() + "/…", nil
}

// String returns the URL, cut to fit a summary.
func (a Address) String() string { return text.Shorten(a.URL.String(), longestShown) }

var plainHost = text.Pattern(`^([a-z0-9_.-]+|\[[0-9a-f:.]+\]):[0-9]+$`)

// IsPlainHost reports whether a rule would see no wildcard in "host:port", and TOML nothing to escape.
func IsPlainHost(hostPort string) bool { return plainHost().MatchString(hostPort) }
