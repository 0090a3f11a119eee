package proxy

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"countersign/engine/internal/netguard"
	"countersign/store/text"
)

const mostHosts = 100

// A Reach is how much of the network code gets. The zero value is none.
type Reach struct {
	// All is the host's whole network, with no proxy between.
	All bool
	// Hosts are "host:port", or "host" for the ports 80 and 443.
	Hosts []string
}

// Any reports whether there is a network at all.
func (r Reach) Any() bool { return r.All || len(r.Hosts) > 0 }

// lists reports whether an entry names the host and port, which are as [netguard.Split] gives them.
// A final dot must match, because a search domain can make "nas" and "nas." different hosts.
func (r Reach) lists(host, port string) bool {
	return slices.ContainsFunc(r.Hosts, func(entry string) bool {
		listed, ports := portsOf(entry)
		return listed == host && slices.Contains(ports, port)
	})
}

// portsOf returns an entry's host and the ports that it covers, which are none if it is invalid.
func portsOf(entry string) (host string, ports []string) {
	switch host, port, err := netguard.Split(entry); {
	case err != nil:
		return "", nil
	case port == "":
		return host, []string{"80", "443"}
	default:
		return host, []string{port}
	}
}

// Endpoints returns each listed host with each of its ports, as "host:port".
func (r Reach) Endpoints() (endpoints []string) {
	for _, entry := range r.Hosts {
		host, ports := portsOf(entry)
		for _, port := range ports {
			endpoints = append(endpoints, host+":"+port)
		}
	}
	return endpoints
}

// Covers reports whether r reaches all that other does.
func (r Reach) Covers(other Reach) bool {
	ours := r.Endpoints()
	return r.All || !other.All && !slices.ContainsFunc(other.Endpoints(), func(each string) bool { return !slices.Contains(ours, each) })
}

// Intersect returns what both reach.
func (r Reach) Intersect(other Reach) Reach {
	if r.All && other.All {
		return r
	}
	if r.All {
		r, other = other, r
	}
	var both []string
	for _, entry := range r.Hosts {
		host, ports := portsOf(entry)
		shared := slices.DeleteFunc(slices.Clone(ports), func(port string) bool { return !other.All && !other.lists(host, port) })
		if len(shared) > 1 {
			both = append(both, host)
		} else if len(shared) == 1 {
			both = append(both, host+":"+shared[0])
		}
	}
	slices.Sort(both)
	return Reach{Hosts: slices.Compact(both)}
}

// UnmarshalSetting takes true, false, a host or a list of hosts. It sorts them and puts them in canonical form.
func (r *Reach) UnmarshalSetting(value any) error {
	if all, isFlag := value.(bool); isFlag {
		*r = Reach{All: all}
		return nil
	}
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	if len(items) > mostHosts {
		return fmt.Errorf("it lists %d hosts, and the limit is %d", len(items), mostHosts)
	}
	var hosts []string
	for _, item := range items {
		entry, isText := item.(string)
		if !isText || slices.Contains([]string{"true", "false"}, text.FoldHost(entry)) {
			return errors.New(`write a list of hosts such as ["github.com"], or true or false without quotes`)
		}
		if err := netguard.Check(entry); err != nil {
			return err
		}
		hosts = append(hosts, entry)
	}
	*r = Reach{Hosts: hosts}.Intersect(Reach{All: true})
	return nil
}

// MarshalJSON writes it as in agent.toml.
func (r Reach) MarshalJSON() ([]byte, error) {
	if len(r.Hosts) == 0 {
		return json.Marshal(r.All)
	}
	return json.Marshal(r.Hosts)
}

// UnmarshalJSON reads what [Reach.MarshalJSON] writes.
func (r *Reach) UnmarshalJSON(data []byte) error {
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		return err
	}
	return r.UnmarshalSetting(value)
}
