package vault

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// maxBound is the most agents, and the most hosts, of one secret.
const maxBound = 100

var (
	validAgent  = text.NewName(`[\pL\pN][\pL\pN_.-]*`, 100)
	hostAndPort = text.Pattern(`^(?:\[([0-9a-f:.]+)\]|(?:[a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z0-9_][a-z0-9_-]{0,62})(?::([1-9][0-9]{0,4}))?$`)
)

// A Binding says who may use a secret without seeing it. With either list empty, no agent may.
type Binding struct {
	// Agents are the agents' ids, without wildcards.
	Agents []string `json:"agents"`
	// Hosts are "host" for the default port, or "host:port". An IPv6 address is in brackets.
	Hosts []string `json:"hosts"`
}

// Check refuses a binding that could never match. It quotes nothing, as a URL may hold a secret.
func (b Binding) Check() error {
	if max(len(b.Agents), len(b.Hosts)) > maxBound {
		return refusal.Errorf("a secret is bound to at most %d agents and %[1]d hosts", maxBound)
	}
	for i, agent := range b.Agents {
		if !validAgent.MatchString(strings.TrimSpace(agent)) {
			return refusal.Errorf("agent %d of the binding is not an agent's id; name each agent by itself, without wildcards", i+1)
		}
	}
	for i, host := range b.Hosts {
		if !validHost(strings.ToLower(strings.TrimSpace(host))) {
			return refusal.Errorf("host %d of the binding is not a host or host:port; write it like api.example.com or [2001:db8::1]:8443, in ASCII, without a scheme, path or wildcard", i+1)
		}
	}
	return nil
}

func validHost(host string) bool {
	parts := hostAndPort().FindStringSubmatch(host)
	if parts == nil {
		return false
	}
	if address, err := netip.ParseAddr(parts[1]); parts[1] != "" && (err != nil || !address.Is6()) {
		return false
	}
	_, err := strconv.ParseUint(parts[2], 10, 16)
	return parts[2] == "" || err == nil
}

// Bind replaces a secret's binding.
func Bind(tx *store.Tx, by audit.Actor, name string, b Binding) error {
	if err := b.Check(); err != nil {
		return err
	}
	s, err := Find(tx, name)
	if err != nil {
		return err
	}
	b = Binding{Agents: normalise(b.Agents), Hosts: normalise(b.Hosts)}
	if err := tx.Exec(`UPDATE secrets SET agents = ?, hosts = ? WHERE name = ?`, store.JSON(b.Agents), store.JSON(b.Hosts), s.Name); err != nil {
		return err
	}
	return recordChange(tx, by, "secret.bound", s.Name, audit.Detail{"agents": b.Agents, "hosts": b.Hosts})
}

func normalise(names []string) []string {
	all := []string{}
	for _, name := range names {
		if name = strings.ToLower(strings.TrimSpace(name)); !slices.Contains(all, name) {
			all = append(all, name)
		}
	}
	return all
}
