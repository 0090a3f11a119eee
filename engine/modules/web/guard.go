package web

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"countersign/engine/internal/netguard"
	"countersign/engine/tool"
)

var errNotPublic = tool.Boundary("%v", netguard.ErrNotPublic)

// A guard is an agent's allow_hosts.
type guard []string

// lists reports whether the address is allowed. An entry without a port allows any port.
func (g guard) lists(a address) bool { return netguard.Lists(g, a.host, a.port, a.port) }

// admit parses raw. It refuses an address that is known not to be public without a DNS look-up.
func (g guard) admit(raw string) (address, error) {
	a, err := parseAddress(raw)
	if err != nil || g.lists(a) {
		return a, err
	}
	if ip, err := netip.ParseAddr(a.url.Hostname()); err == nil && !netguard.IsPublic(ip) {
		return address{}, errNotPublic
	}
	if strings.HasSuffix("."+strings.TrimSuffix(a.host, "."), ".localhost") {
		return address{}, errNotPublic
	}
	return a, nil
}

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
	case netguard.DefaultPort(u.Scheme) == "":
		return address{}, errors.New("the URL must start with https:// or http://")
	case u.User != nil:
		return address{}, errors.New("the URL must not hold a user name or password; use http_request with an Authorization header")
	}
	host, port, err := netguard.Split(u.Host)
	if err != nil {
		return address{}, err
	}
	u.Host = host
	if port == "" {
		port = netguard.DefaultPort(u.Scheme)
	} else if port != netguard.DefaultPort(u.Scheme) {
		u.Host += ":" + port
	}
	u.RawQuery, u.Fragment, u.RawFragment = escapeQuery(u.RawQuery), "", ""
	return address{url: u, host: host, port: port}, nil
}

func (a address) hostPort() string { return a.host + ":" + a.port }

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

// source returns the address without its query, which often holds a key.
func (a address) source() string { return clip(a.origin()+a.url.EscapedPath(), maxFieldBytes) }

// longestOnFirstLine is in bytes.
const longestOnFirstLine = 120

// onCard returns the address for a card's first line, and the arguments that this shows in full.
func (a address) onCard() (place string, shown []string) {
	if whole := a.url.String(); len(whole) <= longestOnFirstLine {
		return whole, []string{"url"}
	}
	return a.origin() + "/…", nil
}

// String returns the URL, cut to fit a summary.
func (a address) String() string { return clip(a.url.String(), maxFieldBytes) }
