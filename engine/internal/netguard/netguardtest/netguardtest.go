// Package netguardtest plays the internet on loopback, so that a test of the address guard stays on
// this machine even if the guard fails.
package netguardtest

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"code.dny.dev/ssrf"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"

	"countersign/engine/internal/netguard"
)

// Public counts as a public address in an [Internet], and Private does not.
const (
	Public  = "127.0.0.2"
	Private = "127.0.0.1"
)

// An Internet answers all of the process's look-ups until its test ends. That test must not be parallel.
type Internet struct {
	t testing.TB

	mu      sync.Mutex
	names   map[string][]string
	asked   []string
	tunnels []string
}

// New returns an Internet without names.
func New(t testing.TB) *Internet {
	n := &Internet{t: t, names: map[string][]string{}}
	ranges, resolver := netguard.Ranges, net.DefaultResolver
	t.Cleanup(func() { netguard.Ranges, net.DefaultResolver = ranges, resolver })
	netguard.Ranges = ssrf.New(ssrf.WithAnyPort(), ssrf.WithAllowedV4Prefixes(netip.MustParsePrefix(Public+"/32")))
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go n.answer(server)
		return client, nil
	}}
	return n
}

// Name gives a name its IPv4 addresses, in place of any earlier ones.
func (n *Internet) Name(name string, addresses ...string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.names[name+"."] = addresses
}

// LookedUp reports whether anyone has asked for the name.
func (n *Internet) LookedUp(name string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Contains(n.asked, name+".")
}

// Asked returns every name that anyone has asked for, with its final dot.
func (n *Internet) Asked() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.asked)
}

// answer serves one query, framed as on TCP.
func (n *Internet) answer(conn net.Conn) {
	defer conn.Close()
	var size uint16
	if binary.Read(conn, binary.BigEndian, &size) != nil {
		return
	}
	var m dnsmessage.Message
	if query, err := io.ReadAll(io.LimitReader(conn, int64(size))); err != nil || m.Unpack(query) != nil {
		return
	}
	q := m.Questions[0]
	n.mu.Lock()
	addresses, known := n.names[q.Name.String()]
	n.asked = append(n.asked, q.Name.String())
	n.mu.Unlock()
	if m.Response, m.Authoritative = true, true; !known {
		m.RCode = dnsmessage.RCodeNameError
	}
	for _, address := range addresses {
		if q.Type == dnsmessage.TypeA {
			m.Answers = append(m.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: netip.MustParseAddr(address).As4()},
			})
		}
	}
	if reply, err := m.Pack(); err == nil {
		_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)) // the resolver may have given up
	}
}

// Serve starts an HTTP server at [Public] or [Private], and returns its port with a colon before it.
func (n *Internet) Serve(address string, handle http.HandlerFunc) (port string) {
	listener, err := new(net.ListenConfig).Listen(n.t.Context(), "tcp", address+":0")
	require.NoError(n.t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handle}}
	server.Start()
	n.t.Cleanup(server.Close)
	return strings.TrimPrefix(listener.Addr().String(), address)
}

// Proxy starts an operator's proxy that wants a password, and leads every tunnel to the port at [Public].
func (n *Internet) Proxy() netguard.Upstream {
	port := n.Serve(Private, func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", r.Header.Get("Proxy-Authorization"))
		if user, password, _ := r.BasicAuth(); r.Method != http.MethodConnect || user != "bot" || password != "sesame-42" {
			http.Error(w, "words of the proxy", http.StatusProxyAuthRequired)
			return
		}
		n.mu.Lock()
		n.tunnels = append(n.tunnels, r.Host)
		n.mu.Unlock()
		server, err := new(net.Dialer).DialContext(r.Context(), "tcp", Public+":"+r.URL.Port())
		if err != nil {
			http.Error(w, "words of the proxy", http.StatusBadGateway)
			return
		}
		defer server.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		go func() {
			defer server.Close()
			_, _ = io.Copy(server, client) // either end sees a failure as an early close
		}()
		_, _ = io.Copy(client, io.MultiReader(strings.NewReader("HTTP/1.1 200 OK\r\n\r\n"), server))
	})
	return netguard.Upstream{URL: "http://" + Private + port, User: "bot", Password: "sesame-42"}
}

// Tunnels returns what the proxy has been asked to connect to since the last call, as "host:port".
func (n *Internet) Tunnels() (targets []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	targets, n.tunnels = n.tunnels, nil
	return targets
}
