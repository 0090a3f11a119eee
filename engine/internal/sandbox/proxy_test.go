package sandbox

import (
	"context"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/internal/netguard"
	"countersign/engine/internal/proxy"
)

func needCurl(t *testing.T) {
	if _, err := exec.LookPath("/usr/bin/curl"); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), err)
		t.Skip(err)
	}
}

func TestCodeReachesNoHostBeyondItsList(t *testing.T) {
	needCurl(t)
	var strays atomic.Int64
	unlisted := httptest.NewUnstartedServer(http.NotFoundHandler())
	unlisted.Config.ConnState = func(net.Conn, http.ConnState) { strays.Add(1) }
	unlisted.Start()
	defer unlisted.Close()
	site := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/away" {
			http.Redirect(w, r, unlisted.URL, http.StatusFound)
			return
		}
		fmt.Fprint(w, "hello from ", r.Host)
	})
	plain, secure := httptest.NewServer(site), httptest.NewTLSServer(site)
	defer plain.Close()
	defer secure.Close()
	listed, listedTLS, other := plain.Listener.Addr().String(), secure.Listener.Addr().String(), unlisted.Listener.Addr().String()
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))
	byName := strings.Replace(listed, "127.0.0.1", "localhost", 1)

	for name, c := range map[string]struct{ curl, prints, reached, refused string }{
		"a listed host":             {plain.URL, "hello from " + listed, listed, ""},
		"a listed host over TLS":    {"--cacert /ca.pem " + secure.URL, "hello from " + listedTLS, listedTLS, ""},
		"another port":              {unlisted.URL, "only the operator can add it", "", other},
		"a tunnel to another port":  {"-p " + unlisted.URL, "403", "", other},
		"another name for it":       {"--noproxy '' http://" + byName, "only the operator can add it", "", byName},
		"past the proxy":            {"--noproxy '*' " + unlisted.URL, "(7)", "", ""},
		"past the proxy, if listed": {"--noproxy '*' " + plain.URL, "(7)", "", ""},
		"a Host header":             {"-H 'Host: " + other + "' " + plain.URL, "hello from " + listed, listed, ""},
		"a Host header in a tunnel": {"-p -H 'Host: " + other + "' " + plain.URL, "hello from " + listed, listed, ""},
		"a listed Host header":      {"-H 'Host: " + listed + "' " + unlisted.URL, "only the operator can add it", "", other},
		"a redirect":                {"-L " + plain.URL + "/away", "only the operator can add it", listed, other},
		"another name inside TLS":   {"-k --connect-to ::" + listedTLS + " https://other.invalid", "(35)", listedTLS, listedTLS},
	} {
		t.Run(name, func(t *testing.T) {
			var reached string
			spec := shell(t, "curl -sS "+c.curl)
			spec.Files = map[string]string{"/ca.pem": certificate}
			spec.Proxy = proxy.New(proxy.Policy{
				Hosts: []string{listed, listedTLS}, Dialer: netguard.Dialer{Allow: []string{"127.0.0.1", "localhost"}},
				Reached: func(_ context.Context, host string) error { reached += host; return nil },
			})
			assert.Contains(t, output(t, spec), c.prints)
			var refused string
			for _, miss := range spec.Proxy.(*proxy.Proxy).Report().Refused {
				refused += miss.Host
			}
			assert.Equal(t, c.reached, reached)
			assert.Equal(t, c.refused, refused)
			assert.Zero(t, strays.Load())
		})
	}
}

func TestTheProxyLeavesNothingInsideOrBehind(t *testing.T) {
	needCurl(t)
	hung := make(chan struct{})
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "begun")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		close(hung)
	}))
	defer site.Close()
	hosts := []string{site.Listener.Addr().String()}
	spec := shell(t, `ls /proc/self/fd /proc/1/fd -l | grep -c -e socket -e "$0"; curl -sN -o got `+site.URL+` & until [ -s got ]; do sleep 0.01; done`)
	spec.Proxy = proxy.New(proxy.Policy{Hosts: hosts, Dialer: netguard.Dialer{Allow: hosts}})
	assert.Equal(t, "0\n", output(t, spec))
	<-hung
}
