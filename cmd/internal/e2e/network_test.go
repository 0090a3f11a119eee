package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCodeReachesItsListedHostAndNoOther(t *testing.T) {
	if _, err := exec.LookPath("/usr/bin/curl"); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), err)
		t.Skip(err)
	}
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "walrus") }))
	defer site.Close()
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("an unlisted host was reached") }))
	defer other.Close()
	listed, unlisted := site.Listener.Addr().String(), other.Listener.Addr().String()
	needSandbox(t)
	in := newInstance(t)
	in.writeFile("agents/ops/agent.toml", fmt.Sprintf("tools = ['shell']\nallow_hosts = ['127.0.0.1']\nnetwork.sandbox = [%q]\n", listed))
	in.start()
	alice, carol := in.alice.telegram(), in.carol.telegram()
	assert.Contains(t, in.visitor().get("/agents/ops").body, "<dt>Its code reaches</dt><dd>"+listed)

	in.order("shell", map[string]any{"command": "curl -sS " + site.URL + "; curl -sSp " + other.URL, "network": true})
	card := alice.waitForCard()
	assert.Contains(t, card.Text, "with a network to "+listed)
	alice.press(card, "Approve")
	carol.waitForText(unlisted + " was not reached: it is not among the hosts")
	carol.waitForText("walrus")
	assert.Len(t, in.audited("network.reached"), 1)
	assert.Len(t, in.audited("network.refused"), 1)
}

func TestTheOperatorsProxyIsReadFromTheSettings(t *testing.T) {
	proxy := httptest.NewServer(http.NotFoundHandler())
	defer proxy.Close()
	in := newInstance(t, withConfig("proxy", set("url", proxy.URL), set("user", "bot"), set("password", "file:proxy.password")))
	in.writeFile("proxy.password", "sesame-42")
	assert.Contains(t, in.doctor(), "proxy ok")

	in.configure(withConfig("proxy", set("url", "http://bot:sesame-42@"+proxy.Listener.Addr().String())))
	refusal := in.cliError("run")
	assert.Contains(t, refusal, "proxy.url must have no user or password")
	assert.NotContains(t, refusal, "sesame")
}
