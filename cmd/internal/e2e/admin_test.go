package e2e

import (
	"database/sql"
	"fmt"
	"html"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// passTime brings the end of every link and session closer.
func (in *instance) passTime(minutes int) {
	db, err := sql.Open("sqlite", in.path("countersign.db")+"?_pragma=busy_timeout(30000)")
	require.NoError(in.t, err)
	defer db.Close()
	_, err = db.ExecContext(in.t.Context(), `UPDATE admin_passes SET expires_at = expires_at - ?`, minutes*60_000)
	require.NoError(in.t, err)
}

func TestNoPageIsServedWithoutSigningIn(t *testing.T) {
	in := start(t)
	stranger, visitor, program := in.stranger(), in.visitor(), in.program("ci")
	for _, path := range []string{
		"/", "/tasks", "/agents", "/agents/ops", "/agents/ops/memory", "/history", "/history/between-agents", "/history/audit",
		"/system", "/system/guard", "/system/secrets", "/system/doctor",
	} {
		assert.Equal(t, 401, stranger.get(path).status, path)
		assert.Equal(t, 401, program.get(path).status, path)
		page := visitor.get(path)
		assert.Equal(t, 200, page.status, path)
		assert.Regexp(t, `^default-src 'none';.*frame-ancestors 'none'`, page.header.Get("Content-Security-Policy"))
		assert.NotContains(t, page.header.Get("Content-Security-Policy"), "unsafe")
		assert.Equal(t, "no-store nosniff", page.header.Get("Cache-Control")+" "+page.header.Get("X-Content-Type-Options"))
	}
	for _, path := range []string{"/proposals/p1", "/tasks/t1", "/runs/r1", "/jobs/r1", "/agents/nobody", "/agents/ops/nothing", "/system/nothing", "/nowhere"} {
		assert.Equal(t, 401, stranger.get(path).status, path)
		assert.Equal(t, 404, visitor.get(path).status, path)
	}
	for _, path := range []string{"/proposals/p1", "/deliveries/d1", "/tasks", "/tasks/t1", "/agents", "/grants/g1", "/secrets", "/quarantines/ops", "/marks/m1"} {
		assert.Equal(t, 401, stranger.postForm(path, "token="+visitor.formToken()).status, path)
	}
}

func TestLinksAndSessionsEnd(t *testing.T) {
	in := start(t)
	first, link := in.stranger(), in.signInPath()
	assert.Equal(t, 401, first.send(http.MethodHead, link, "").status, "a look at the link does not use it up")
	assert.Regexp(t, "HttpOnly; SameSite=Lax", first.signIn(link).header.Get("Set-Cookie"))
	assert.Equal(t, 401, in.stranger().get(link).status)
	assert.Equal(t, 401, in.stranger().get("/signin").status)

	late := in.signInPath()
	in.passTime(10)
	assert.Equal(t, 401, in.stranger().get(late).status)
	assert.Equal(t, 200, first.get("/").status)
	in.passTime(12 * 60)
	assert.Equal(t, 401, first.get("/").status)

	second := in.visitor()
	address, err := url.Parse(second.base + second.root + "/")
	require.NoError(t, err)
	kept := second.client.Jar.Cookies(address)[0].String()
	second.submit("/signout", "")
	assert.Empty(t, second.client.Jar.Cookies(address))
	assert.Equal(t, 401, second.get("/", "Cookie", kept).status)

	recorded := in.service.stderr.String() + in.service.stdout.String() + in.cli("audit", "export")
	assert.NotContains(t, recorded, "signin?")
	assert.NotContains(t, recorded, strings.TrimPrefix(link, "/signin?code="))
}

func TestAFormerApproverIsSignedOutForGood(t *testing.T) {
	in := start(t)
	assert.Contains(t, in.cliError("admin", "url", "carol"), "it is for approvers")
	bob, unused := in.visitor("bob"), in.signInPath("bob")
	in.reloads(func() {
		in.configure(func(s *setup) {
			s.tables["people.bob"] = strings.Replace(s.tables["people.bob"], "approver", "member", 1)
		})
	})
	assert.Equal(t, 401, bob.get("/").status)
	assert.Equal(t, 401, in.stranger().get(unused).status)
	in.reloads(func() { in.configure() })
	assert.Equal(t, 401, bob.get("/").status)
}

func TestRunPrintsALinkOnATerminal(t *testing.T) {
	in := newInstance(t)
	c := in.onTerminal("run")
	c.expect("/signin?code=")
	c.expect("\n")
	assert.Equal(t, 303, in.stranger().get(regexp.MustCompile(`/signin\?code=\w+`).FindString(c.stdout.String())).status)
}

func TestOnlyThePagesOwnFormsChangeAnything(t *testing.T) {
	in := start(t)
	alice := in.visitor("alice")
	const pause = "action=pause&agent=ops"
	for _, path := range []string{"/", "/healthz", "/metrics", "/signin"} {
		assert.Equal(t, 403, alice.get(path, "Host", "other.example").status, path)
	}
	assert.Equal(t, 200, alice.get("/healthz", "Host", "localhost:9000").status, "through a tunnel")
	assert.Equal(t, 403, alice.submit("/agents", pause, "Sec-Fetch-Site", "cross-site").status)
	assert.Equal(t, 403, alice.submit("/agents", pause, "Sec-Fetch-Site", "same-site").status, "from another port")
	assert.Equal(t, 403, alice.submit("/agents", pause, "Origin", "https://other.example").status)
	assert.Equal(t, 403, alice.postForm("/agents", pause).status)
	assert.Equal(t, 403, alice.postForm("/agents", pause+"&token="+in.visitor("bob").formToken()).status)
	assert.Equal(t, 400, alice.submit("/agents", pause+"&x=%zz").status)
	assert.Equal(t, 413, alice.submit("/agents", pause+"&x="+strings.Repeat("x", 257<<10)).status)
	assert.Equal(t, 431, alice.send(http.MethodHead, "/", "", "X-Long", strings.Repeat("x", 32<<10)).status)
	assert.NotContains(t, in.cli("status", "--json"), "paused")

	for from, want := range map[string]string{
		"": "/", alice.base + alice.root + "/agents?a=b": "/agents?a=b", "https://other.example/tasks": "/",
		alice.base + "//other.example": "/", alice.base + `/\other.example`: "/", "mailto:x": "/",
	} {
		assert.Equal(t, alice.root+want, alice.submit("/agents", pause, "Referer", from).header.Get("Location"), from)
	}
	assert.Contains(t, in.cli("status", "--json"), "paused")
}

func TestTheOperatorIsNotOneOfTwoApprovers(t *testing.T) {
	in := start(t, withConfig("policy", set("http_request", "approve:2")))
	room := in.delegateRelease(release)
	operator := in.visitor()
	operator.submit("/proposals/p1", "verdict=approve")
	assert.Contains(t, operator.get("/").body, "two named approvers")
	for _, c := range []*webClient{in.visitor("alice"), in.visitor("alice"), operator} {
		c.submit("/proposals/p1", "verdict=approve")
	}
	assert.Equal(t, "pending", in.proposal("p1").State)

	in.visitor("bob").submit("/proposals/p1", "verdict=approve")
	room.waitForText(saysShipped)
	assert.Equal(t, []call{release}, in.target.calls())
	assert.Equal(t, []auditRow{{"person:alice", "admin", "admin", "proposal.voted", "p1"}}, in.audited("proposal.voted"))
	assert.Equal(t, []auditRow{{"person:bob", "admin", "admin", "proposal.approved", "p1"}}, in.audited("proposal.approved"))
}

func TestLongListsArePaged(t *testing.T) {
	in := start(t)
	in.cli("pause")
	program, visitor := in.program("ci"), in.visitor()
	const tasks = 101
	for i := range tasks {
		program.api(201, "POST", "/tasks", fmt.Sprintf(`{"text": "job %d"}`, i))
	}
	for _, path := range []string{"/tasks?status=todo", "/history/audit?actor=token%3Aci", "/history?agent=ops&search=job"} {
		seen, pages := map[string]bool{}, 0
		for ; path != ""; pages++ {
			page := visitor.get(path).body
			for _, link := range regexp.MustCompile(`/(tasks|jobs)/t\d+`).FindAllString(page, -1) {
				seen[link] = true
			}
			path = ""
			if older := regexp.MustCompile(`href="([^"]*before=\d+[^"]*)"`).FindStringSubmatch(page); older != nil {
				path = strings.TrimPrefix(html.UnescapeString(older[1]), visitor.root)
			}
		}
		assert.Len(t, seen, tasks)
		assert.Equal(t, 3, pages)
	}
	assert.Equal(t, 100, strings.Count(program.get("/api/v1/tasks").body, `"id"`))
	assert.Regexp(t, `^\[\{"id":"t1",[^}]*\}\]`, program.get("/api/v1/tasks?before=t2").body)
}

func TestATakenPortStopsNothingElseAndAReloadMendsIt(t *testing.T) {
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", anyPort)
	require.NoError(t, err)
	defer taken.Close()
	in := start(t, replacing(anyPort, taken.Addr().String()))
	assert.Contains(t, in.cliError("admin", "url"), "address already in use")
	assert.Contains(t, in.doctor(), "admin fail")
	in.carol.telegram().say("still there?")
	in.carol.telegram().waitForText("Re: still there?")

	in.logs("the admin page is up", func() { in.configure() })
	assert.Equal(t, 200, in.visitor().get("/").status)
	assert.Contains(t, in.doctor(), "admin ok")

	in.logs("the admin page is up", func() { in.configure(withConfig("admin", set("url", "https://countersign.example"))) })
	assert.Regexp(t, `^https://countersign\.example/signin`, in.cli("admin", "url"))

	in.reloads(func() { in.configure(replacing(anyPort, "off")) })
	waitFor(t, "the page to be off", func() bool {
		p := in.launch("admin", "url")
		return p.exitCode() == 1 && p.stderr.has(`"off"`)
	})
}

func TestHealthAndMetrics(t *testing.T) {
	in := start(t, withGrace("1s"))
	in.delegateRelease(release)
	c := in.stranger()
	assert.Equal(t, "ok\n", c.get("/healthz").body)
	metrics := c.get("/metrics").body
	for line := range strings.Lines(metrics) {
		assert.Regexp(t, `^(# (HELP|TYPE) countersign_\w+ .+|countersign_\w+(\{(\w+="\w+",?)+\})? [\d.e+-]+)\n$`, line)
	}
	assert.Contains(t, metrics, `countersign_queue_depth{queue="approvals"} 1`)
	assert.Contains(t, metrics, `countersign_channel_state{channel="rocketchat",state="ok"} 1`)
	assert.Regexp(t, `countersign_spend_today_usd\{agent="ops"\} (0\.|[1-9])`, metrics)
	in.cli("approvals", "reject", "p1")
	assert.Contains(t, c.get("/metrics").body, "countersign_approval_wait_seconds_count 1\n")

	in.tg.SetRevoked(true)
	in.alice.telegram().say("hello")
	in.waitForChannel("telegram", "blocked")
	assert.Equal(t, 200, c.get("/healthz").status, "one channel still works")
	in.reloads(func() { in.configure(replacing("file:rocketchat.token", "a-token-that-is-wrong")) })
	waitFor(t, "/healthz to fail", func() bool { return c.get("/healthz").status == 503 })
}

func TestMetricsNeedATokenWhereOthersCanReachThem(t *testing.T) {
	in := start(t, withConfig("admin", "allow_remote = true"))
	assert.Equal(t, 401, in.stranger().get("/metrics").status)
	assert.Equal(t, 200, in.stranger().get("/healthz").status)
	assert.Equal(t, 200, in.program("scraper").get("/metrics").status)
}
