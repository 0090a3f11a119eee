package e2e

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model"
	"countersign/engine/model/modeltest"
)

func TestInABrowser(t *testing.T) {
	t.Parallel()
	browser := startChromium(t)
	for name, test := range map[string]func(*testing.T, context.Context){
		"a link signs in once":           aLinkSignsInOnce,
		"approving changes the card":     approvingChangesTheCard,
		"updates keep what is typed":     updatesKeepWhatIsTyped,
		"delegating to two shows a tree": delegatingToTwoShowsATree,
		"a rotated secret is not shown":  aRotatedSecretIsNotShown,
		"markup stays text":              markupStaysText,
	} {
		t.Run(name, func(t *testing.T) { test(t, browser) })
	}
}

func aLinkSignsInOnce(t *testing.T, browser context.Context) {
	b := start(t).newTab(browser)
	assert.Equal(t, http.StatusUnauthorized, b.open("/"))
	assert.Contains(t, b.text("main"), "countersign admin url")

	b.signIn()
	assert.NotContains(t, inTab(b, chromedp.Location()), strings.TrimPrefix(b.link, "/signin?code="))
	assert.Contains(t, b.text(".who"), "alice")
	assert.Empty(t, inTab(b, chromedp.Evaluate[string](`document.cookie`)), "cookies that scripts can read")

	b.follow(".who button")
	assert.Equal(t, http.StatusUnauthorized, b.open(b.link))
	assert.Contains(t, b.text("[role=alert]"), "has been used")
	assert.Equal(t, http.StatusUnauthorized, b.open("/history/audit"))
}

func approvingChangesTheCard(t *testing.T, browser context.Context) {
	in := start(t)
	room, direct := in.delegateRelease(release), in.bob.telegram()
	card := direct.waitForCard()
	b := in.signedInTab(browser)
	for _, shown := range []string{"POST", in.target.URL + release.Path, release.Body} {
		assert.Contains(t, b.text("#p1"), shown)
	}
	require.Empty(t, in.target.calls())

	assert.Equal(t, "You approved p1.", b.press("#p1 [value=approve]"))
	b.waitForText("#p1 .outcome", "Approved by alice via admin; it is done.")
	room.waitForText(saysShipped)
	direct.waitForText("Approved and done")

	assert.Contains(t, direct.reread(card).Text, "alice via admin")
	assert.Empty(t, direct.reread(card).Buttons)
	assert.Equal(t, []call{release}, in.target.calls())
	assert.Equal(t, []auditRow{{Actor: "person:alice", Channel: "admin", Origin: "admin", Action: "proposal.approved", Subject: "p1"}},
		in.audited("proposal.approved"))
}

func updatesKeepWhatIsTyped(t *testing.T, browser context.Context) {
	in := start(t)
	b := in.signedInTab(browser)
	in.delegateRelease(release)
	b.waitForText("h1", "1 decision waiting")
	b.typeInto("#p1 [name=reason]", "not on"+kb.Enter)

	in.scriptRelease(call{Method: http.MethodPost, Path: "/rollback"})
	in.cli("task", "add", "ops", "roll it back")
	b.waitForText("#p2", "/rollback")
	assert.Equal(t, "(2) Now · Countersign", inTab(b, chromedp.Title()))
	in.cli("approvals", "reject", "p2", "--as", "bob")
	b.waitForText("#p2", "Rejected by bob")
	assert.Zero(t, b.count("#p2 button:enabled"))
	require.Equal(t, "pending", in.proposal("p1").State, "after Enter in the reason")

	// These keys go to whatever has the focus.
	inTab(b, chromedp.KeyEvent(" a Friday"+kb.Tab))
	assert.Equal(t, "You rejected p1.", b.answerTo(chromedp.KeyEvent(kb.Enter)))
	in.alice.telegram().waitForText("not on a Friday")
	assert.Equal(t, "rejected", in.proposal("p1").State)
	assert.Empty(t, in.target.calls())

	in.stop()
	b.waitForText("#offline", "cannot be reached")
}

func delegatingToTwoShowsATree(t *testing.T, browser context.Context) {
	in := start(t, withAgent("research"))
	answer := in.holdModel()
	b := in.signedInTab(browser)
	b.follow(`header [href$="/tasks"]`)
	b.typeInto("[name=text]", "why is the build slow")
	b.press("main .primary")
	assert.NotEmpty(t, b.text("#problem"), "the refusal of a task for nobody")

	b.typeInto("[value=ops]", " ")
	b.typeInto("[value=research]", " ")
	letClicksLand()
	b.follow("main .primary")
	require.Equal(t, b.origin+b.root+"/tasks/t1", inTab(b, chromedp.Location()))
	assert.Equal(t, "why is the build slow", b.text("h1"))
	assert.Equal(t, "ops\nresearch", b.text(".tree b"))

	b.typeInto("[name=text]", "half a thought")
	answer()
	b.waitForText(".tree .badge", "done\ndone")
	b.waitForText(".head .badge", "done")
	b.waitForText(".buttons", "Reopen")
	assert.Equal(t, "half a thought", inTab(b, chromedp.Value(chromedp.CSS("[name=text]"))))
	waitFor(t, "the results in alice's chat", func() bool { return len(in.alice.toldOf("Re: ")) > 0 })
}

func aRotatedSecretIsNotShown(t *testing.T, browser context.Context) {
	const old, fresh = "old-4f9c2b7e1d8a", "new+7d31/c0'a9&e5b2"
	in := newInstance(t)
	in.setSecret("deploy", old)
	in.start()
	// The value is on record from before it was a secret, in a spelling that HTML changes.
	in.waitForTask(strings.TrimSpace(in.cli("task", "add", "ops", "use "+fresh)), "done")
	b := in.signedInTab(browser)
	b.open("/system/secrets")
	inTab(b, chromedp.Click(chromedp.CSS("#secrets summary")))
	b.typeInto(`[aria-label="New value of deploy"]`, fresh)
	assert.NotContains(t, inTab(b, chromedp.Evaluate[string](`JSON.stringify(sessionStorage)`)), "7d31", "the drafts")
	assert.Contains(t, b.press("[value=rotate]"), "Rotated deploy")
	assert.Empty(t, inTab(b, chromedp.Value(chromedp.CSS("[name=value]"))))
	for _, path := range []string{"/system/secrets", "/", "/tasks", "/tasks/t1", "/history", "/jobs/t1", "/runs/r1", "/history/audit"} {
		require.Equal(t, http.StatusOK, b.open(path), path)
		for _, secret := range spellings(old, fresh) {
			assert.NotContains(t, b.html()+b.text("body"), secret, path)
		}
	}
	assert.Regexp(t, `person:alice\s+admin\s+secret\.\w+\s+deploy`, b.text("tbody"))
}

func markupStaysText(t *testing.T, browser context.Context) {
	// It would end an attribute or an element, and leave an element that no page has.
	const markup = `"'></pre><mark><img src=/x>`
	type args = map[string]string
	in := start(t, withAgent("research", set("description", markup)), withAgent("ops", "[policy]", set("file_write", "approve")))
	steps := map[string]modeltest.Response{
		"write":   modeltest.CallTool("file_write", args{"path": "page.html", "content": "diff" + markup}),
		"post":    modeltest.CallTool("http_request", args{"method": "POST", "url": in.target.URL, "body": "body" + markup}),
		"comment": modeltest.CallTool("task_update", args{"comment": "comment" + markup}),
		"ask":     modeltest.CallTool("ask_agent", args{"agent": "research", "question": "question" + markup}),
	}
	for _, step := range []string{"write", "post", "comment", "ask"} {
		in.model.Respond(func(r modeltest.Request) modeltest.Response {
			if last := r.Last(); last.Role == model.RoleUser && strings.Contains(last.Content, step+markup) {
				return steps[step]
			}
			return modeltest.Say("answer" + markup)
		})
		asked := len(in.model.Requests())
		in.cli("task", "add", "ops", step+markup)
		waitFor(t, "the step "+step, func() bool { return len(in.model.Requests()) >= asked+2 })
	}
	in.waitForTask("t4", "done")
	in.cli("memory", "set", "ops", "key", "</textarea>"+markup)

	b := in.signedInTab(browser)
	for path, shown := range map[string][]string{
		"/": {"write", "diff", "body"}, "/proposals/p1": {"diff"}, "/proposals/p2": {"body"},
		"/tasks": {"write", "ask"}, "/tasks/t5": {"question"}, "/tasks/t3": {"comment", "answer"}, "/tasks/t4": {"ask", "question"},
		"/history": {"write", "answer"}, "/jobs/t4": {"ask", "question", "answer"}, "/runs/r1": {"write", "answer"},
		"/history?search=" + url.QueryEscape("ask"+markup): {"ask"}, "/history/between-agents": {"question", "answer"}, "/history/audit": {"write"},
		"/agents": {""}, "/agents/research": {""}, "/agents/ops/memory": {"</textarea>"}, "/system/guard": nil,
	} {
		require.Equal(t, http.StatusOK, b.open(path), path)
		for _, prefix := range shown {
			assert.Contains(t, b.text("main"), prefix+markup, path)
		}
		assert.Zero(t, b.count("mark, main img"), path)
		inTab(b, chromedp.EmulateViewport(390, 800))
		assert.LessOrEqual(t, inTab(b, chromedp.Evaluate[int](`document.documentElement.scrollWidth`)), 390, "the width of %s on a phone", path)
	}

	b.open("/tasks/t3")
	b.typeInto("[name=text]", "typed"+markup)
	b.press("[value=comment]")
	b.waitForText("#story", "typed"+markup)
	b.open("/")
	in.model.Respond(modeltest.Sequence(modeltest.CallTool("file_write", args{"path": "live.html", "content": "live" + markup}), modeltest.Say(saysWaiting)))
	in.cli("task", "add", "ops", "one more")
	b.waitForText("#p3", "live"+markup)
	assert.Zero(t, b.count("mark, main img"), "after a live update")
}
