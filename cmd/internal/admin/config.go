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
	"countersign/store"
	"countersign/store/health"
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

// admits reports whether a request's Host header is one of ours. This guards against DNS rebinding,
// which needs a name that someone else controls. Any port is allowed, as a tunnel may use another.
func (c Config) admits(hostHeader string) bool {
	host := (&url.URL{Host: hostHeader}).Hostname()
	if _, err := netip.ParseAddr(host); isLoopback(host) || err == nil && c.AllowRemote {
		return true
	}
	listening, _, _ := net.SplitHostPort(c.Listen) // Check has passed
	public, err := url.Parse(c.URL)
	return host != "" && (strings.EqualFold(host, listening) || err == nil && strings.EqualFold(host, public.Hostname()))
}

// Checks reports whether the page is served. running is the running service's database, or nil if
// no service runs. It opens no socket, as that could take the port from a service that is starting.
func (c Config) Checks(running store.Querier) []health.Result {
	if c.Listen == Off {
		return []health.Result{health.Good("admin", "The admin page and the API are off.")}
	}
	results := []health.Result{c.listenerCheck(running)}
	host, _, _ := net.SplitHostPort(c.Listen) // Check has passed
	if !isLoopback(host) && !strings.HasPrefix(strings.ToLower(c.URL), "https:") {
		results = append(results, health.Warning("admin:remote", "Sessions and tokens can cross the network to "+c.Listen+" unencrypted.",
			"Listen on loopback and use an SSH tunnel, or put a TLS proxy in front and set admin.url to its address."))
	}
	return results
}

func (c Config) listenerCheck(running store.Querier) health.Result {
	if running == nil {
		return health.Good("admin", "The service is set to listen on %s.", c.Listen)
	}
	switch base, problem, err := Listener(running); {
	case err != nil:
		return health.Unreadable("admin", err)
	case problem != "":
		return health.Failure("admin", "The admin page and the API are not served: "+problem+".", "Free the address, or change admin.listen.")
	case base == "":
		return health.Warning("admin", "The service does not listen yet.", "Check again in a moment.")
	default:
		return health.Good("admin", "The page is at %s.", base)
	}
}
