package web

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"countersign/engine/internal/netguard"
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

// source leaves out the query, which often holds a key.
func (a address) source() string { return clip(a.origin()+a.url.EscapedPath(), maxFieldBytes) }

// String returns the URL, cut to fit a summary.
func (a address) String() string { return clip(a.url.String(), maxFieldBytes) }
