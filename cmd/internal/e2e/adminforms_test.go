package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/animation"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// centre returns the middle of an element, in the window's coordinates.
func (b *tab) centre(selector string) (x, y float64) {
	b.t.Helper()
	point := inTab(b, chromedp.Evaluate[[2]float64](fmt.Sprintf(
		`(r => [r.x + r.width/2, r.y + r.height/2])(document.querySelector(%q).getBoundingClientRect())`, selector)))
	return point[0], point[1]
}

// letClicksLand gives a click that must do nothing the time to do something, and outlasts the page's guard.
func letClicksLand() { time.Sleep(1500 * time.Millisecond) }

func clickAt(x, y float64, at time.Time) chromedp.Action[chromedp.Void] {
	return chromedp.MouseClickXY(x, y, func(p *input.DispatchMouseEventParams) {
		p.Timestamp = input.TimeSinceEpoch(float64(at.UnixMilli()) / 1000)
	})
}

func (b *tab) runAnimations(rate float64) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, animation.SetPlaybackRate, animation.SetPlaybackRateParams{PlaybackRate: rate})
	require.NoError(b.t, err)
}

func TestADoubleClickDecidesOneCard(t *testing.T) {
	t.Parallel()
	browser := startChromium(t)
	for name, scripts := range map[string]bool{"with scripts": true, "without scripts": false} {
		t.Run(name, func(t *testing.T) { doubleClickOnApprove(t, browser, scripts) })
	}
}

func doubleClickOnApprove(t *testing.T, browser context.Context, scripts bool) {
	in := start(t)
	ci := in.program("ci")
	for i := range 6 {
		ci.api(201, "POST", "/asks", fmt.Sprintf(`{"text": "Deploy build %d?"}`, i))
	}
	b := in.newTab(browser)
	_, err := chromedp.Call(b.ctx, animation.Enable, cdp.Empty{})
	require.NoError(t, err)
	_, err = chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: !scripts})
	require.NoError(t, err)
	b.signIn()
	letClicksLand()
	click := func(action chromedp.Action[chromedp.Void]) string {
		if scripts {
			return b.answerTo(action)
		}
		b.load(action)
		return b.text("#done")
	}

	x, y := b.centre("#p1 [value=approve]")
	// The clicks carry their own times and the page's clock stands still, so that a busy machine cannot part them.
	first := time.Now()
	b.runAnimations(0)
	click(clickAt(x, y, first))
	if scripts { // a decided card stays, so the next one's button is put where the second click lands
		b.waitForText("#p1", "Approved by alice")
		_, next := b.centre("#p2 [value=approve]")
		inTab(b, chromedp.Evaluate[bool](fmt.Sprintf(`scrollBy(0, %f), true`, next-y)))
	}
	inTab(b, clickAt(x, y, first.Add(250*time.Millisecond)))
	b.runAnimations(1)
	letClicksLand()
	require.Len(t, in.audited("proposal.approved"), 1)
	assert.Equal(t, "pending", in.proposal("p2").State)

	assert.Equal(t, "You approved p2.", click(chromedp.MouseClickXY(x, y)), "a later click on the same spot counts")
}

func TestASecondClickOnDelegateMakesNoSecondTask(t *testing.T) {
	in := start(t)
	in.cli("pause")
	b := in.signedInTab(startChromium(t))
	b.open("/tasks")
	b.typeInto("[name=text]", "why is the build slow")
	// The first answer is lost, as on a bad connection.
	inTab(b, chromedp.Evaluate[bool](`(real => window.fetch = async (address, request) => {
		const response = await real(address, request);
		if (request.method !== "POST") return response;
		window.fetch = real;
		throw new TypeError("lost");
	})(window.fetch), true`))
	x, y := b.centre("main .primary")
	assert.Contains(t, b.answerTo(chromedp.MouseClickXY(x, y)), "it counts only once")
	b.waitForText("#tasks", "why is the build slow")
	b.load(chromedp.MouseClickXY(x, y))

	assert.Contains(t, b.text("[role=status]"), "Gave t1 to ops")
	assert.Equal(t, 1, strings.Count(in.cli("task", "list", "--json"), `"title"`))
}

func TestEveryFormCountsOnceHoweverOftenItIsSent(t *testing.T) {
	in := newInstance(t)
	in.setSecret("first", "made-up-1d8a5e60")
	in.start()
	in.cli("pause")
	in.program("ci").api(201, "POST", "/asks", `{"text": "Deploy?"}`)
	alice := in.visitor("alice")
	for _, form := range []struct{ path, fields, done string }{
		{"/tasks", "text=check+the+build&assignee=ops", "Gave t1 to ops"},
		{"/tasks/t1", "action=comment&text=it+is+urgent", "Commented on t1"},
		{"/proposals/p1", "verdict=approve", "You approved p1"},
		{"/memory", "action=save&agent=ops&key=city&text=Berlin", "Saved city"},
		{"/secrets", "action=set&name=deploy&value=made-up-4f9c2b7e", "Stored deploy"},
		{"/secrets", "action=rotate&name=deploy&value=made-up-7d31c0a9", "Rotated deploy"},
	} {
		body := "token=" + alice.formToken() + "&" + form.fields
		var clicks sync.WaitGroup
		for range 3 {
			clicks.Go(func() { assert.Equal(t, http.StatusSeeOther, alice.postForm(form.path, body).status) })
		}
		clicks.Wait()
		assert.Contains(t, alice.get("/agents").body, `role="status">`+form.done, form.fields)
	}
	assert.Equal(t, 1, strings.Count(in.cli("task", "list", "--json"), `"title"`))
	assert.Equal(t, 1, strings.Count(in.cli("task", "show", "t1"), "it is urgent"))
	assert.Len(t, in.audited("secret.set"), 3, "the first secret, the new one, and its rotation")

	const again = "text=check+the+build&assignee=ops"
	body := "token=" + alice.formToken() + "&" + again
	assert.Equal(t, alice.root+"/tasks/t2", alice.postForm("/tasks", body).header.Get("Location"), "the same words from a new page")
	in.stop()
	in.start()
	alice.base = in.stranger().base
	alice.postForm("/tasks", body)
	assert.Contains(t, alice.get("/agents").body, "counted once", "a restart forgets no form")
	assert.Equal(t, 2, strings.Count(in.cli("task", "list", "--json"), `"title"`))
}
