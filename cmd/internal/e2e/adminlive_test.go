package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThePageIsLive(t *testing.T) {
	t.Parallel()
	browser := startChromium(t)
	for name, test := range map[string]func(*testing.T, context.Context){
		"an outcome shows on every page":        anOutcomeShowsOnEveryPage,
		"a reason stays on its card":            aReasonStaysOnItsCard,
		"a refused correction stays":            aRefusedCorrectionStays,
		"typed text stays without scripts":      typedTextStaysWithoutScripts,
		"back keeps text in its own form":       backKeepsTextInItsOwnForm,
		"a refused form can be sent again":      aRefusedFormCanBeSentAgain,
		"news out of sight is pointed to":       newsOutOfSightIsPointedTo,
		"nothing moves under the pointer":       nothingMovesUnderThePointer,
		"a blocked channel tops a phone's page": aBlockedChannelTopsAPhonesPage,
		"what cannot be undone asks first":      whatCannotBeUndoneAsksFirst,
		"a binding is checked, and can change":  aBindingIsCheckedAndCanChange,
	} {
		t.Run(name, func(t *testing.T) { test(t, browser) })
	}
}

func (in *instance) putQuestions(questions int) {
	ci := in.program(fmt.Sprint("ci", len(in.audited("token.created"))))
	for i := range questions {
		ci.api(201, "POST", "/asks", fmt.Sprintf(`{"text": "Deploy build %d?"}`, i))
	}
}

func anOutcomeShowsOnEveryPage(t *testing.T, browser context.Context) {
	in := start(t)
	in.delegateRelease(release)
	in.cli("pause", "ops")
	var tabs []*tab
	for _, path := range []string{"/", "/proposals/p1", "/tasks/t1", "/jobs/t1", "/history"} {
		b := in.signedInTab(browser)
		b.open(path)
		tabs = append(tabs, b)
	}
	cards, list := tabs[:4], tabs[4]
	in.cli("approvals", "approve", "p1", "--as", "bob")
	const waits = "Approved by bob via cli; it waits until ops, which is paused, is resumed."
	for _, b := range cards {
		b.waitForText("#p1", waits)
	}
	assert.Contains(t, in.visitor().get("/").body, waits, "on a page that is opened afterwards")
	assert.Contains(t, in.cli("approvals", "show", "p1"), "ops, which is paused")

	in.cli("resume", "ops")
	for _, b := range cards {
		b.waitForText("#p1", "Approved by bob via cli; it is done.")
	}
	cards[3].waitForText("#story", saysShipped)
	list.waitForText("#jobs .action", "done POST")
	assert.Contains(t, list.text("#jobs .action"), "approved by bob")
	assert.Equal(t, []call{release}, in.target.calls())
}

func aReasonStaysOnItsCard(t *testing.T, browser context.Context) {
	in := start(t)
	in.delegateRelease(release)
	in.putQuestions(2)
	b := in.signedInTab(browser)
	b.typeInto("#p1 [name=reason]", "not on a Friday")
	b.typeInto("#p3 [name=reason]", "wrong build")
	assert.Equal(t, "You approved p2.", b.press("#p2 [value=approve]"))
	b.waitForText("#p2", "Approved by alice")
	assert.Contains(t, b.press("#p3 [value=approve]"), "clear the reason")
	assert.Equal(t, []string{"not on a Friday", "wrong build"}, []string{b.value("#p1 [name=reason]"), b.value("#p3 [name=reason]")})

	b.open("/tasks/t1")
	assert.Equal(t, "not on a Friday", b.value("#p1 [name=reason]"), "on another page that shows the card")
	b.typeInto("[name=text]", "the release was pulled")
	inTab(b, chromedp.Click(chromedp.CSS("[id$=cancel-ask]")))
	assert.Equal(t, "Canceled t1.", b.press("[value=cancel]"))
	b.waitForText("#p1", "Withdrawn")
	assert.Equal(t, "not on a Friday", b.value("#p1 [name=reason]"))
	assert.Zero(t, b.count("#p1 button:enabled"))
	assert.Contains(t, b.text("#story"), "the release was pulled", "what was typed beside Cancel")
	assert.Empty(t, b.value("[name=text]"))
}

func aRefusedCorrectionStays(t *testing.T, browser context.Context) {
	in := start(t)
	in.cli("memory", "set", "ops", "city", "Berlin")
	b := in.signedInTab(browser)
	b.open("/agents/ops/memory")
	inTab(b, chromedp.Click(chromedp.CSS("#entries summary")))
	inTab(b, chromedp.Evaluate[bool](`document.querySelector("#entries textarea").value = "x".repeat(50000), true`))
	b.press("#entries [value=save]")
	assert.NotEmpty(t, b.text("#problem"))
	assert.Len(t, b.value("#entries textarea"), 50000)

	in.cli("memory", "set", "ops", "city", "Hamburg")
	b.waitForText("#entries", "Hamburg")
	assert.Len(t, b.value("#entries [data-gone] textarea"), 50000, "after the entry has changed too")
	assert.Empty(t, b.value("#new textarea"))
}

func typedTextStaysWithoutScripts(t *testing.T, browser context.Context) {
	in := start(t)
	in.putQuestions(2)
	in.cli("memory", "set", "ops", "city", "Berlin")
	b := in.newTab(browser)
	_, err := chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	require.NoError(t, err)
	b.signIn()
	send := func(button string) {
		inTab(b, chromedp.Focus(chromedp.CSS(button)))
		b.load(chromedp.KeyEvent(kb.Enter))
	}
	b.typeInto("#p2 [name=reason]", "wrong build")
	send("#p2 [value=approve]")
	assert.Equal(t, []string{"", "wrong build"}, []string{b.value("#p1 [name=reason]"), b.value("#p2 [name=reason]")})

	in.cli("approvals", "approve", "p2", "--as", "bob")
	send("#p2 [value=reject]")
	assert.Regexp(t, "already approved by bob.* You had typed: wrong build", b.text("#problem"))
	assert.Empty(t, b.value("#p1 [name=reason]"))

	b.open("/agents/ops/memory")
	b.typeInto("#entries summary", kb.Enter)
	inTab(b, chromedp.Evaluate[bool](`document.querySelector("#entries textarea").value = "x".repeat(50000), true`))
	send("#entries [value=save]")
	assert.Equal(t, []int{50000, 0}, []int{len(b.value("#entries [open] textarea")), len(b.value("#new textarea"))})
}

func backKeepsTextInItsOwnForm(t *testing.T, browser context.Context) {
	in := start(t)
	in.cli("memory", "set", "ops", "city", "Berlin")
	b := in.signedInTab(browser)
	b.open("/agents/ops/memory")
	b.typeInto("#entries summary", kb.Enter)
	b.typeInto("#entries textarea", kb.End+" and Bonn")
	b.follow(`#tabs [href$="/skills"]`)
	in.cli("memory", "set", "ops", "pool", "100")
	inTab(b, chromedp.Evaluate[bool](`history.back(), true`))
	waitFor(t, "the entries, each with its own text", func() bool {
		texts, err := chromedp.Run(b.ctx, chromedp.Evaluate[[]string](`[...document.querySelectorAll("#entries textarea")].map(e => e.value)`))
		return err == nil && strings.Join(texts, "|") == "100|Berlin and Bonn"
	})
}

func aRefusedFormCanBeSentAgain(t *testing.T, browser context.Context) {
	const file = "agents/ops/workspace/notes.md"
	in := start(t, withAgent("ops", `tools = ["files"]`))
	in.writeFile(file, "signed")
	in.order("file_write", map[string]string{"path": "notes.md", "content": "void"})
	in.carol.telegram().waitForText("Wrote")
	in.settle()
	b := in.signedInTab(browser)
	b.open("/runs/r1")
	in.writeFile(file, "edited by hand")
	b.press("[value=r1]")
	require.NotEmpty(t, b.text("#problem"))
	in.writeFile(file, "void")
	b.press("[value=r1]")
	assert.Equal(t, "signed", in.readFile(file))
}

func newsOutOfSightIsPointedTo(t *testing.T, browser context.Context) {
	in := start(t)
	in.cli("task", "add", "@human", "Check the rack")
	b := in.signedInTab(browser)
	assert.Equal(t, "1 task for a person", b.text("h1"))
	x, y := b.pointAt("#asked a")
	in.putQuestions(3)
	b.waitForText("#above:not([hidden])", "further up")
	nowX, nowY := b.centre("#asked a")
	assert.InDeltaSlice(t, []float64{x, y}, []float64{nowX, nowY}, 1)
	inTab(b, chromedp.Click(chromedp.CSS("#above a")))
	waitFor(t, "the pointer to go once the cards are in sight", func() bool { return b.count("#above[hidden]") == 1 })
}

func (b *tab) pointAt(selector string) (x, y float64) {
	b.t.Helper()
	x, y = b.centre(selector)
	inTab(b, chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
	return x, y
}

func nothingMovesUnderThePointer(t *testing.T, browser context.Context) {
	in := start(t, withGrace("1s"))
	in.putQuestions(3)
	in.settle()
	b := in.signedInTab(browser)
	const button = "#p2 [value=approve]"
	x, y := b.pointAt(button)
	stays := func(after string) {
		nowX, nowY := b.centre(button)
		assert.InDeltaSlice(t, []float64{x, y}, []float64{nowX, nowY}, 1, after)
	}

	in.cli("approvals", "reject", "p1", "--reason", strings.Repeat("This is not the time. ", 9))
	b.waitForText("#p1", "Rejected")
	stays("a card above it has been decided")
	in.tg.SetRevoked(true)
	in.alice.telegram().say("hello")
	b.waitForText("#faults", "telegram is blocked")
	stays("a banner has come")
	in.cli("approvals", "approve", "p2", "--as", "bob")
	b.waitForText("#p2", "Approved by bob")
	stays("its own card has been decided")

	inTab(b, chromedp.MouseClickXY(x, y))
	letClicksLand()
	assert.Equal(t, "pending", in.proposal("p3").State)
	b.pointAt("header img")
	waitFor(t, "the dead buttons to go", func() bool { return b.count("#p2 form") == 0 })
}

func aBlockedChannelTopsAPhonesPage(t *testing.T, browser context.Context) {
	in := start(t, withGrace("1s"))
	in.putQuestions(3)
	b := in.signedInTab(browser)
	inTab(b, chromedp.EmulateViewport(360, 640, chromedp.EmulateMobile, chromedp.EmulateTouch))
	in.tg.SetRevoked(true)
	in.alice.telegram().say("hello")
	b.waitForText("#faults", "telegram is blocked")
	_, fault := b.centre("#faults .banner")
	_, card := b.centre("#p1")
	assert.True(t, 0 < fault && fault < 320 && fault < card, "it is at %v, and the first card at %v", fault, card)
}

func whatCannotBeUndoneAsksFirst(t *testing.T, browser context.Context) {
	in := start(t)
	in.cli("memory", "set", "ops", "city", "Berlin")
	in.delegateRelease(release)
	b := in.signedInTab(browser)
	keys := func(keys string) { inTab(b, chromedp.KeyEvent(keys)) }

	b.open("/agents/ops/memory")
	b.typeInto("#entries summary", kb.Enter)
	keys(kb.Tab + kb.Tab + kb.Tab + kb.Enter)
	assert.Contains(t, b.text(":popover-open"), "Delete “city” from the memory of ops?")
	keys(kb.Enter) // the focus is on the way back
	assert.Zero(t, b.count(":popover-open"))
	assert.Contains(t, in.cli("memory", "list"), "Berlin")
	keys(kb.Enter + kb.Tab)
	assert.Equal(t, "Deleted city.", b.answerTo(chromedp.KeyEvent(kb.Enter)))
	b.waitForText("main", "No entries yet")

	b.open("/tasks/t1")
	b.typeInto("[id$=reopen-ask]", kb.Enter)
	assert.Contains(t, b.text(":popover-open"), "its open cards are withdrawn")
	stale := in.visitor("alice")
	stale.submit("/tasks/t1", "action=reopen")
	assert.Contains(t, stale.get("/").body, "has to be confirmed", "from a page that showed it as ended")
	assert.Empty(t, in.audited("task.reopened"))
	keys(kb.Tab)
	assert.Equal(t, "Reopened t1.", b.answerTo(chromedp.KeyEvent(kb.Enter)))
	b.waitForText("#about", "in all; since it was last started again")
}

func aBindingIsCheckedAndCanChange(t *testing.T, browser context.Context) {
	in := newInstance(t, withAgent("research"))
	in.setSecret("first", "made-up-1d8a5e60")
	in.start()
	b := in.signedInTab(browser)
	b.open("/system/secrets")
	for field, text := range map[string]string{"name": "deploy", "value": "made-up-4f9c2b7e", "agents": "opps", "hosts": "api.example.com"} {
		b.typeInto("#new [name="+field+"]", text)
	}
	assert.Contains(t, b.press("#new button"), `did you mean "ops"?`)
	assert.NotContains(t, in.cli("secret", "list"), "deploy")
	b.typeInto("#new [name=agents]", kb.End+kb.Backspace+kb.Backspace+"s")
	assert.Equal(t, "Stored deploy.", b.answerTo(chromedp.KeyEvent(kb.Enter)))
	b.waitForText("#secrets", "ops may send it to api.example.com")

	b.typeInto("#secrets summary", kb.Enter)
	b.typeInto("#secrets [name=agents]", kb.End+", research")
	assert.Equal(t, "Changed who may use deploy.", b.answerTo(chromedp.KeyEvent(kb.Enter)))
	b.waitForText("#secrets", "ops, research may send it to api.example.com")

	page := in.visitor("alice")
	for fields, cause := range map[string]string{"agents=reserch&hosts=a.example": "research", "agents=ops": "name both", "agents=ops&hosts=https://a.example": "without a scheme"} {
		page.submit("/secrets", "action=bind&name=deploy&"+fields)
		assert.Regexp(t, `role="alert">[^<]*`+cause, page.get("/").body)
	}
	assert.Len(t, in.audited("secret.bound"), 2, "the first binding, and its one change")
}
