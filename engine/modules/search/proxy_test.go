package search

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/instance"
	"countersign/engine/internal/netguard/netguardtest"
)

func TestOnlyAPublicProviderIsAskedThroughTheOperatorsProxy(t *testing.T) {
	n := netguardtest.New(t)
	upstream, found := n.Proxy(), answer(200, `{"results":[{"url":"https://a.example"}]}`)
	n.Name("search.test", netguardtest.Public)
	public, private := "search.test"+n.Serve(netguardtest.Public, found), netguardtest.Private+n.Serve(netguardtest.Private, found)
	at := func(host string) Config {
		return configIn(instance.Tables{&Config{Provider: SearXNG, URL: "http://" + host}, &upstream})
	}
	for _, host := range []string{public, private} {
		hits, _, err := at(host).find(t.Context(), "q")
		require.NoError(t, err)
		assert.Len(t, hits, 1)
	}
	assert.Equal(t, []string{public}, n.Tunnels())
	upstream.Password = "wrong"
	_, billed, err := at(public).find(t.Context(), "q")
	assert.ErrorContains(t, err, "proxy.password")
	assert.False(t, billed)
}
