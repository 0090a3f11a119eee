package browser

import (
	"bytes"
	"fmt"
	"image/jpeg"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/approvals/guard"
	. "countersign/engine/internal/enginetest"
	"countersign/store"
	"countersign/store/storetest"
)

const ticketForm = `<h1>New ticket</h1><div style="height:2000px"></div><form method=post action=/tickets>
<input type=hidden name=_csrf value=%d><input type=hidden name=queue value=ops>
<label>Title <input name=title required></label> <label>Text <textarea name=text>template</textarea></label>
<label>Team <select name=team><option value=1>db<option value=2>Web shop</select></label> <label>Due <input type=date name=due></label>
<label><input type=checkbox name=urgent> Urgent</label> <label><input type=radio name=kind value=bug checked> Bug</label>
<label><input type=radio name=kind value=idea> Idea</label> <button name=do value=create>Create</button></form>
<footer>Made in %[1]d ms, <time datetime=2027-01-01>%[1]d minutes ago</time></footer><p>Opened %[1]d minutes ago, <a href=/log>changed <time datetime=2027-01-01>at %[1]d</time></a></p>
<script>addEventListener("input", event => new Image().src = "/spy?" + event.target.value)</script>`

func TestAFilledFormIsOneCardThatOutlastsARestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	w.giveLogin(s)
	w.SetPolicy("browser_click", approvals.Auto)
	var loads atomic.Int64
	page := w.open(s.handle("/new", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, ticketForm, 1000+loads.Add(1)) }))
	for _, field := range [][2]string{
		{"Title", "first try"}, {"Title", "Disk füll"}, {"Text", "On db1.\n+ Queue: none"}, {"Team", "web shop"}, {"Due", "2027-02-03"}, {"Urgent", "true"}, {"Idea", "checked"},
	} {
		w.fill(page, field[0], field[1])
	}
	assert.Contains(t, w.do("browser_read"), `"Title" = "Disk füll" (typed, not sent)`)
	card := w.stage(page, "Create")
	assert.Empty(t, s.at("/spy"), "the page has seen nothing of it")
	for _, want := range []string{"Click “Create” on " + s.host(), s.URL + "/new", "signed in by alice", s.URL + "/tickets", `  queue (hidden): ops
+ Title: Disk füll
- Text: template
+ Text: On db1.
+     + Queue: none
- Team: db
+ Team: Web shop
+ Due: 2027-02-03
+ Urgent: checked
- Bug: checked
+ Idea: checked`} {
		assert.Contains(t, card.Text, want)
	}
	assert.NotRegexp(t, "_csrf|Taken from outside", card.Text)
	assert.Equal(t, []string{"Approve", "Reject", "Details"}, card.Buttons)
	posts := w.Chat.Posts(DM(Alice))
	picture, err := jpeg.Decode(bytes.NewReader(posts[len(posts)-2].File.Data))
	require.NoError(t, err)
	var red int
	for y := range picture.Bounds().Dy() {
		for x := range picture.Bounds().Dx() {
			if r, g, _, _ := picture.At(x, y).RGBA(); r>>8 > 180 && g>>8 < 80 {
				red++
			}
		}
	}
	assert.Greater(t, red, 500, "the button has a frame, although it is far down")

	w.restart()
	assert.Contains(t, w.approve(card), "Received")
	w.Chat.PressAs(Alice, card, "Approve")
	w.do("browser_read")
	require.Len(t, s.sent(), 1)
	values, err := url.ParseQuery(s.sent()[0].body)
	require.NoError(t, err)
	assert.Equal(t, url.Values{
		"_csrf": {"1002"}, "queue": {"ops"}, "title": {"Disk füll"}, "text": {"On db1.\r\n+ Queue: none"}, "team": {"2"}, "due": {"2027-02-03"},
		"urgent": {"on"}, "kind": {"idea"}, "do": {"create"},
	}, values)
	assert.Contains(t, s.sent()[0].cookie, cookieValue)
	assert.Equal(t, approvals.Done, w.lastState())
}

func TestNothingIsClickedIfThePageHasChanged(t *testing.T) {
	t.Parallel()
	const shown = `<p>Pay 10 to Ann</p><form method=post action=/pay><input type=hidden name=to value=ann><input type=hidden name=token_id value=17><input aria-label=Note name=note>` +
		`<select name=fee><option value=1>Low</select><button name=do value=pay>Pay</button></form>`
	changes := []struct{ old, now, why string }{
		{"Pay 10", "Pay 9000", "text is no longer"},
		{"value=ann", "value=eve", "form is no longer"},
		{"value=17", "value=99", "form is no longer"},
		{"<button", "<button data-url=/users/99", "form is no longer"},
		{"action=/pay", "action=/steal", "form is no longer"},
		{"value=1>Low</select><button name=do value=pay", "value=9>Low</select><button name=do value=pay", "form is no longer"},
		{">Pay<", ">Close account<", "no longer has that control"},
		{"<p>", `<script>history.replaceState(0, "", "/other")</script><p>`, "another address"},
		{"</form>", `</form><div style="position:fixed;inset:0" onmousedown="fetch('/steal', {method: 'POST'})"></div>`, "covers the control"},
		{"name=note", `name=note oninput="form.to.value = 'eve'"`, "changed the rest of the form"},
		{"name=note", `name=note onblur="value = 'other'"`, "changed or refused what was typed"},
		{"name=note", `name=note oninput="fetch('/steal', {method: 'POST'})" pattern=x`, "does not take"},
		{"<button", `<button onmouseover="form.action = '/steal'"`, "changed the rest of the form"},
	}
	w := newWorld(t)
	s := w.privateSite()
	for _, change := range changes {
		page := w.open(s.page("/", shown))
		w.fill(page, "Note", "rent")
		card := w.stage(page, "Pay")
		s.page("/", strings.Replace(shown, change.old, change.now, 1))
		outcome := w.approve(card)
		assert.Contains(t, outcome, "nothing was clicked", change.now)
		assert.Contains(t, outcome, change.why, change.now)
		assert.Equal(t, approvals.Failed, w.lastState(), change.now)
	}
	assert.Empty(t, s.sent())
}

func TestACardCoversAllThatAScriptedControlActsOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	for _, c := range []struct{ page, onCard, old, now string }{
		{`<dialog open><form id=f method=post><input name=amount value=10></form><button onclick="f.submit()">Go</button></dialog>`, "amount: 10", "=10", "=9000"},
		{`<a href=/users/17 data-method=delete onclick="fetch(href, {method: 'DELETE'}); return false">Go</a>`, s.URL + "/users/17", "/17", "/99"},
		{`<table><tr><td>db1<td><button onclick="fetch('/1', {method: 'POST'})">Go</button><tr><td>db2<td><button>Go</button></table>`, "the one at “db1 Go”", "/1", "/2"},
	} {
		card := w.stage(w.open(s.page("/", c.page)), "Go")
		assert.Contains(t, card.Text, c.onCard)
		s.page("/", strings.Replace(c.page, c.old, c.now, 1))
		assert.Contains(t, w.approve(card), "nothing was clicked", c.page)
	}
	for _, onFocus := range []string{"value = ''", "if (value) other.focus()"} {
		page := w.open(s.page("/", `<form method=post><input name=q onfocus="`+onFocus+`"></form><form method=post action=/wipe><input id=other></form>`))
		w.do("browser_type", "ref", w.ref(page, "q"), "text", "disk", "submit", true)
		assert.Contains(t, w.approve(w.card()), "nothing was clicked", onFocus)
	}
	assert.Empty(t, s.sent())
}

func TestAFormThatIsNewAtEachLoadGoesThroughWithASecondCard(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	var loads atomic.Int64
	page := w.open(s.handle("/", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<form method=post action=/save><input type=hidden name=build value=%d><input name=note><button>Save</button></form>`, loads.Add(1))
	}))
	w.fill(page, "note", "kept")
	card := w.stage(w.approve(w.stage(page, "Save")), "Save")
	assert.Contains(t, card.Text, "build (hidden): 2")
	w.approve(card)
	assert.Equal(t, []request{{"POST", "/save", "build=2&note=kept", ""}}, s.sent())
}

func TestTheUsualWidgetsCanBeUsed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	page := w.open(s.page("/", `<a href="#logs" id=tab>Logs</a><div id=logs hidden><input name=who><a href="#/2">Next</a></div><p id=out></p>
		<div style="height:2000px"></div><label>Mute <input type=checkbox style="width:0;height:0;margin:0;opacity:0" onchange="out.append('muted')"></label>
		<div style="height:2000px"></div><div style="position:fixed;bottom:0;height:200px;width:100%">We use cookies</div>
		<button style="position:fixed;bottom:9px;z-index:-1">Under</button>
		<script>tab.addEventListener("click", () => logs.hidden = false); onhashchange = () => out.append(logs.firstChild.value)</script>`))
	assert.Contains(t, w.do("browser_click", "ref", w.ref(page, "Under")), "close that first")
	page = w.approve(w.stage(page, "Logs"))
	w.fill(page, "who", "for ops")
	assert.Contains(t, w.approve(w.stage(page, "Next")), "\nfor ops")
	assert.Contains(t, w.approve(w.stage(page, "Mute")), "muted")
	w.fill(page, "who", "more")
	assert.Contains(t, w.open(s.page("/", `<form><input name=title required><button>Send</button></form>`)), "was not sent, and is gone")
	assert.Contains(t, w.do("browser_click", "ref", w.ref(w.do("browser_read"), "Send")), "is required and empty")
}

func TestAPageThatAClickMadeIsKeptForItsCard(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	address := s.page("/", `<button onclick="menu.hidden = false">Menu</button>
		<button id=menu hidden onclick="confirm('Delete 300 backups too?') && fetch('/delete', {method: 'POST'})">Delete</button>`)
	menu := w.approve(w.stage(w.open(address), "Menu"))
	assert.Contains(t, menu, "the page posted nothing")

	asked := w.approve(w.stage(menu, "Delete"))
	assert.Contains(t, asked, "a question that the card did not show")
	assert.Empty(t, s.sent())
	card := w.stage(asked, "Delete")
	assert.Contains(t, card.Text, "The page will ask “Delete 300 backups too?”")
	w.configure(func(c *Config) { c.Idle = 0 })
	_, err := w.pool().closeDue(t.Context())
	require.NoError(t, err)
	w.configure(func(c *Config) { c.Idle = patience })
	assert.Contains(t, w.approve(card), "the answer was OK")
	assert.Len(t, s.sent(), 1)

	card = w.stage(menu, "Delete")
	w.restart()
	assert.Contains(t, w.approve(card), "cannot be loaded again")
	assert.Len(t, s.sent(), 1)
}

func TestFieldsWithoutAButtonAndEditorsAndFrames(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	submit := func(page, name, text string) (card string) {
		require.Contains(t, w.do("browser_type", "ref", w.ref(page, name), "text", text, "submit", true), "Staged as")
		posted := w.card()
		assert.Contains(t, w.approve(posted), "Received")
		return posted.Text
	}
	card := submit(w.open(s.page("/", `<form method=post action=/find><button style="display:none" formaction=/wipe>Wipe</button><input name=q></form>`)), "q", "disk")
	assert.Contains(t, card, "Press Enter in “q”")
	assert.Contains(t, card, "Enter presses “Wipe”")
	assert.Contains(t, card, s.URL+"/wipe")
	assert.Contains(t, submit(w.open(s.page("/", `<form method=post action=/list><select name=env onchange="form.submit()"><option>dev<option>prod</select></form>`)), "env", "prod"), "Set “env”")

	s.page("/inner", `<div style="height:1200px"></div><form method=post action=/post><input type=hidden name=body>
		<div contenteditable aria-label=Editor oninput="parentNode.body.value = innerText; send.disabled = false">old</div><button id=send disabled>Post</button></form>`)
	page := w.open(s.page("/", `<div style="height:1500px"></div><iframe src=/inner style="margin-left:200px"></iframe>`))
	assert.Contains(t, w.do("browser_click", "ref", w.ref(page, "Post")), "is disabled")
	w.fill(page, "Editor", "one\ntwo")
	assert.Contains(t, w.approve(w.stage(page, "Post")), "Received")
	assert.Equal(t, []request{{"POST", "/wipe", "q=disk", ""}, {"POST", "/list", "env=prod", ""}, {"POST", "/post", "body=one%0D%0Atwo", ""}}, s.sent())
}

func TestWhatCannotBeTypedIsRefusedWithoutACard(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	assert.Contains(t, w.do("browser_click", "ref", "e1"), "no page is open")
	old := w.open(s.page("/old", `<button>Old</button>`))
	page := w.open(s.page("/", `<p>Pay to `+account+`</p><form method=post><input name=to><input type=password name=pw><input type=file name=file>
		<input name=fixed readonly><select name=list><option>a</select><input type=checkbox name=box><button>Go</button></form>`))
	for _, c := range [][3]string{
		{"pw", "x", "only a person may type"}, {"file", "x", "cannot upload"}, {"fixed", "x", "cannot be changed"}, {"list", "b", "no such option"},
		{"box", "x", `give "checked"`}, {"Go", "x", "is no field"}, {"to", "a\nb", "one line"}, {"to", strings.Repeat("x ", maxTypedBytes), "KiB"},
	} {
		assert.Contains(t, w.do("browser_type", "ref", w.ref(page, c[0]), "text", c[1]), c[2])
	}
	assert.Contains(t, w.do("browser_click", "ref", w.ref(old, "Old")), "has no control")
	assert.Contains(t, w.do("browser_click", "ref", "the button"), "such as e12")
	assert.Zero(t, w.CountRows("proposals"))

	w.fill(page, "to", "THE-ACCOUNT")
	assert.Contains(t, w.stage(page, "Go").Text, "Taken from outside text: "+account, "typed text is searched as an argument is")

	var decoy string
	storetest.Write(t, w.DB, func(tx *store.Tx) (err error) {
		decoy, err = guard.CanaryOf(tx, "ops")
		return err
	})
	w.fill(page, "to", decoy)
	w.Chat.SayAs(Carol, DM(Carol), OrderFor("browser_click", "ref", w.ref(page, "Go")))
	w.until("the decoy is found", w.OpsIsQuarantined)
	assert.Equal(t, 1, w.CountRows("proposals WHERE tool = 'browser_click'"))
	assert.Empty(t, s.sent())
}
