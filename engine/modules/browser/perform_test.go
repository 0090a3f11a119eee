package browser

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
)

func TestTheOutcomeIsThatOfWhatThePageSent(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	s.handle("/refused", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "Not yours", http.StatusForbidden) })
	s.handle("/gateway", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGatewayTimeout) })
	s.handle("/cut", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	s.page("/landing", `<p>Thanks</p><script>fetch("/again", {method: "POST"})</script>`)
	for path, want := range map[string]approvals.State{"/refused": approvals.Failed, "/gateway": approvals.Unknown, "/cut": approvals.Unknown, "/landing": approvals.Done} {
		page := w.open(s.page("/", `<form method=post action=`+path+`><button>Send</button></form>`))
		w.approve(w.stage(page, "Send"))
		assert.Equal(t, want, w.lastState(), path)
		assert.Len(t, s.at(path), 1, "%s is not asked twice", path)
	}
	assert.Empty(t, s.at("/again"), "the next page has no leave to send")

	page := w.open(s.page("/", `<button onclick="fetch('/script', {method: 'PUT'}); setTimeout(() => location = '/', 50)">Save</button>`))
	assert.Contains(t, w.approve(w.stage(page, "Save")), "The page sent PUT "+s.URL+"/script and the answer was 200 OK.")
}

func TestWhatAScriptSendsDecidesTheOutcome(t *testing.T) {
	n, w := onSharedInternet(t), newWorld(t)
	s, api := w.privateSite(), publicSite(t, n, "api.example.com")
	for path, status := range map[string]int{"/broken": 500, "/slow": 408} {
		for _, each := range []*site{s, api} {
			each.handle(path, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
		}
	}
	s.handle("/poll", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	for _, c := range []struct {
		atLoad, onClick string
		want            approvals.State
	}{
		{"", `post('` + api.URL + `/broken')`, approvals.Failed},
		{"", `post('` + api.URL + `/broken'); post('/save')`, approvals.Done},
		{"", `post('/broken'); post('/save')`, approvals.Unknown},
		{"", `post('/slow')`, approvals.Failed},
		{"", `post('/stats'); confirm('Sure?') && post('/delete')`, approvals.Failed},
		{"", `new WebSocket('wss://' + location.host)`, approvals.Failed},
		{"", `setTimeout(() => post('/late'), 2000)`, approvals.Done},
		{`post('/poll')`, `post('/poll'); post('/save')`, approvals.Done},
	} {
		page := w.open(s.page("/", `<script>const post = to => fetch(to, {method: "POST", mode: "no-cors"}); `+c.atLoad+`</script><button onclick="`+c.onClick+`">Go</button>`))
		outcome := w.approve(w.stage(page, "Go"))
		assert.Equal(t, c.want, w.lastState(), "%s: %s", c.onClick, outcome)
	}
	assert.Len(t, s.at("/slow"), 1, "Chromium would repeat it")
	assert.Len(t, s.at("/late"), 1)
	assert.Empty(t, s.at("/delete"))
}
