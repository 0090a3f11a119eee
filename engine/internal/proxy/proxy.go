// Package proxy is the HTTP proxy through which a sandbox reaches the hosts on its list, and no others.
//
// It takes plain HTTP and CONNECT. It resolves only listed names, and applies the address guard to each
// connection. It follows no redirect, so the client's next request is judged like its first. Each call
// has a proxy of its own, which records what was refused.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"countersign/engine/internal/netguard"
)

const (
	// mostConnections are served at once. mostRequests is for the proxy's whole life.
	mostConnections = 256
	mostRequests    = 10_000
	// maxHeaderBytes limits the head of a request or response, and a TLS greeting.
	maxHeaderBytes = 64 << 10
	// headerTimeout is how long a client has to send one of those.
	headerTimeout = 30 * time.Second
	// idleTimeout ends a connection on which nothing passes. Once its client has stopped sending, lingerTimeout does.
	idleTimeout   = 5 * time.Minute
	lingerTimeout = 30 * time.Second
	// mostRecorded is how many refused hosts a report names, and how many failed ones.
	mostRecorded = 20
)

// A Policy says what one call may reach.
type Policy struct {
	// Hosts are as in a [Reach].
	Hosts []string
	// Dialer makes the connections. It is a [netguard.Dialer], which applies the address guard.
	Dialer interface {
		DialContext(ctx context.Context, network, hostPort string) (net.Conn, error)
	}
	// RefusesPlain, if set, reports whether a "host:port" may be reached only over TLS.
	RefusesPlain func(ctx context.Context, hostPort string) bool
	// Reached, if set, is called once for each "host:port", before the first byte passes. After an error none does.
	Reached func(ctx context.Context, hostPort string) error
}

// A Miss is a host that was asked for and not reached.
type Miss struct {
	// Host is "host:port" as the client wrote it, and Why is a phrase of our own.
	Host, Why string
}

// A Report says what a proxy's clients did not get.
type Report struct {
	// Refused were against the policy or past a limit. Failed were allowed, and gave no connection.
	Refused, Failed []Miss
	// Refusals counts every refused request, named or not.
	Refusals int
	// Crowded means that a client was turned away, as too many were connected.
	Crowded bool
}

// Notes says in sentences what the report holds. They quote hosts as the clients wrote them.
func (r Report) Notes() (notes []string) {
	for _, miss := range slices.Concat(r.Refused, r.Failed) {
		notes = append(notes, miss.Host+" was not reached: "+miss.Why+".")
	}
	if len(r.Refused) == mostRecorded || len(r.Failed) == mostRecorded {
		notes = append(notes, "There may be more hosts that were not reached.")
	}
	if r.Crowded {
		notes = append(notes, "The proxy turned a connection away: "+crowded+".")
	}
	return notes
}

var crowded = fmt.Sprintf("%d connections are open, which is the limit; make fewer at once", mostConnections)

// A Proxy serves one call.
type Proxy struct {
	policy Policy

	mu       sync.Mutex
	requests int
	reached  []string
	report   Report
}

// New returns a proxy that holds nothing open until it serves.
func New(policy Policy) *Proxy { return &Proxy{policy: policy} }

// Report returns what has been recorded so far.
func (p *Proxy) Report() Report {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Report{slices.Clone(p.report.Refused), slices.Clone(p.report.Failed), p.report.Refusals, p.report.Crowded}
}

// Environment returns the variables that lead programs to the proxy at "ip:port". They keep their own
// loopback, under each name that is not on the list.
func (p *Proxy) Environment(address string) map[string]string {
	own := slices.DeleteFunc([]string{"localhost", "127.0.0.1", "::1"}, func(name string) bool {
		return slices.ContainsFunc(p.policy.Hosts, func(entry string) bool {
			host, _ := portsOf(entry)
			return strings.Trim(host, "[]") == name
		})
	})
	env := map[string]string{"NODE_USE_ENV_PROXY": "1"}
	for name, value := range map[string]string{"http_proxy": "http://" + address, "https_proxy": "http://" + address, "no_proxy": strings.Join(own, ",")} {
		env[name], env[strings.ToUpper(name)] = value, value
	}
	return env
}

// Serve answers the listener's clients until ctx ends. It returns once the listener and every connection are closed.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener) {
	var clients sync.WaitGroup
	defer clients.Wait()
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	slots := make(chan struct{}, mostConnections)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		select {
		case slots <- struct{}{}:
			clients.Go(func() {
				defer func() { <-slots }()
				p.serveClient(ctx, conn)
			})
		default:
			p.turnAway(conn) // not in a goroutine, of which there would be no limit
		}
	}
}

func (p *Proxy) turnAway(conn net.Conn) {
	defer conn.Close()
	p.mu.Lock()
	p.report.Crowded = true
	p.mu.Unlock()
	newPeer(conn).answer(http.StatusServiceUnavailable, crowded)
}

// A refusal is an error that the policy or a limit has caused.
type refusal string

func (r refusal) Error() string { return string(r) }

const errNotListed = refusal("it is not among the hosts that this call may reach; only the operator can add it, to network.sandbox")

const errUnencrypted = refusal("code that holds a secret may not use plain HTTP, except to a private host in allow_hosts; use https")

// refusesPlain reports whether the policy demands TLS for a host.
func (p *Proxy) refusesPlain(ctx context.Context, to target) bool {
	return p.policy.RefusesPlain != nil && p.policy.RefusesPlain(ctx, to.String())
}

// open connects to a host if the policy allows that.
func (p *Proxy) open(ctx context.Context, to target, plain bool) (net.Conn, error) {
	p.mu.Lock()
	p.requests++
	tooMany := p.requests > mostRequests
	p.mu.Unlock()
	if !(Reach{Hosts: p.policy.Hosts}).lists(to.host, to.port) {
		return nil, errNotListed
	}
	if plain && p.refusesPlain(ctx, to) {
		return nil, errUnencrypted
	}
	if tooMany {
		return nil, refusal(fmt.Sprintf("this call has made %d connections, which is the limit; do the work in smaller calls", mostRequests))
	}
	conn, err := p.policy.Dialer.DialContext(ctx, "tcp", to.String())
	if err != nil {
		return nil, dialError(err)
	}
	if err := p.noteReached(ctx, to.String()); err != nil {
		conn.Close()
		return nil, errors.New("the connection could not be recorded; try later")
	}
	return conn, nil
}

// noteReached holds the lock throughout, so that a second connection to a host waits for the record of the first.
func (p *Proxy) noteReached(ctx context.Context, hostPort string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.policy.Reached == nil || slices.Contains(p.reached, hostPort) {
		return nil
	}
	if err := p.policy.Reached(ctx, hostPort); err != nil {
		return err
	}
	p.reached = append(p.reached, hostPort)
	return nil
}

// dialError describes a failure in our own words, as the original can name local addresses.
func dialError(err error) error {
	if upstream, is := errors.AsType[*netguard.UpstreamError](err); is {
		return upstream
	}
	switch {
	case errors.Is(err, netguard.ErrNotPublic):
		return refusal(netguard.ErrNotPublic.Error())
	case errors.As(err, new(*net.DNSError)):
		return errors.New("its name could not be looked up")
	}
	return errors.New("it did not accept a connection")
}

// record adds a miss to the report.
func (p *Proxy) record(host string, why error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	list := &p.report.Failed
	if errors.As(why, new(refusal)) {
		list = &p.report.Refused
		p.report.Refusals++
	}
	if miss := (Miss{host, why.Error()}); len(*list) < mostRecorded && !slices.Contains(*list, miss) {
		*list = append(*list, miss)
	}
}
