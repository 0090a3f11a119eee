package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnotherServerOnLoopbackGetsNothingThatOpensASession(t *testing.T) {
	in := start(t)
	var received output
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(&received, r.Header.Get("Cookie"))
		fmt.Fprintln(w, "another program")
	}))
	defer other.Close()
	b := in.newTab(startChromium(t), other.URL)
	b.signIn()
	for _, path := range []string{"/", "/tasks", "/s/"} {
		b.load(chromedp.Navigate(other.URL + path))
	}
	require.NotEmpty(t, received.String())
	for cookies := range strings.Lines(received.String()) {
		for _, path := range []string{"/", b.root + "/"} {
			assert.Equal(t, 401, in.stranger().get(path, "Cookie", strings.TrimSpace(cookies)).status)
		}
	}

	b.load(chromedp.Navigate(b.origin + "/tasks?status=todo"))
	waitFor(t, "a bookmark to lead into the session", func() bool {
		title, err := chromedp.Run(b.ctx, chromedp.Title())
		return err == nil && strings.HasPrefix(title, "Tasks")
	})
	assert.Equal(t, b.origin+b.root+"/tasks?status=todo", inTab(b, chromedp.Location()))
}

func TestACookieOpensOnlyItsOwnSessionsAddress(t *testing.T) {
	in := start(t)
	alice, bob := in.stranger(), in.visitor("bob")
	cookie, _, _ := strings.Cut(alice.signIn(in.signInPath("alice")).header.Get("Set-Cookie"), ";")
	assert.Equal(t, 200, in.stranger().get(alice.root+"/", "Cookie", cookie).status)
	assert.Equal(t, 401, in.stranger().get("/", "Cookie", cookie).status)
	assert.Equal(t, 401, in.stranger().get(bob.root+"/", "Cookie", cookie).status)
	assert.Equal(t, 401, in.stranger().get(alice.root+"/").status)
}

func TestSessionsEndWhenAnotherProgramHasHeldThePort(t *testing.T) {
	in := start(t)
	alice := in.visitor("alice")
	address := strings.TrimPrefix(alice.base, "http://")
	in.stop()
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	require.NoError(t, err)
	defer taken.Close()
	in.configure(replacing(anyPort, address))
	in.start()
	assert.Contains(t, in.cliError("admin", "url"), "address already in use")

	in.logs("the admin page is up", func() { in.configure() })
	alice.base = in.stranger().base
	assert.Equal(t, 401, alice.get("/").status)
}

func TestASecretThatIsAWordOfTheMarkupIsMaskedOnlyInValues(t *testing.T) {
	in := start(t)
	in.cli("pause")
	ci, alice := in.program("ci"), in.visitor("alice")
	ci.api(201, "POST", "/asks", `{"text": "Change the password?"}`)
	ci.api(201, "POST", "/tasks", `{"text": "reset the password"}`)
	in.setSecret("first", "made-up-4f9c2b7e")
	in.settle() // the pages show how far each card's delivery has come
	tags, token := regexp.MustCompile(`<[^>]*>`), regexp.MustCompile(`name="token" value="\w+"`)
	markupOf := func(path string) []string {
		return tags.FindAllString(token.ReplaceAllString(alice.get(path).body, ""), -1)
	}
	before := map[string][]string{}
	for _, path := range []string{"/", "/proposals/p1", "/tasks", "/tasks/t1", "/agents", "/agents/ops", "/agents/ops/memory", "/history", "/jobs/t1"} {
		before[path] = markupOf(path)
	}
	metrics := ci.get("/metrics").body
	for i, word := range strings.Fields("password button hidden action proposals pending memory status result summary countersign") {
		alice.submit("/secrets", fmt.Sprintf("action=set&name=s%d&value=%s", i, word))
	}

	assert.Equal(t, 13, strings.Count(alice.get("/system/secrets").body, `<input type="password"`))
	for path, markup := range before {
		assert.Equal(t, markup, markupOf(path), path)
		assert.NotContains(t, alice.get(path).body, "password", path)
	}
	assert.Contains(t, alice.get("/tasks").body, "reset the [secret]")

	task := ci.api(200, "GET", "/tasks/t1", "")
	assert.Equal(t, []any{"todo", "", "reset the [secret]"}, []any{task["status"], task["result"], task["title"]})
	ask := ci.api(200, "GET", "/asks/p1", "")
	assert.Equal(t, "pending", ask["state"])
	assert.Contains(t, ask, "summary")
	names := regexp.MustCompile(`(?m) [\d.e+-]+$`)
	assert.Equal(t, names.ReplaceAllString(metrics, ""), names.ReplaceAllString(ci.get("/metrics").body, ""))
	assert.Contains(t, in.cli("task", "show", "t1", "--json"), `"status": "todo"`)
}

func TestASecretLeavesTheNamesOfChecksAndStoredSettingsAlone(t *testing.T) {
	in := newInstance(t)
	in.setSecret("first", "database")
	in.setSecret("second", "Agents")
	in.start()
	assert.Contains(t, in.doctor(), "database:integrity ok")
	in.writeFile("countersign.toml", "no settings")
	assert.Contains(t, in.cli("agent", "list"), "ops")
}

func TestTheHistoryShowsNoPartOfAValueThatLaterBecameASecret(t *testing.T) {
	const value = "zq7-made-up-4f9c2b7e1d8a-7d31c0a9"
	in := start(t)
	in.scriptTurns(turn{text: strings.Repeat("word ", 36) + value})
	in.waitForTask(strings.TrimSpace(in.cli("task", "add", "ops", "look")), "done")
	alice := in.visitor("alice")
	require.Contains(t, alice.get("/history").body, "zq7-made-up", "the list cuts the result within the value")
	alice.submit("/secrets", "action=set&name=deploy&value="+value)
	for _, path := range []string{"/history", "/jobs/t1"} {
		assert.Contains(t, alice.get(path).body, "word [secret]", path)
		assert.NotContains(t, alice.get(path).body, "zq7", path)
	}
}
