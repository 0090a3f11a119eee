package admin

import (
	"net"
	"strings"

	"countersign/store"
	"countersign/store/health"
)

// Checks tells whether the page is served, going by the running service's database, which
// is nil if none runs. It opens no socket, as that could take the port from a starting service.
func (c Config) Checks(running store.Querier) []health.Result {
	if c.Listen == Off {
		return []health.Result{health.Good("admin", "The admin page and the API are off.")}
	}
	findings := []health.Result{c.listenerCheck(running)}
	host, _, _ := net.SplitHostPort(c.Listen) // Check has passed
	if !isLoopback(host) && !strings.HasPrefix(strings.ToLower(c.URL), "https:") {
		findings = append(findings, health.Warning("admin:remote", "Sessions and tokens can cross the network to "+c.Listen+" unencrypted.",
			"Listen on loopback and use an SSH tunnel, or put a TLS proxy in front and set admin.url to its address."))
	}
	return findings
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
