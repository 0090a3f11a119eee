package runbook

import (
	"path/filepath"
	"slices"
	"strings"

	"countersign/engine/internal/netguard"
	"countersign/store/health"
)

const strangersURL = "https://stranger.example/a"

var (
	// networkPrograms contact an address that they are given.
	networkPrograms = []string{"curl", "wget", "ping", "dig", "host", "nslookup", "nc", "traceroute", "mtr", "whois"}
	// strangers stand for the addresses that foreign text could name.
	strangers = []string{"stranger.example", strangersURL, "192.0.2.1"}
)

// readOnlyChecks warns of a read-only runbook that takes an address.
func (r Runbook) readOnlyChecks(name string) []health.Result {
	params := slices.DeleteFunc(r.paramNames(), func(param string) bool { return !r.takesAddress(param) })
	if !r.ReadOnly || len(params) == 0 {
		return nil
	}
	return []health.Result{health.Warning("runbook:"+name+":read_only",
		"It is read-only and takes any address as "+strings.Join(params, " and ")+", so foreign text could have it carry data to a stranger.",
		"List the addresses under one_of, narrow the pattern to your own domain, or remove read_only.")}
}

// takesAddress guesses whether a parameter lets the caller choose whom the command contacts.
func (r Runbook) takesAddress(param string) bool {
	if !slices.ContainsFunc(strangers, func(address string) bool { return r.Params[param].problem(address) == "" }) {
		return false
	}
	var networked bool
	for _, arg := range r.Command {
		if networked && arg == "{"+param+"}" || strings.Contains(arg, "://{"+param+"}") {
			return true
		}
		networked = networked || slices.Contains(networkPrograms, filepath.Base(arg))
	}
	return netguard.NamesAddress(param)
}
