package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// startChromium returns a headless browser that lasts until the test's subtests have ended.
func startChromium(t *testing.T) context.Context {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("this needs Chromium: %v", err)
	}
	require.NoError(t, err)
	browser, stop := chromedp.NewContext(context.Background(), chromedp.WithAllocatorOptions(
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		// Chromium calls its maker despite the other flags. With this, no name resolves.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
	))
	t.Cleanup(stop)
	require.NoError(t, chromedp.Do(browser))
	return browser
}

// A tab shows one instance's admin page, and has cookies of its own. It fails its test on a
// script error, a breach of the content security policy, or a request to another origin.
type tab struct {
	t      *testing.T
	ctx    context.Context
	origin string
	// root is the path below which the session's pages lie.
	root string
	// link is a sign-in link for alice.
	link   string
	others []string
	faults output
}

// newTab returns a tab that has not signed in. It may also visit the other origins.
func (in *instance) newTab(browser context.Context, others ...string) *tab {
	in.t.Helper()
	in.service.waitForText(&in.service.stderr, "the admin page is up")
	link, err := url.Parse(strings.TrimSpace(in.cli("admin", "url", "alice")))
	require.NoError(in.t, err)
	ctx, closeTab := chromedp.NewContext(browser, chromedp.WithNewBrowserContext())
	b := &tab{t: in.t, ctx: ctx, origin: "http://" + link.Host, link: link.RequestURI(), others: others}
	in.t.Cleanup(func() {
		closeTab()
		assert.Empty(in.t, b.faults.String())
	})
	require.NoError(in.t, chromedp.Listen(ctx, b.noteFault))
	// Of several tabs only one has the focus, and a hidden page does not refresh.
	_, err = chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	require.NoError(in.t, err)
	inTab(b, chromedp.EmulateViewport(1280, 900))
	return b
}

// signedInTab returns a tab that shows alice the first page.
func (in *instance) signedInTab(browser context.Context) *tab {
	in.t.Helper()
	b := in.newTab(browser)
	b.signIn()
	return b
}

func (b *tab) signIn() {
	b.t.Helper()
	require.Equal(b.t, http.StatusOK, b.open(b.link))
	b.root = strings.TrimSuffix(strings.TrimPrefix(inTab(b, chromedp.Location()), b.origin), "/")
}

func (b *tab) noteFault(event any) {
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		// The icon of Chromium's own date field is a data: address.
		to := e.Request.URL
		below := func(origin string) bool { return strings.HasPrefix(to, origin+"/") }
		if !below(b.origin) && !slices.ContainsFunc(b.others, below) && !strings.HasPrefix(to, "data:") {
			fmt.Fprintln(&b.faults, "a request to", to)
		}
	case *log.EventEntryAdded:
		if e.Entry.Source == "security" {
			fmt.Fprintln(&b.faults, e.Entry.Text)
		}
	case *runtime.EventExceptionThrown:
		fmt.Fprintln(&b.faults, "a script failed:", e.ExceptionDetails.Text, e.ExceptionDetails.URL)
	}
}

func inTab[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	require.NoError(b.t, err)
	return result
}

// load does something that leads to a new page, and returns that page's status.
func (b *tab) load(action chromedp.Action[chromedp.Void]) int {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	response, err := chromedp.RunResponse(ctx, action)
	require.NoError(b.t, err)
	return int(response.Status)
}

func (b *tab) open(path string) int {
	b.t.Helper()
	return b.load(chromedp.Navigate(b.origin + b.root + path))
}

// follow clicks a link or a form's button, and waits for the next page.
func (b *tab) follow(selector string) {
	b.t.Helper()
	b.load(chromedp.Click(chromedp.CSS(selector)))
}

// press clicks a form's button, and returns what the page then says of it.
func (b *tab) press(selector string) string {
	b.t.Helper()
	return b.answerTo(chromedp.Click(chromedp.CSS(selector)))
}

// answerTo does something that sends a form without leaving the page, and returns what the page then says of it.
func (b *tab) answerTo(action chromedp.Action[chromedp.Void]) (note string) {
	b.t.Helper()
	inTab(b, chromedp.Evaluate[string](`document.getElementById("done").textContent = document.getElementById("problem").textContent = ""`))
	inTab(b, action)
	waitFor(b.t, "the answer to a form", func() bool {
		note = strings.TrimSpace(b.text("#done, #problem"))
		return note != ""
	})
	return note
}

func (b *tab) value(selector string) string {
	b.t.Helper()
	return inTab(b, chromedp.Value(chromedp.CSS(selector)))
}

func (b *tab) typeInto(selector, keys string) {
	b.t.Helper()
	inTab(b, chromedp.SendKeys(chromedp.CSS(selector), keys))
}

// text returns what the matching elements show, one after the other.
func (b *tab) text(selector string) string {
	b.t.Helper()
	return inTab(b, chromedp.Evaluate[string](fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.innerText).join("\n")`, selector)))
}

func (b *tab) count(selector string) int {
	b.t.Helper()
	return inTab(b, chromedp.Evaluate[int](fmt.Sprintf(`document.querySelectorAll(%q).length`, selector)))
}

func (b *tab) html() string {
	b.t.Helper()
	return inTab(b, chromedp.Evaluate[string](`document.documentElement.outerHTML`))
}

// waitForText waits, without loading the page again, until matching elements show the text.
func (b *tab) waitForText(selector, text string) {
	b.t.Helper()
	waitFor(b.t, fmt.Sprintf("%q in %s", text, selector), func() bool { return strings.Contains(b.text(selector), text) })
}
