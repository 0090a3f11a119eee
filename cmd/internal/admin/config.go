// Package admin is the local admin page, and the listener that it shares with the API,
// /healthz and /metrics.
//
// Its pages are rendered on the server and load nothing from outside. Every change goes
// through engine/control, as those from chat and the CLI do. No page is served
// without a session, even on loopback.
package admin

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"

	"countersign/channel"
)

// Off as the address to listen on means no admin page and no API.
const Off = "off"

// Config is the [admin] table.
type Config struct {
	Listen string `toml:"listen"`
	// AllowRemote must be set for an address other than loopback.
	AllowRemote bool `toml:"allow_remote"`
	// URL is the address under which browsers reach the page, if that is not Listen.
	URL string `toml:"url"`
}

// DefaultConfig returns the defaults. The environment can give another address, as a first
// run starts before there is a file in which to say so.
func DefaultConfig() Config {
	return Config{Listen: cmp.Or(os.Getenv("COUNTERSIGN_ADMIN_LISTEN"), "127.0.0.1:8737")}
}

// Check refuses impossible and unsafe values with a [*channel.SettingError].
func (c Config) Check() error {
	refuse := func(key, reason string) error { return &channel.SettingError{Key: key, Reason: reason} }
	if c.Listen == Off {
		return nil
	}
	host, port, err := net.SplitHostPort(c.Listen)
	if _, notNumber := strconv.ParseUint(port, 10, 16); err != nil || notNumber != nil {
		return refuse("listen", `must be an address and port such as "127.0.0.1:8737", or "off"`)
	}
	if !isLoopback(host) && !c.AllowRemote {
		return refuse("listen", "is not a loopback address, and the page speaks plain HTTP; use an SSH tunnel, or set allow_remote = true behind a TLS proxy")
	}
	u, err := url.Parse(c.URL)
	if c.URL != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil ||
		strings.Contains(c.URL, "#") || strings.Trim(u.RequestURI(), "/") != "") {
		return refuse("url", `must be an address without a path, such as "https://countersign.example.com"`)
	}
	return nil
}

// BaseURL returns the address for links, given the one that is listened on.
func (c Config) BaseURL(listening string) string {
	host, port, _ := net.SplitHostPort(listening) // it has been checked
	if ip, err := netip.ParseAddr(host); host == "" || err == nil && ip.IsUnspecified() {
		host = "127.0.0.1"
	}
	return cmp.Or(strings.TrimRight(c.URL, "/"), "http://"+net.JoinHostPort(host, port))
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// admits guards against DNS rebinding, which needs a name that someone else controls.
// The port is free, as a tunnel may use another.
func (c Config) admits(hostHeader string) bool {
	host := (&url.URL{Host: hostHeader}).Hostname()
	if _, err := netip.ParseAddr(host); isLoopback(host) || err == nil && c.AllowRemote {
		return true
	}
	listening, _, _ := net.SplitHostPort(c.Listen) // Check has passed
	public, err := url.Parse(c.URL)
	return host != "" && (strings.EqualFold(host, listening) || err == nil && strings.EqualFold(host, public.Hostname()))
}
