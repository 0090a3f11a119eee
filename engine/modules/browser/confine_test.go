package browser

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/internal/netguard/netguardtest"
)

// everyWay returns a page that asks the target for something in each way that a page can, below /hit, and then says so.
func everyWay(own *site, target string) string {
	own.script("/worker.js", fmt.Sprintf(`fetch("%[1]s/hit/worker", {method: "POST", mode: "no-cors", credentials: "include"});
		new WebSocket("%[2]s/hit/worker-socket")`, target, "ws"+target[4:]))
	return fmt.Sprintf(`<link rel=stylesheet href="%[1]s/hit/style"><link rel=prefetch href="%[1]s/hit/prefetch"><img src="%[1]s/hit/image">
		<script src="%[1]s/hit/script"></script><iframe src="%[1]s/hit/frame"></iframe><iframe name=sink></iframe><object data="%[1]s/hit/object"></object>
		<form id=form method=post target=sink action="%[1]s/hit/form"><input name=a value=b></form><img src="%[3]s">
		<script>
		for (const method of ["GET", "POST"]) fetch("%[1]s/hit/fetch", {method, mode: "no-cors", credentials: "include"});
		fetch("%[1]s/hit/delete", {method: "DELETE", credentials: "include"});
		navigator.sendBeacon("%[1]s/hit/beacon", "x"); new EventSource("%[1]s/hit/events"); new WebSocket("%[2]s/hit/socket");
		new Worker("/worker.js"); new SharedWorker("/worker.js"); navigator.serviceWorker?.register("/worker.js");
		open("%[1]s/hit/popup"); form.submit();
		</script><p>Tried</p>`, target, "ws"+target[4:], own.redirect("/bounce", target+"/hit/redirect"))
}

var sharedInternet *netguardtest.Internet

// unending is a test whose clean-up never comes.
type unending struct{ testing.TB }

func (unending) Cleanup(func()) {}

// onSharedInternet makes a test parallel, and returns the one Internet that all such tests have. Until a test is parallel, no other runs.
func onSharedInternet(t *testing.T) *netguardtest.Internet {
	if sharedInternet == nil {
		sharedInternet = netguardtest.New(unending{t})
	}
	t.Parallel()
	return sharedInternet
}

// publicSite starts a site that counts as being on the internet. httptest's certificate is for example.com and the names below it.
func publicSite(t *testing.T, n *netguardtest.Internet, name string) *site {
	n.Name(name, netguardtest.Public)
	return serveAt(t, netguardtest.Public, name, strings.HasSuffix(name, "example.com"))
}

func TestAPublicPageReachesNoPrivateHost(t *testing.T) {
	n, w := onSharedInternet(t), newWorld(t)
	listed, unlisted := serveAt(t, netguardtest.Private, "", false), serveAt(t, netguardtest.Private, "inside.test", false)
	n.Name("inside.test", netguardtest.Private)
	w.allow(listed)
	stranger, neighbour := publicSite(t, n, "stranger.test"), publicSite(t, n, "neighbour.test")

	w.open(stranger.page("/", everyWay(stranger, neighbour.URL)))
	w.until("the ways have been shown to work", func() bool {
		for _, way := range strings.Fields("style image script frame form fetch beacon events socket worker worker-socket redirect") {
			if len(neighbour.at("/hit/"+way)) == 0 {
				return false
			}
		}
		return true
	})
	for _, target := range []*site{listed, unlisted} {
		result := w.open(stranger.page("/", everyWay(stranger, target.URL)))
		assert.Contains(t, result, "Tried")
		assert.Contains(t, result, "not public", "the model hears of it")
		assert.Contains(t, w.open(stranger.redirect("/away", target.URL+"/hit")), "not public")
		assert.Contains(t, w.open(stranger.page("/script", `<p>Stays</p><script>onload = () => location = "`+target.URL+`/hit"</script>`)), "Stays")
		assert.Empty(t, target.all())
	}
	assert.Contains(t, w.open(unlisted.URL), "not public")
	assert.Empty(t, unlisted.all())

	own := strings.Replace(everyWay(stranger, "http://localhost:3128"), "Tried", "Tried its own proxy", 1)
	assert.Contains(t, w.open(stranger.page("/", own)), "not public")
}

func TestChromiumCallsNobodyByItself(t *testing.T) {
	n, w := netguardtest.New(t), newWorld(t)
	s := publicSite(t, n, "example.com")
	page := w.open(s.page("/", `<html lang=de><form method=post action=/in><input name=email autocomplete=email value=a@example.com>
		<input type=password name=password value=123456789><input name=card autocomplete=cc-number><button>Anmelden</button></form>`))
	assert.Contains(t, w.approve(w.stage(page, "Anmelden")), "Received")
	w.do("browser_read")
	for _, name := range n.Asked() {
		assert.True(t, strings.HasPrefix(name, "example.com."), name)
	}
}

func TestAStrangersPageCannotUseALogin(t *testing.T) {
	n, w := onSharedInternet(t), newWorld(t)
	bank, stranger := publicSite(t, n, "bank.example.com"), publicSite(t, n, "stranger.example.com")
	w.giveLogin(bank)
	withLogin := func(r request) bool { return r.cookie != "" && strings.HasPrefix(r.path, "/hit") }
	w.open(bank.URL + "/home")
	require.Equal(t, cookieName+"="+cookieValue, bank.at("/home")[0].cookie)

	w.open(stranger.page("/", everyWay(stranger, bank.URL)))
	assert.Contains(t, w.open(stranger.redirect("/away", bank.URL+"/hit/top")), "the login was not used")
	w.open(stranger.page("/post", `<form method=post action="`+bank.URL+`/hit/post"></form><script>document.forms[0].submit()</script>`))
	require.NotEmpty(t, bank.at("/hit/post"))
	assert.Empty(t, bank.got(withLogin))

	// Nor can it have the model open an address there, as a link to any other public site would be.
	w.Chat.SayAs(Bob, DM(Bob), OrderFor("browser_open", "url", stranger.page("/links", `<a href="/next">Next</a>`)))
	stranger.page("/next", `<a href="`+bank.URL+`/hit/link">Bank</a>`)
	page := w.as(Bob, "browser_click", "ref", w.ref(w.next(), "Next"))
	assert.Contains(t, w.as(Bob, "browser_click", "ref", w.ref(page, "Bank")), "Staged as")
	assert.Contains(t, w.card().Text, "with the login that alice made")
	assert.Empty(t, bank.at("/hit/link"))
}

func TestAPageOfTheLoggedInSiteCannotSendByItself(t *testing.T) {
	n, w := onSharedInternet(t), newWorld(t)
	app, other := publicSite(t, n, "example.com"), publicSite(t, n, "cdn.example.com")
	w.giveLogin(app)
	result := w.open(app.page("/", everyWay(app, app.URL)))
	assert.Contains(t, result, "no leave to send")
	assert.Contains(t, result, "browser.read_only")
	assert.NotEmpty(t, app.at("/hit/fetch"), "it may read")
	assert.Empty(t, app.sent())

	// What a user has posted there can name other sites, which must not lead back.
	other.page("/frame", everyWay(other, app.URL))
	other.handle("/hint", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Link", "<"+app.URL+"/back/hint>; rel=preload; as=image")
		w.Header().Set("Set-Cookie", "tossed=1; Domain=example.com; Secure")
	})
	sameHost := serveAt(t, netguardtest.Public, "example.com", true)
	w.open(app.page("/comment", fmt.Sprintf(`<img src=%q><img src=%q><img src=%q><img src=%q><iframe src=%q></iframe>`,
		other.redirect("/image", app.URL+"/back/image"), other.redirect("/odd", `/\`+app.host()+"/back/odd"), other.URL+"/hint", sameHost.URL+"/image", other.URL+"/frame")))
	assert.Contains(t, w.open(app.redirect("/out", other.redirect("/return", app.URL+"/back/top"))), "needs a browser_open of its own")
	assert.Empty(t, app.at("/back"))
	assert.Empty(t, other.at("/frame"))
	assert.Empty(t, other.at("/return"))
	assert.NotContains(t, app.at("/out")[0].cookie, "tossed")
	require.NotEmpty(t, sameHost.all())
	assert.Empty(t, sameHost.all()[0].cookie, "another port is another site")
}

func TestTheOperatorCanDeclareWhatOnlyReads(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	w.configure(func(c *Config) { c.ReadOnly = []string{s.URL + "/api/*/query", "wss://" + s.host() + "/live"} })
	s.handle("/live", func(w http.ResponseWriter, r *http.Request) {
		if conn, err := new(websocket.Upgrader).Upgrade(w, r, nil); err == nil {
			defer conn.Close()
			_ = conn.WriteMessage(websocket.TextMessage, []byte("pushed")) // the page shows whether it came
			_, _, _ = conn.ReadMessage()
		}
	})
	w.open(s.page("/", `<body><script>
		for (const path of ["/api/ds/query", "/api/ds/delete", "/api/..%2Fusers/query", "/api/a/b/query"]) fetch(path, {method: "POST"});
		fetch("/api/ds/query", {method: "DELETE"}); new WebSocket("wss://" + location.host + "/other");
		new WebSocket("wss://" + location.host + "/live").onmessage = event => document.body.append(event.data)</script>`))
	assert.Contains(t, w.do("browser_read"), "pushed")
	assert.ElementsMatch(t, []request{{method: "POST", path: "/api/ds/query"}, {method: "WebSocket", path: "/live"}}, s.sent())
}

func TestOpeningFollowsTheRulesOfWebFetch(t *testing.T) {
	n, w := onSharedInternet(t), newWorld(t)
	public, banned, private := publicSite(t, n, "news.test"), publicSite(t, n, "banned.test"), w.privateSite()
	w.ChangeSettings(func(s *instance.Settings) {
		s.Rules = []approvals.Condition{{Tool: "web_fetch", Host: []string{"banned.test"}, Rule: approvals.Deny}}
	})
	assert.Contains(t, w.open(banned.URL), "denied")
	assert.Contains(t, w.open(public.redirect("/away", banned.URL)), "the policy is stricter")
	assert.Empty(t, banned.all())

	page := w.open(public.page("/", `<a href="/a">A</a>`))
	public.page("/a", `<a href="/b">B</a>`)
	w.do("browser_read")
	page = w.do("browser_click", "ref", w.ref(page, "A"))
	require.Contains(t, page, `link "B"`, "a public page's link is free")

	page = w.open(private.page("/", `<a href="/inner">Inner</a> <a href="`+public.URL+`/leak">Outer</a>`))
	for _, link := range []string{"Inner", "Outer"} {
		w.Chat.PressAs(Alice, w.stage(page, link), "Reject")
		w.next()
		w.until("the card closes", func() bool { return len(w.WithButton(DM(Alice), "Approve")) == 0 })
	}
	assert.Empty(t, public.at("/leak"))
	assert.Empty(t, private.at("/inner"))

	w.ConfigureOps(func(a *agent.Agent) {
		a.Rules = []approvals.Condition{{Tool: "browser_*", Method: []string{"GET"}, Host: []string{private.host()}, ReadOnly: new(true)}}
	})
	private.page("/inner", `<form action=/go><button>Go</button></form>`)
	page = w.do("browser_click", "ref", w.ref(page, "Inner"))
	assert.Contains(t, w.stage(page, "Go").Text, "Click “Go”", "no rule frees a click")
}

func TestTheOperatorsProxyAndCertificatesCount(t *testing.T) {
	n, w := netguardtest.New(t), newWorld(t)
	upstream := n.Proxy()
	w.ChangeSettings(func(s *instance.Settings) { SetTable(s, upstream) })
	s := publicSite(t, n, "example.com")
	assert.Contains(t, w.open(s.page("/", "<p>Through</p>")), "Through")
	assert.NotEmpty(t, n.Tunnels())

	n.Name("forged.test", netguardtest.Public)
	assert.Contains(t, w.open(strings.Replace(s.URL, "example.com", "forged.test", 1)+"/forged"), "certificate")
	assert.Empty(t, s.at("/forged"))
}
