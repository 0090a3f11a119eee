package shell

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"countersign/approvals/guard"
	"countersign/engine/agent"
	"countersign/engine/instance"
	"countersign/engine/internal/netguard"
	"countersign/engine/internal/proxy"
	"countersign/engine/internal/sandbox"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// hostsInTitle is how many hosts a card's first line names. A longer list gets a line of its own.
const hostsInTitle = 3

func networkPhrase(reach proxy.Reach) string {
	switch {
	case reach.All:
		return "with a network"
	case len(reach.Hosts) > hostsInTitle:
		return fmt.Sprintf("with a network to %d hosts", len(reach.Hosts))
	case reach.Any():
		return "with a network to " + strings.Join(reach.Hosts, ", ")
	}
	return "without a network"
}

// networkNotes names the hosts that [networkPhrase] only counts.
func networkNotes(reach proxy.Reach) []string {
	if len(reach.Hosts) <= hostsInTitle {
		return nil
	}
	return []string{"It can reach " + strings.Join(reach.Hosts, ", ") + "."}
}

// offeredSchema returns a tool's schema as an agent's model sees it: the argument network is there only
// if the agent has one, and says what it reaches.
func offeredSchema(schema json.RawMessage, reach proxy.Reach) json.RawMessage {
	var offered string
	if reach.Any() {
		hosts := "any host"
		if !reach.All {
			hosts = "HTTP and HTTPS to " + text.Line(strings.Join(reach.Hosts, ", "), 1000)
		}
		description, _ := json.Marshal("Set it only if the code needs the network (" + hosts + ").") // a string cannot fail
		offered = `,"network":{"type":"boolean","description":` + string(description) + `}`
	}
	return json.RawMessage(strings.Replace(string(schema), networkProperty, offered, 1))
}

const networkProperty = `,"network":{"type":"boolean"}`

// askForNetwork leaves the job its agent's network only if the call wants one.
func (j *job) askForNetwork(wanted bool) error {
	if wanted && !j.reach.Any() {
		return errors.New("this agent's code has no network; leave the argument out, or ask the operator to list hosts in network.sandbox")
	}
	if !wanted {
		j.reach = proxy.Reach{}
	}
	return nil
}

// dialerOf returns what makes the connections of an agent's code.
func dialerOf(settings *instance.Settings, a *agent.Agent) netguard.Dialer {
	return netguard.Dialer{Allow: a.AllowHosts, Upstream: instance.Table[netguard.Upstream](settings.Tables)}
}

// proxyPolicy returns what a proxy needs to give an agent's code those hosts.
func proxyPolicy(settings *instance.Settings, a *agent.Agent, hosts []string) proxy.Policy {
	return proxy.Policy{Hosts: hosts, Dialer: dialerOf(settings, a)}
}

// withNetwork returns the sandbox with that reach. The policy counts only for a list of hosts.
func withNetwork(spec sandbox.Spec, reach proxy.Reach, policy proxy.Policy) sandbox.Spec {
	if spec.Network = reach.All; len(reach.Hosts) > 0 {
		spec.Proxy = proxy.New(policy)
	}
	return spec
}

// networked returns the job's sandbox with the network that the job is to have.
func (j *job) networked() sandbox.Spec {
	policy := proxyPolicy(j.Settings(), j.agent, j.reach.Hosts)
	policy.Reached = j.noteReached
	if j.isolated() {
		policy.RefusesPlain = func(ctx context.Context, hostPort string) bool {
			return !netguard.TakesPlainSecrets(ctx, j.agent.AllowHosts, hostPort)
		}
	}
	return withNetwork(j.spec, j.reach, policy)
}

// noteReached runs before the code hears from a host, so that a crash loses neither the audit row nor the mark.
func (j *job) noteReached(ctx context.Context, hostPort string) error {
	return j.DB.Write(ctx, func(tx *store.Tx) error {
		j.reachedHost.Store(true)
		if !netguard.Trusts(j.agent.TrustedHosts, &url.URL{Host: hostPort}) {
			if err := j.marks.Expose(tx, networkSource); err != nil {
				return err
			}
		}
		return audit.Append(tx, audit.Agent(j.Agent, "", j.Run), "network.reached", j.Run, audit.Detail{"host": hostPort})
	})
}

// auditRefusals writes one row for all that a call was refused.
func (j *job) auditRefusals(tx *store.Tx) error {
	through, proxied := j.spec.Proxy.(*proxy.Proxy)
	if !proxied {
		return nil
	}
	report := through.Report()
	if report.Refusals == 0 {
		return nil
	}
	var hosts []string
	for _, miss := range report.Refused {
		hosts = append(hosts, tx.Scrub(miss.Host))
	}
	slices.Sort(hosts)
	detail := audit.Detail{"hosts": slices.Compact(hosts), "requests": report.Refusals, "mark": guard.Boundary}
	if err := audit.Append(tx, audit.Agent(j.Agent, "", j.Run), "network.refused", j.Run, detail); err != nil {
		return err
	}
	return j.Workflow.Watch(tx)
}

// mayLackNetwork matches the output of code that has failed for want of a network, which can be none at all.
// Advice after every failed test would lead the model to calls that need a card.
var mayLackNetwork = regexp.MustCompile(`(?i)^$|resol|network|connect|lookup|unreachable|download|fetch|ENOTFOUND|EAI_AGAIN`)

// networkAdvice tells the model what the code's own output may not: most programs hide a proxy's answer.
func (j *job) networkAdvice(failed bool, output string) (notes []string) {
	if through, proxied := j.spec.Proxy.(*proxy.Proxy); proxied {
		report := through.Report()
		for _, note := range report.Notes() {
			notes = append(notes, j.Scrubber.Scrub(note))
		}
		if report.Refusals > 0 && j.script.Name != "" && !j.isolated() && !j.reach.Covers(j.agent.Network.Sandbox) {
			notes = append(notes, "A script keeps the hosts with which it was approved. To give it those that were added since, propose it again.")
		}
	}
	switch {
	case !failed || !j.agent.Network.Sandbox.Any() || !mayLackNetwork.MatchString(output):
	case !j.reach.Any() && j.script.Name != "":
		notes = append(notes, `It ran without a network. If it needs one, propose it again with "network": true.`)
	case !j.reach.Any():
		notes = append(notes, `It ran without a network. If it needs one, call again with "network": true.`)
	case j.spec.Proxy != nil && notes == nil && !j.reachedHost.Load():
		notes = append(notes, "It connected to no host. The only way out is the proxy in $https_proxy, which carries HTTP and HTTPS, and no SSH or DNS.")
	}
	return notes
}
