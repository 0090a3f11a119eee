package web

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/instance"
	"countersign/engine/internal/netguard/netguardtest"
	"countersign/engine/internal/weburl"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store/health"
)

func TestTheToolsUseTheOperatorsProxyAndKeepTheGuard(t *testing.T) {
	n := netguardtest.New(t)
	inside := "http://inside.test" + n.Serve(netguardtest.Private, func(http.ResponseWriter, *http.Request) { t.Error("a private host was reached") })
	port := n.Serve(netguardtest.Public, func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Proxy-Authorization"))
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
			return
		}
		content("text/plain", "hello from "+r.Host)(w, r)
	})
	n.Name("site.test", netguardtest.Public)
	n.Name("inside.test", netguardtest.Private)
	site, checked, upstream := "http://site.test"+port, netguardtest.Public+port, n.Proxy()
	tools := Module{}.Toolsets(nil, instance.Tables{&upstream})[0].Tools
	for _, each := range tools {
		result, err := each.Run(t.Context(), call(t, args{"url": site + "/?to=/"}))
		require.NoError(t, err)
		assert.Contains(t, result.Text, "hello from site.test"+port)
		assert.Equal(t, []string{checked, checked}, n.Tunnels())
		_, err = each.Run(t.Context(), call(t, args{"url": inside}))
		assert.True(t, tool.IsBoundary(err), err)
		assert.Empty(t, n.Tunnels())
	}
	_, err := tools[0].Run(t.Context(), call(t, args{"url": site + "/?to=" + inside}))
	assert.ErrorIs(t, err, weburl.ErrNotPublic)

	upstream.Password = "wrong"
	_, err = Module{}.Toolsets(nil, instance.Tables{&upstream})[0].Tools[1].Run(t.Context(), call(t, args{"url": site, "body": "x"}))
	assert.ErrorContains(t, err, "was not sent: the operator's proxy did not accept the credential")
}

func TestDoctorTriesTheOperatorsProxy(t *testing.T) {
	assert.Empty(t, Module{}.Probe(t.Context(), module.Exam{Settings: &instance.Settings{}}))
	upstream := netguardtest.New(t).Proxy()
	exam := module.Exam{Settings: &instance.Settings{Tables: instance.Tables{&upstream}}}
	assert.Equal(t, health.OK, Module{}.Probe(t.Context(), exam)[0].Status)
	upstream.URL = "http://misspelt.test"
	result := Module{}.Probe(t.Context(), exam)[0]
	assert.Equal(t, health.Fail, result.Status)
	assert.Contains(t, result.Remedy, "proxy.url")
}
