package browser

import (
	"fmt"
	"image/jpeg"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/internal/taint"
)

// textOf returns the page in a result, without the frame and the heading.
func textOf(t *testing.T, result string) string {
	passages, _ := taint.Unframe(result)
	require.Len(t, passages, 1, result)
	_, text, _ := strings.Cut(passages[0].Text, "\n\n")
	return strings.TrimSpace(text)
}

const sampler = `<title>Fleet</title><style>.pill::after { content: "!" } .icon::before { content: "\e900" }</style>
<nav style="display:flex;gap:9px"><div><a href="/hosts?page=2">Hosts</a></div><div><a href="https://example.com/help"><img alt="Help" width=9 height=9></a></div></nav>
<h1>Fleet <span class=pill>status</span></h1>
<div>10</div><div>20</div><p><b>1</b>0 disks, was <s>12</s>; 10<sup>3</sup> <i class=icon></i>
<span style="display:none">hidden</span><span style="visibility:hidden">unseen</span></p>
<table><tr><th>Host<th>Load<tr><td>db1<td><div>0.5</div><div>ok</div><tr><td>db2<td></table>
<ul><li>one<li><p>two</p></ul><pre>a
  b</pre>
<details><summary>More</summary><p>folded</p></details>
<form><label for=t>Title</label> <input id=t value="old"> <label><input type=checkbox checked> Urgent</label>
<input type=password value="hunter2-hunter2" placeholder=Password><input type=hidden name=h value=x>
<select aria-label=Team><option>db<option selected>web</select> <textarea name=body>a "b"</textarea> <button disabled>Send</button></form>
<div style="cursor:pointer">Reload</div><div id=host></div><p id=late></p>
<p><span role=img aria-label="Major outage">🔴</span> <i title=Paused></i> <svg width=9 height=9><title>Fine</title></svg> <progress value=97 max=100></progress>
<button><svg width=9 height=9><title>Mute</title></svg></button> <span id=listens>Details</span></p><p style="opacity:0">Saved</p>
<x-field>Host</x-field><x-field>Port</x-field>
<iframe srcdoc="<button>Inner</button>"></iframe>
<script>
host.attachShadow({mode: "closed"}).innerHTML = "<p>in the shadow</p>";
listens.addEventListener("click", () => {});
for (const field of document.querySelectorAll("x-field")) field.attachShadow({mode: "open"}).innerHTML = "<label for=in><slot></slot></label><input id=in>";
fetch("/data").then(r => r.text()).then(t => late.textContent = t)
</script>`

func TestAPageIsReadAsAPersonSeesIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	w.ConfigureOps(func(a *agent.Agent) { a.TrustedHosts = a.AllowHosts })
	s.handle("/data", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "from a script") })
	result := w.open(s.page("/", sampler))
	assert.Contains(t, result, "source: "+s.URL+"/\n")
	assert.Contains(t, result, "title: Fleet\n")
	assert.Equal(t, `[e1 link "Hosts" /hosts?page=2] [e2 link "Help" https://example.com/help]
# Fleet status!
10
20
10 disks, was ~~12~~; 10^(3)
| Host | Load
| db1 | 0.5 ok
| db2 |
- one
- two
a
  b
[e3 button "More"]
folded
Title [e4 textbox "Title" = "old"] [e5 checkbox "Urgent" = "checked"] Urgent [e6 password "Password"] [e7 select "Team" = "web" of "db" "web"] [e8 textbox "body" = "a \"b\""] [e9 button "Send" disabled]
[e10 clickable "Reload"]
in the shadow
from a script
🔴 [image: Paused] [image: Fine] [gauge: 97 of 100] [e11 button "Mute"] [e12 clickable "Details"]
[not visible: Saved]
Host [e13 textbox "Host"] Port [e14 textbox "Port"]
[e15 button "Inner"]`, textOf(t, result), "it is foreign although the host is trusted")
	assert.Equal(t, textOf(t, result), textOf(t, w.do("browser_read")), "the refs stay")

	assert.Contains(t, w.do("browser_screenshot"), "what the window shows")
	var shown int
	for _, m := range w.LatestRequest().Messages {
		for _, image := range m.Images {
			size, err := jpeg.DecodeConfig(strings.NewReader(string(image.Data)))
			require.NoError(t, err)
			shown = size.Width
		}
	}
	assert.Equal(t, 1280, shown)

	assert.Contains(t, w.as(Bob, "browser_read"), "no page is open", "another conversation does not see it")
}

func TestALongPageComesInPartsThatFitTogether(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	result := w.open(s.page("/", `<body><script>
		const build = word => document.body.innerHTML = Array.from({length: 3000}, (_, i) => "<p>" + word + " ünit " + i + "</p>").join("");
		build("first"); addEventListener("wheel", () => build("second"))</script>`))
	var whole string
	for more := regexp.MustCompile(`\n\[Bytes .* offset (\d+)\.\]`); ; {
		text := textOf(t, result)
		whole += more.ReplaceAllString(text, "")
		match := more.FindStringSubmatch(text)
		if match == nil {
			break
		}
		offset, _ := strconv.Atoi(match[1])
		result = w.do("browser_read", "offset", offset)
	}
	assert.Equal(t, NumberedCalls(3000, "first ünit %d"), whole)
	assert.Contains(t, w.do("browser_read", "offset", 1<<20), "past the end")
	assert.Contains(t, w.do("browser_read", "screen", 2), "second ünit 0", "what scrolling brings is read")
}

func TestWhatIsNoPageIsAFailure(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	status := func(code int, body string) string {
		return s.handle(fmt.Sprint("/", code), func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(code)
			fmt.Fprint(w, body)
		})
	}
	for address, want := range map[string][]string{
		status(404, "<p>No such host</p>"):         {"404 Not Found", "No such host"},
		status(500, ""):                            {"500 Internal Server Error", "no text"},
		status(401, "<p>Who?</p>"):                 {"401 Unauthorized"},
		status(204, ""):                            {"sent no page"},
		"file:///etc/passwd":                       {"must start with https://"},
		"chrome://version":                         {"must start with https://"},
		"http://127.0.0.1:1/":                      {"allow_hosts"},
		strings.Replace(s.URL, "https", "http", 1): {"400 Bad Request"},
	} {
		result := w.open(address)
		for _, each := range append(want, "Error") {
			assert.Contains(t, result, each, address)
		}
	}
}

func TestDownloadsLandInTheWorkspaceMarked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	w.giveLogin(s)
	file := func(path, name, content string) string {
		return s.handle(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Disposition", `attachment; filename="`+name+`"`)
			w.Header().Set("Content-Type", "text/csv")
			fmt.Fprint(w, content)
		})
	}
	report := file("/report", "../my report.csv", "a,b\n")
	openInRoom := func() string {
		w.Chat.SayAs(Carol, Room, w.Chat.Mention()+" "+OrderFor("browser_open", "url", report))
		return w.next()
	}
	own := regexp.MustCompile(`uploads/private/\S*my_report\.csv`).FindString(w.open(report))
	assert.Contains(t, w.do("file_read", "path", own), "a,b")
	assert.NotContains(t, w.as(Alice, "file_read", "path", own), "a,b", "a download in a direct chat is that person's")
	assert.NoDirExists(t, w.OpsPath("downloads"))

	assert.Contains(t, openInRoom(), "my_report.csv (4 bytes)")
	saved := regexp.MustCompile(`downloads/\S+-2\.csv`).FindString(openInRoom())
	assert.Equal(t, "a,b\n", w.ReadOpsFile(saved), "the first is not overwritten")
	source, err := taint.File("ops", saved).Source(w.DB)
	require.NoError(t, err)
	assert.Equal(t, "a download from "+report, source)

	page := w.open(s.page("/", `<button onclick="Object.assign(document.createElement('a'), {download: 'made.txt', href: window.URL.createObjectURL(new Blob(['x']))}).click()">Export</button>`))
	assert.Contains(t, w.approve(w.stage(page, "Export")), "Saved uploads/private/made.txt")

	assert.Contains(t, w.open(file("/dump", "dump.txt", "cookie: "+cookieValue)), "holds a cookie")
	huge := s.handle("/huge", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Disposition", "attachment")
		w.Header().Set("Content-Length", fmt.Sprint(200<<20))
		_, _ = w.Write(make([]byte, 200<<20)) // the browser hangs up
	})
	assert.Contains(t, w.open(huge), "over 100 MiB")
	w.SetPolicy("file_write", "approve")
	for _, result := range []string{w.open(report), openInRoom()} {
		assert.Contains(t, result, "cannot be written unasked")
		assert.Contains(t, result, "Error")
	}
	assert.NoFileExists(t, w.OpsPath(strings.Replace(saved, "-2", "-3", 1)))
}
