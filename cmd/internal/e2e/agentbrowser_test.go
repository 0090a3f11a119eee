package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// letBrowse gives ops a browser and a private site, and the home a vault that opens by itself.
func (in *instance) letBrowse(site string, more string) {
	in.writeFile("agents/ops/agent.toml", fmt.Sprintf("tools = [\"browser\"]\nallow_hosts = [%q]\n%s", strings.TrimPrefix(site, "http://"), more))
	in.env = append(in.env, "COUNTERSIGN_SECRET_BACKEND=file")
}

// openLiveView follows the link of `browser login`, as alice, and returns once the view shows the page at the address.
func (b *tab) openLiveView(in *instance, address string) {
	b.t.Helper()
	printed := strings.Fields(in.cli("browser", "login", "ops", address, "--as", "alice"))
	link, err := url.Parse(printed[len(printed)-1])
	require.NoError(b.t, err)
	b.root = ""
	require.Equal(b.t, http.StatusOK, b.open(link.RequestURI()))
	b.root = strings.Join(strings.Split(strings.TrimPrefix(inTab(b, chromedp.Location()), b.origin), "/")[:3], "/")
	assert.Equal(b.t, address, b.value("[name=sites]"))
	b.follow("[value=begin]")
	b.waitForView(address)
}

// inView evaluates an expression in which view is the live view's shadow root, or null.
func inView[T any](b *tab, expression string) T {
	return inTab(b, chromedp.Evaluate[T](`(view => `+expression+`)(document.querySelector("live-view")?.shadowRoot)`))
}

// waitForView waits until the live view names the address, and its picture has something dark in it.
func (b *tab) waitForView(address string) {
	b.t.Helper()
	waitFor(b.t, "the live view to show "+address, func() bool {
		return inView[bool](b, fmt.Sprintf(`view?.querySelector(".address").textContent === %q &&
			view.querySelector("canvas").getContext("2d").getImageData(0, 0, 1280, 900).data.some((v, i, all) => i %% 4 === 0 && v < 90 && all[i + 3] > 0)`, address))
	})
}

// clickInView clicks where the picture shows that point of the page.
func (b *tab) clickInView(x, y float64) {
	at := inView[[]float64](b, fmt.Sprintf(`{ const box = view.querySelector("canvas").getBoundingClientRect(), scale = box.width / 1280;
		return [box.left + %v * scale, box.top + %v * scale] }`, x, y))
	inTab(b, chromedp.MouseClickXY(at[0], at[1]))
	require.True(b.t, inView[bool](b, `view.activeElement !== null`), "the view has the keys after a click at %v", at)
}

// typeInView presses each key as a real keyboard does.
func (b *tab) typeInView(keys string) {
	for _, r := range keys {
		events := kb.Encode(r)
		if len(events) == 3 { // a key that is held back gives no character
			events[0].Text, events = events[1].Text, []*input.DispatchKeyEventParams{events[0], events[2]}
		}
		for _, event := range events {
			_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, *event)
			require.NoError(b.t, err)
		}
	}
}

func (b *tab) checkLooks(name string) {
	for _, width := range []int64{360, 1280} {
		inTab(b, chromedp.EmulateViewport(width, 900))
		assert.Empty(b.t, inTab(b, chromedp.Evaluate[[]string](faultsOfPage)), "%s at %d pixels", name, width)
		if *screenshots != "" {
			require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", name, width)), inTab(b, chromedp.FullScreenshot(100)), 0o600))
		}
	}
}

// descendants returns the processes below one, by their folders in /proc.
func descendants(pid int) (below []string) {
	statuses, _ := filepath.Glob("/proc/[0-9]*/status") // the pattern is valid
	for _, path := range statuses {
		if status, _ := os.ReadFile(path); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", pid)) {
			child, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			below = append(append(below, filepath.Dir(path)), descendants(child)...)
		}
	}
	return below
}

// needChromium is for the tests in which only the service starts one.
func needChromium(t *testing.T) {
	needSandbox(t)
	if _, err := exec.LookPath("chromium"); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), err)
		t.Skipf("this needs Chromium: %v", err)
	}
}

// The packages' check also runs this one, under the restrictions of the unit.
func TestTheBrowserOpensAPageInTheService(t *testing.T) {
	needChromium(t)
	in := newInstance(t)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/report.csv" {
			w.Header().Set("Content-Disposition", "attachment")
		}
		fmt.Fprint(w, "<script>document.write(6 * 7, ' disks')</script>")
	}))
	defer site.Close()
	in.writeFile("agents/ops/agent.toml", fmt.Sprintf("tools = [\"browser\", \"files\"]\nallow_hosts = [%q]\n", site.Listener.Addr()))
	in.start()
	assert.Empty(t, slices.DeleteFunc(descendants(in.service.cmd.Process.Pid), func(folder string) bool {
		program, _ := os.ReadFile(folder + "/cmdline") // it may have ended
		return !strings.Contains(string(program), "chromium")
	}), "none starts before it is needed")
	in.workThrough(step{"browser_open", map[string]any{"url": site.URL}, "42 disks"}, step{"browser_screenshot", map[string]any{}, "what the window shows"},
		step{"browser_open", map[string]any{"url": site.URL + "/report.csv"}, "Saved downloads/report"})
	in.stop()
}

func TestPastedAdviceEndsTheCardsOfASitesLinks(t *testing.T) {
	needChromium(t)
	in := newInstance(t)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<a href=/next>Next</a>") }))
	defer site.Close()
	in.letBrowse(site.URL, "")
	in.start()
	next := step{"browser_click", map[string]any{"ref": "Next"}, "/next"}
	browse := []step{{"browser_open", map[string]any{"url": site.URL}, "Next"}, next, next}
	require.Len(t, in.workThrough(browse...), 2)
	given := in.advice()
	require.Len(t, given, 1)
	in.reloads(func() { in.letBrowse(site.URL, given[0].Lines) })
	assert.Empty(t, in.workThrough(browse...))
}

func TestAPersonSignsAnAgentInThroughTheLiveView(t *testing.T) {
	needChromium(t)
	const password, cookie = "Tr0ub4dor &3", "c00k1e-0f-the-l0gin-4711"
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		switch {
		case r.PostFormValue("pw") == password:
			http.SetCookie(w, &http.Cookie{Name: "session", Value: cookie, HttpOnly: true})
			http.Redirect(w, r, "/plans", http.StatusSeeOther)
		case r.Header.Get("Cookie") == "session="+cookie:
			fmt.Fprint(w, "<h1>The plans</h1>")
		default:
			fmt.Fprint(w, `<h1>Sign in</h1><form method=post><input name=pw type=password style="position:fixed;left:900px;top:300px;width:99px;height:40px"></form>`)
		}
	}))
	defer site.Close()
	in := newInstance(t)
	in.letBrowse(site.URL, "")
	assert.Contains(t, in.cliError("browser", "login", "ops"), "is not running")
	in.start()
	assert.Contains(t, in.cliError("browser", "login", "ops", "--as", "carol"), "for approvers")
	chromium := startChromium(t)
	b := in.newTab(chromium)
	b.openLiveView(in, site.URL+"/login")
	assert.Contains(t, b.press("[value=save]"), "still asks for a password")
	b.checkLooks("browser-signin")

	view := inTab(b, chromedp.Evaluate[string](`document.querySelector("live-view").dataset.path`))
	operator := in.visitor()
	assert.Contains(t, operator.get("/agents/ops/browser").body, "is signing ops in")
	assert.Equal(t, http.StatusConflict, operator.get("/"+view+"/frame").status, "nobody else sees what is typed")

	b.clickInView(950, 320)
	b.typeInView(password + "x\b\r")
	b.waitForView(site.URL + "/plans")
	assert.Contains(t, b.press("[value=save]"), "ops is now signed in to "+site.URL)
	b.waitForText("#logins", "by alice")

	in.crash()
	assert.Empty(t, in.workThrough(step{"browser_open", map[string]any{"url": site.URL + "/plans"}, "# The plans"}))
	b = in.signedInTab(chromium)
	b.open("/agents/ops/browser")
	b.follow("#browsers .watch")
	b.waitForView(site.URL + "/plans")
	b.checkLooks("browser-watch")
	assert.Equal(t, http.StatusConflict, inTab(b, chromedp.Evaluate[int](
		`fetch("../../" + document.querySelector("live-view").dataset.path + "/input", {method: "POST", body: "[]"}).then(r => r.status)`, chromedp.EvalAwaitPromise)))
	assert.Contains(t, in.cli("browser", "list"), "b1  ops    ok     alice")
	assert.Contains(t, in.cli("status"), "ops at "+site.URL)

	backup := filepath.Join(t.TempDir(), "backup.age")
	in.env = append(in.env, backupPassphrase)
	in.cli("backup", backup)
	assert.Contains(t, in.cli("browser", "logout", "b1"), "no longer signed in")
	b.waitForText("#browsers", "has no page open")
	in.workThrough(step{"browser_open", map[string]any{"url": site.URL + "/plans"}, "# Sign in"})
	for _, action := range []string{"browser.signin_begun", "browser.login", "browser.login_used", "browser.logout"} {
		assert.Len(t, in.audited(action), 1, action)
	}
	for _, secret := range []string{password, url.QueryEscape(password), cookie} {
		in.assertNowhere(secret)
	}

	running := descendants(in.service.cmd.Process.Pid)
	require.Greater(t, len(running), 3)
	in.kill()
	waitFor(t, "the browser to end with the service", func() bool {
		return !slices.ContainsFunc(running, func(folder string) bool {
			program, _ := os.ReadFile(folder + "/cmdline") // that of an ended process is empty
			return len(program) > 0
		})
	})

	in.emigrate(backupPassphrase, "COUNTERSIGN_SECRET_BACKEND=file")
	assert.Contains(t, in.cli("restore", backup), "ops has its browser login for "+site.URL)
	in.start()
	in.cli("resume")
	in.workThrough(step{"browser_open", map[string]any{"url": site.URL + "/plans"}, "# The plans"})
}

func TestPeerAnAgentFilesAnIssueInGiteaWithAPersonsLogin(t *testing.T) {
	program := peerProgram(t, "gitea")
	needChromium(t)
	in := newInstance(t)
	gitea := startGitea(t, program)
	gitea.post("/api/v1/user/repos", map[string]any{"name": "plans", "private": true, "auto_init": true, "description": "The secret plans for 2027"})
	repo := gitea.url + "/alice/plans"
	in.letBrowse(gitea.url, fmt.Sprintf("[[rules]]\ntool = \"browser_*\"\nmethod = \"GET\"\nhost = %q\nread_only = true\n", strings.TrimPrefix(gitea.url, "http://")))
	in.start()
	open := func(want string) step { return step{"browser_open", map[string]any{"url": repo}, want} }
	in.workThrough(open("404 Not Found"))

	b := in.newTab(startChromium(t))
	b.openLiveView(in, gitea.url+"/user/login")
	b.clickInView(640, 166)
	b.typeInView(gitea.user)
	b.clickInView(640, 242)
	b.typeInView(gitea.password + "\r")
	b.waitForView(gitea.url + "/")
	require.Contains(t, b.press("[value=save]"), "ops is now signed in")

	in.stop()
	in.start()
	cards := in.workThrough(open("The secret plans for 2027"),
		step{"browser_open", map[string]any{"url": repo + "/issues"}, "New Issue"},
		step{"browser_click", map[string]any{"ref": "New Issue"}, "Create Issue"},
		step{"browser_type", map[string]any{"ref": "Title", "text": "The disk of db1 is full"}, "Noted"},
		step{"browser_type", map[string]any{"ref": "Leave a comment", "text": "It is at 100 %.\n\n- [ ] Free `/var`"}, "Noted"},
		step{"browser_click", map[string]any{"ref": "Create Issue"}, "The disk of db1 is full #1"})
	require.Len(t, cards, 1)
	t.Log(cards[0])
	assert.Contains(t, cards[0], "+ Title: The disk of db1 is full")
	picture := in.alice.telegram().waitForFile()
	assert.True(t, picture.Inline)
	if *screenshots != "" {
		require.NoError(t, os.WriteFile(filepath.Join(*screenshots, "gitea-card.jpeg"), picture.Data, 0o600))
	}
	_, answer := gitea.try(http.MethodGet, "/api/v1/repos/alice/plans/issues", nil)
	var issues []struct{ Title, Body string }
	require.NoError(t, json.Unmarshal([]byte(answer), &issues))
	require.Len(t, issues, 1)
	assert.Equal(t, "The disk of db1 is full", issues[0].Title)
	assert.Equal(t, "It is at 100 %.\n\n- [ ] Free `/var`", strings.ReplaceAll(issues[0].Body, "\r", ""))

	in.workThrough(open("The secret plans"),
		step{"browser_open", map[string]any{"url": gitea.url + "/user/settings/account"}, "password"})
	assert.Empty(t, in.audited("browser.login_expired"))
	in.assertNowhere(gitea.password)

	// Gitea keeps its sessions in memory.
	gitea.restart()
	in.workThrough(open("has expired"))
	in.alice.waitToBeTold("ops is no longer signed in")
}
