package browser

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/module"
	"countersign/engine/modules/browser/internal/chromium"
	"countersign/store/health"
)

func TestABrowserEndsWhenIdleAndWithItsSettingsAndTheService(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	opened := func() *session {
		w.open(s.URL)
		return w.pool().agentSessions("ops")[0]
	}
	assert.Empty(t, w.pool().open(""))
	idle := opened()
	w.configure(func(c *Config) { c.Idle = time.Second })
	w.until("the idle one ends", func() bool { return len(w.pool().allSeats()) == 0 })
	require.ErrorIs(t, idle.browser.Ended(), errDone)
	assert.Contains(t, w.do("browser_read"), "closed after 1s without a call")

	w.configure(func(c *Config) { c.Idle = patience })
	revoked := opened()
	w.ConfigureOps(func(a *agent.Agent) { a.AllowHosts = nil })
	w.until("it loses its hosts", func() bool { return revoked.browser.Ended() != nil })
	assert.Contains(t, w.do("browser_read"), "settings have changed")

	w.allow(s)
	last := opened()
	w.restart()
	assert.ErrorIs(t, last.browser.Ended(), errStopping)
}

func TestBrowsersAreLimitedInNumber(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	w.configure(func(c *Config) { c.MaxOpen = 1 })
	w.open(s.URL)
	assert.Contains(t, w.as(Bob, "browser_open", "url", s.URL), "Received", "one without a run gives way")
	assert.Len(t, w.pool().agentSessions("ops"), 1)

	asked, answer := make(chan struct{}), make(chan struct{})
	w.Chat.SayAs(Bob, DM(Bob), OrderFor("browser_open", "url", s.handle("/slow", func(w http.ResponseWriter, _ *http.Request) {
		close(asked)
		<-answer
		fmt.Fprint(w, "At last")
	})))
	<-asked
	ctx, cancel := context.WithTimeout(t.Context(), roomPoll)
	defer cancel()
	require.ErrorContains(t, w.pool().makeRoom(ctx, &seat{}), "browser.max_open", "one in use does not")
	close(answer)
	assert.Contains(t, w.next(), "At last")
}

func TestAPageCannotTakeAllMemoryTimeOrTabs(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	w.configure(func(c *Config) { c.MemoryMB = 600 })
	assert.Contains(t, w.open(s.page("/memory", `<script>for (const all = []; ; ) all.push(new Uint8Array(1 << 25).fill(1))</script>`)), "limit of 600 MB of memory (browser.memory_mb)")

	assert.Contains(t, w.open(s.page("/copies", `<details id=d></details><script>const text = new Text("word ".repeat(200000));
		for (let i = 0; i < 100; i++) d.append(text.cloneNode())</script>`)), "32 MiB")

	page := w.open(s.page("/tabs", `<button onclick="for (let i = 0; i < 20; i++) window.open('/tab')">Tabs</button>`))
	s.page("/tab", `<p>A new tab</p><script>open("/tab")</script>`)
	assert.Contains(t, w.approve(w.stage(page, "Tabs")), "A new tab", "the agent follows")
	assert.LessOrEqual(t, len(s.got(func(r request) bool { return r.path == "/tab" })), chromium.MostTabs)

	w.open(s.page("/busy", `<script>addEventListener("wheel", () => { for (;;); }, {passive: false})</script><p style="height:9000px">`))
	busy := w.pool().agentSessions("ops")[0]
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := busy.scrollTo(ctx, 2)
	require.ErrorIs(t, err, chromium.ErrHung)
	assert.Contains(t, w.open(s.URL), "Received", "the next page has a new browser")
}

func TestATabPastTheLimitIsClosed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	for n := 1; n <= chromium.MostTabs+1; n++ {
		s.page(fmt.Sprint("/", n), fmt.Sprintf(`<p>Tab %d</p><button onclick="window.open('/%d')">Next</button>`, n, n+1))
	}
	page := w.open(s.URL + "/1")
	for n := 2; n <= chromium.MostTabs+1; n++ { // Chromium lets one click open one tab
		page = w.approve(w.stage(page, "Next"))
		require.Contains(t, page, fmt.Sprint("Tab ", min(n, chromium.MostTabs)))
	}
}

func TestWithoutChromiumTheToolAndDoctorGiveTheRemedy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	check := func() health.Result {
		results := Module{}.Checks(t.Context(), module.Exam{Settings: w.Settings(), DB: w.DB})
		require.Len(t, results, 1)
		return results[0]
	}
	assert.Contains(t, check().Detail, "Chromium starts")
	w.configure(func(c *Config) { c.Program = "/usr/lib/no-such-chromium" })
	assert.Contains(t, w.open("https://example.com"), "the browser does not work: browser.program names no program")
	assert.Contains(t, check().Remedy, "remove it")
	w.configure(func(c *Config) { c.Program = "/bin/false" })
	assert.Contains(t, check().Detail, "Chromium did not start")
	w.ConfigureOps(func(a *agent.Agent) { a.Tools = nil })
	assert.Empty(t, Module{}.Checks(t.Context(), module.Exam{Settings: w.Settings(), DB: w.DB}))
}
