package shell

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"countersign/engine/agent"
	"countersign/engine/internal/netguard"
	"countersign/engine/internal/proxy"
	"countersign/engine/module"
	"countersign/store/health"
)

// lookUpTimeout is for the look-ups of all agents' hosts.
const lookUpTimeout = 8 * time.Second

// Probe implements [module.Prober]. It warns of listed hosts that code could not reach. It looks their
// names up, and connects to none.
func (Module) Probe(ctx context.Context, e module.Exam) []health.Result {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	results := make([][]health.Result, len(e.Settings.Agents))
	var checks sync.WaitGroup
	for i, a := range e.Settings.Agents {
		if slices.Contains(a.Tools, toolsetName) {
			checks.Go(func() { results[i] = checkHosts(ctx, dialerOf(e.Settings, a), a) })
		}
	}
	checks.Wait()
	return slices.Concat(results...)
}

func checkHosts(ctx context.Context, dialer netguard.Dialer, a *agent.Agent) (results []health.Result) {
	hosts := a.Network.Sandbox.Hosts
	faults := make([]error, len(hosts))
	var lookUps sync.WaitGroup
	for i := range hosts {
		lookUps.Go(func() {
			// One of an entry's ports will do, as allow_hosts may rightly name only 443.
			for _, endpoint := range (proxy.Reach{Hosts: hosts[i : i+1]}).Endpoints() {
				if faults[i] = dialer.Check(ctx, endpoint); faults[i] == nil {
					return
				}
			}
		})
	}
	lookUps.Wait()
	var private, unknown []string
	for i, fault := range faults {
		if errors.Is(fault, netguard.ErrNotPublic) {
			private = append(private, hosts[i])
		} else if fault != nil {
			unknown = append(unknown, hosts[i])
		}
	}
	if private != nil {
		results = append(results, health.Warning("sandbox:"+a.ID+":private", "Its code cannot reach these hosts, which are not public: "+strings.Join(private, ", ")+".",
			"List them in allow_hosts too, in its agent.toml."))
	}
	if unknown != nil {
		results = append(results, health.Warning("sandbox:"+a.ID+":names", "Its code cannot reach these hosts, whose names could not be looked up: "+strings.Join(unknown, ", ")+".",
			"Check their spelling in network.sandbox, and this machine's resolver."))
	}
	return results
}
