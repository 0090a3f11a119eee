package proxy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/internal/netguard"
	"countersign/engine/internal/netguard/netguardtest"
)

// A running proxy listens on a Unix socket, which shows that it needs no sandbox.
type running struct {
	*Proxy
	t      *testing.T
	socket string
}

func serve(t *testing.T, p *Proxy, listener net.Listener) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		p.Serve(t.Context(), listener)
	}()
	t.Cleanup(func() { <-done })
}

func start(t *testing.T, policy Policy) running {
	t.Chdir(t.TempDir()) // as a socket's path must be short
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", "proxy")
	require.NoError(t, err)
	r := running{New(policy), t, listener.Addr().String()}
	serve(t, r.Proxy, listener)
	return r
}

func (r running) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", r.socket)
}

// send returns all that comes back for the bytes.
func (r running) send(raw string) string {
	conn, err := r.dial(r.t.Context(), "", "")
	require.NoError(r.t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, raw)
	require.NoError(r.t, err)
	answer, _ := io.ReadAll(conn) // a refusal inside a tunnel may be a reset
	return string(answer)
}

// get follows redirects as a client does, and returns the last status and body.
func (r running) get(transport *http.Transport, address string) string {
	transport.Proxy, transport.DialContext, transport.DisableKeepAlives = http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy"}), r.dial, true
	req, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, address, nil)
	require.NoError(r.t, err)
	resp, err := (&http.Client{Transport: transport}).Do(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(r.t, err)
	return fmt.Sprint(resp.StatusCode, " ", string(body))
}

func hello(w http.ResponseWriter, r *http.Request) {
	if to := r.URL.Query().Get("to"); to != "" {
		http.Redirect(w, r, to, http.StatusFound)
		return
	}
	fmt.Fprint(w, "hello from ", r.Host)
}

func TestOnlyListedPublicHostsAreReached(t *testing.T) {
	n := netguardtest.New(t)
	var strays atomic.Int32
	stray := func(http.ResponseWriter, *http.Request) { strays.Add(1) }
	site, other, inside := n.Serve(netguardtest.Public, hello), n.Serve(netguardtest.Public, stray), n.Serve(netguardtest.Private, stray)
	for _, name := range []string{"site.test", "sub.site.test", "unlisted.test"} {
		n.Name(name, netguardtest.Public)
	}
	n.Name("inside.test", netguardtest.Private)
	const unlisted, private = "not among the hosts", "the address is private"

	for _, via := range []netguard.Upstream{{}, n.Proxy()} {
		p := start(t, Policy{Hosts: []string{"site.test", "site.test" + site, "inside.test" + inside}, Dialer: netguard.Dialer{Upstream: via}})
		assert.Equal(t, "200 hello from site.test"+site, p.get(new(http.Transport), "http://SITE.test"+site))
		assert.Equal(t, via.URL != "", n.Tunnels() != nil)
		for host, why := range map[string]string{
			"unlisted.test" + site: unlisted, "sub.site.test" + site: unlisted, "site.test." + site: unlisted, "site.test" + other: unlisted,
			netguardtest.Public + site: unlisted, netguardtest.Private + inside: unlisted, "inside.test" + inside: private,
		} {
			refused := `(?s)^(HTTP/1.1 )?403 .*` + host + ` was not reached: .*` + why
			assert.Regexp(t, refused, p.get(new(http.Transport), "http://"+host))
			assert.Regexp(t, refused, p.get(new(http.Transport), "http://site.test"+site+"/?to=http://"+host))
			assert.Regexp(t, refused, p.send("CONNECT "+host+" HTTP/1.1\r\nHost: site.test"+site+"\r\n\r\n"))
		}
		assert.Len(t, p.Report().Refused, 7)
		assert.Equal(t, 21, p.Report().Refusals)
		assert.Equal(t, via.URL != "", len(n.Tunnels()) == 7, "only the redirecting site is asked for")
	}
	assert.Zero(t, strays.Load())
	assert.False(t, n.LookedUp("unlisted.test"), "a look-up would carry the name out")
}

func TestANameIsJudgedAnewForEachConnection(t *testing.T) {
	n := netguardtest.New(t)
	host := "site.test" + n.Serve(netguardtest.Public, hello)
	p := start(t, Policy{Hosts: []string{host}, Dialer: netguard.Dialer{}})
	assert.Contains(t, p.get(new(http.Transport), "http://"+host), "502 Countersign's proxy: "+host+" was not reached: its name could not be looked up")
	n.Name("site.test", netguardtest.Public)
	assert.Contains(t, p.get(new(http.Transport), "http://"+host), "200 hello")
	n.Name("site.test", netguardtest.Private)
	assert.Contains(t, p.get(new(http.Transport), "http://"+host), "the address is private")
	assert.Len(t, p.Report().Failed, 1)
	assert.Equal(t, 1, p.Report().Refusals)
}

func TestATunnelCarriesTLSAndHTTPForItsOwnHostOnly(t *testing.T) {
	netguardtest.New(t).Name("example.com", netguardtest.Private) // the name in the test server's certificate
	secure, plain := httptest.NewTLSServer(http.HandlerFunc(hello)), httptest.NewServer(http.HandlerFunc(hello))
	defer secure.Close()
	defer plain.Close()
	host, plainHost := strings.Replace(secure.Listener.Addr().String(), netguardtest.Private, "example.com", 1), plain.Listener.Addr().String()
	hosts := []string{host, plainHost}
	p := start(t, Policy{Hosts: hosts, Dialer: netguard.Dialer{Allow: hosts}})
	transport := secure.Client().Transport.(*http.Transport).Clone()
	assert.Equal(t, "200 hello from "+host, p.get(transport, "https://"+host))
	connect := "CONNECT " + plainHost + " HTTP/1.1\r\n\r\n"
	assert.Contains(t, p.send(connect+"GET http://other.test/ HTTP/1.1\r\nHost: other.test\r\n\r\n"), "hello from "+plainHost)
	assert.Empty(t, p.Report().Notes())

	transport.TLSClientConfig.ServerName = "other.example.com"
	assert.NotContains(t, p.get(transport, "https://"+host), "hello")
	assert.Equal(t, "HTTP/1.1 200 OK\r\n\r\n", p.send(connect+"SSH-2.0-client\r\n"))
	assert.Equal(t, []Miss{{host, errOtherName.Error()}, {plainHost, errOtherProtocol.Error()}}, p.Report().Refused)
}

func TestAPlainRequestPassesWholeAndAlone(t *testing.T) {
	var requests atomic.Int32
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s %q %q %s", r.Method, r.RequestURI, r.Header.Get("Authorization"), r.Header.Get("Proxy-Authorization"), body)
	}))
	defer site.Close()
	hosts := []string{site.Listener.Addr().String()}
	p := start(t, Policy{Hosts: hosts, Dialer: netguard.Dialer{Allow: hosts}})
	answer := bufio.NewReader(strings.NewReader(p.send("PUT " + site.URL + "/a%2Fb?c=%20 HTTP/1.1\r\nHost: x\r\nAuthorization: kept\r\nProxy-Authorization: dropped\r\n" +
		"Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\nGET / HTTP/1.1\r\nHost: other.test\r\n\r\n")))
	for _, want := range []string{"", `PUT /a%2Fb?c=%20 "kept" "" body`} {
		resp, err := http.ReadResponse(answer, nil)
		require.NoError(t, err)
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, errors.Join(err, resp.Body.Close()))
		assert.Equal(t, want, string(body))
	}
	assert.EqualValues(t, 1, requests.Load())
}

func TestNothingPassesBeforeItIsRecorded(t *testing.T) {
	var requests, records atomic.Int32
	site := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer site.Close()
	hosts := []string{site.Listener.Addr().String()}
	p := start(t, Policy{Hosts: hosts, Dialer: netguard.Dialer{Allow: hosts}, Reached: func(context.Context, string) error {
		if records.Add(1) == 1 {
			return errors.New("the disk is full")
		}
		return nil
	}})
	assert.Contains(t, p.get(new(http.Transport), site.URL), "could not be recorded")
	assert.Zero(t, requests.Load())
	for range 3 {
		assert.Equal(t, "200 ", p.get(new(http.Transport), site.URL))
	}
	assert.EqualValues(t, 2, records.Load())
}

func TestBadRequestsAreAnsweredAndReportsStaySmall(t *testing.T) {
	p := start(t, Policy{})
	for request, want := range map[string]string{
		"GET / HTTP/1.1\r\nHost: site.test": "this is a proxy", "GET https://site.test/ HTTP/1.1": "this is a proxy",
		"GET ftp://site.test/ HTTP/1.1": "this is a proxy", "CONNECT site.test HTTP/1.1": "port is not valid",
		"CONNECT 127.1:80 HTTP/1.1": "port is not valid", "CONNECT site.test:0 HTTP/1.1": "port is not valid", "\x05\x01\x00": "no valid HTTP request",
		"GET http://site.test/ HTTP/1.1\r\nA: " + strings.Repeat("x", maxHeaderBytes): "64 KiB",
	} {
		assert.Regexp(t, `(?s)^HTTP/1.1 400 .*`+want, p.send(request+"\r\n\r\n"))
	}
	for i := range 2 * mostRecorded {
		p.send(fmt.Sprintf("CONNECT h%d.test:443 HTTP/1.1\r\n\r\n", i))
	}
	report := p.Report()
	assert.Len(t, report.Refused, mostRecorded)
	assert.Equal(t, 2*mostRecorded, report.Refusals)
	assert.Contains(t, report.Notes()[mostRecorded], "more hosts")
}
