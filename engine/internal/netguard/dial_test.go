package netguard_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/engine/internal/netguard"
	. "countersign/engine/internal/netguard/netguardtest"
)

func TestTheGuardHoldsWithAndWithoutTheOperatorsProxy(t *testing.T) {
	n := New(t)
	outside, inside, upstream := n.Serve(Public, http.NotFound), n.Serve(Private, http.NotFound), n.Proxy()
	n.Name("public.test", Public)
	n.Name("private.test", Private)
	n.Name("both.test", Private, Public)
	for name, c := range map[string]struct {
		to, allow string
		// direct is the address that is reached without a proxy, and tunnel what a proxy is asked for.
		direct, tunnel string
	}{
		"a public name":                         {"public.test" + outside, "", Public + outside, Public + outside},
		"a public address":                      {Public + outside, "", Public + outside, Public + outside},
		"a name with both kinds":                {"both.test" + outside, "", Public + outside, Public + outside},
		"an allowed public name":                {"public.test" + outside, "public.test", Public + outside, "public.test" + outside},
		"an allowed private name":               {"private.test" + inside, "private.test", Private + inside, ""},
		"a private name":                        {"private.test" + inside, "", "", ""},
		"a private address":                     {Private + inside, "", "", ""},
		"a name for what is allowed by address": {"private.test" + inside, Private, "", ""},
		"another port than the allowed one":     {"private.test" + inside, "private.test:1", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			for _, via := range []netguard.Upstream{{}, upstream} {
				dialer := netguard.Dialer{Allow: []string{c.allow}, Upstream: via}
				conn, err := dialer.DialContext(t.Context(), "tcp", c.to)
				if c.direct == "" {
					assert.ErrorIs(t, err, netguard.ErrNotPublic)
					assert.ErrorIs(t, dialer.Check(t.Context(), c.to), netguard.ErrNotPublic)
					assert.Empty(t, n.Tunnels())
					continue
				}
				require.NoError(t, err)
				assert.NoError(t, dialer.Check(t.Context(), c.to))
				if via.URL != "" && c.tunnel != "" {
					assert.Equal(t, []string{c.tunnel}, n.Tunnels())
				} else {
					assert.Equal(t, c.direct, conn.RemoteAddr().String())
				}
				conn.Close()
			}
		})
	}
}

func TestTheProxyResolvesOnlyANameThatIsAllowed(t *testing.T) {
	n := New(t)
	to, dialer := "unknown.test"+n.Serve(Public, http.NotFound), netguard.Dialer{Upstream: n.Proxy()}
	_, err := dialer.DialContext(t.Context(), "tcp", to)
	assert.ErrorContains(t, err, "list the host in allow_hosts")
	assert.Empty(t, n.Tunnels())
	dialer.Allow = []string{"unknown.test"}
	conn, err := dialer.DialContext(t.Context(), "tcp", to)
	require.NoError(t, err)
	conn.Close()
	assert.Equal(t, []string{to}, n.Tunnels())
}

func TestAProxyThatFailsIsNotGoneAround(t *testing.T) {
	n := New(t)
	to, good := Public+n.Serve(Public, http.NotFound), n.Proxy()
	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	forbidding := n.Serve(Private, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "words of the proxy", http.StatusForbidden)
	})
	silent := n.Serve(Private, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	for want, via := range map[string]netguard.Upstream{
		"check proxy.user and proxy.password": {URL: good.URL, User: good.User, Password: "wrong"},
		"certificate is not trusted":          {URL: untrusted.URL},
		"did not connect (status 403)":        {URL: "http://" + Private + forbidding},
		"no valid answer":                     {URL: "http://" + Private + silent},
	} {
		_, err := netguard.Dialer{Upstream: via}.DialContext(t.Context(), "tcp", to)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "words")
	}
}

func TestTheProxysSettingsAreChecked(t *testing.T) {
	for _, good := range []netguard.Upstream{{}, {URL: "http://proxy.lan:3128/"}, {URL: "https://[fd00::1]", User: "a", Password: "b"}} {
		assert.NoError(t, good.Check())
	}
	for wrong, key := range map[netguard.Upstream]string{
		{URL: "proxy.lan:3128"}: "url", {URL: "socks5://proxy.lan"}: "url", {URL: "http://a:hunter2@proxy.lan"}: "url",
		{URL: "http://proxy.lan/wpad.dat"}: "url", {User: "a", Password: "hunter2"}: "url", {URL: "http://proxy.lan", User: "a"}: "password",
		{URL: "http://proxy.lan", Password: "hunter2"}: "user", {URL: "http://proxy.lan", User: "a:hunter2", Password: "b"}: "user",
	} {
		var refused *channel.SettingError
		require.ErrorAs(t, wrong.Check(), &refused)
		assert.Equal(t, key, refused.Key)
		assert.NotContains(t, refused.Reason, "hunter2")
	}
}

func TestOnlyAPrivateHostThatIsAllowedTakesPlainSecrets(t *testing.T) {
	n := New(t)
	n.Name("public.test", Public)
	n.Name("private.test", Private)
	n.Name("unlisted.test", Private)
	n.Name("both.test", Private, Public)
	allow := []string{"public.test", "private.test", "both.test", "unknown.test"}
	for host, want := range map[string]bool{"private.test": true, "public.test": false, "both.test": false, "unknown.test": false, "unlisted.test": false} {
		assert.Equal(t, want, netguard.TakesPlainSecrets(t.Context(), allow, host+":80"), host)
	}
}
