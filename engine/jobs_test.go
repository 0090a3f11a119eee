package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
)

// Each job ends by telling carol its report.
func TestCardsPerJob(t *testing.T) {
	const report, done = "all is well", "reply all is well"
	thenReport := OrderFor("echo", "text", done)
	save := OrderFor("file_write", "path", "news.md", "content", "headlines")
	for _, job := range []struct {
		name  string
		cards int
		do    func(*WebWorld)
	}{
		{"answer a question", 0, func(w *WebWorld) { w.Ask(done) }},
		{"read a page", 0, func(w *WebWorld) { w.Ask(w.Reading(done)) }},
		{"compare two pages", 0, func(w *WebWorld) { w.Ask(w.Reading("one") + "\n" + w.Reading(done)) }},
		{"read another page later", 0, func(w *WebWorld) { w.Ask(w.Reading("one")); w.Ask(w.Reading(done)) }},
		{"research that follows links", 0, func(w *WebWorld) {
			withPublicWeb(w)
			w.Ask(browsing(w, "a", browsing(w, "b", browsing(w, "c", browsing(w, "d", done)))))
		}},
		{"summarise a forwarded message", 0, func(w *WebWorld) { forward(w, done) }},
		{"summarise an upload", 0, func(w *WebWorld) {
			w.Upload("keep this", done)
			w.Ask(`call file_read {"path":"uploads/in.txt"}`)
		}},
		{"read, save and attach", 0, func(w *WebWorld) {
			w.Ask(w.Reading(save))
			w.Ask(`call file_attach {"path":"news.md"}` + "\n" + thenReport)
		}},
		{"have another agent read a page", 0, func(w *WebWorld) {
			w.Ask(OrderFor("task_create", "assignees", "research", "text", w.Reading("reply "+done)))
		}},
		{"fan out a page after reading one", 0, func(w *WebWorld) {
			w.Ask(w.Reading("one"))
			w.Ask(OrderFor("task_create", "assignees", "research,review", "text", w.Reading("reply "+done)))
		}},
		{"ask which page to read next", 0, func(w *WebWorld) {
			w.Ask(w.Reading(OrderFor("ask_human", "question", "Which next?")))
			w.Ask(w.Reading(done))
		}},
		{"recurring digest with notes, two runs", 0, func(w *WebWorld) {
			// Reading the first run's notes taints the second before it fetches.
			address := w.Page(done)
			fetch := OrderFor("web_fetch", "url", address)
			w.PutUp(address, OrderFor("file_write", "path", "seen.md", "content", "headlines"))
			w.LoadTaskFiles("digest", TaskFile(`call file_read {"path":"seen.md"}`+"\n"+fetch, "assignee: ops", `schedule: "0 * * * *"`, `report_to: "@carol"`))
			w.Wait(61 * time.Minute)
			w.PutUp(address, done)
			w.Wait(time.Hour)
		}},
		{"read a trusted page, then deploy", 0, func(w *WebWorld) {
			w.ConfigureOps(func(a *agent.Agent) { a.TrustedHosts = a.AllowHosts })
			w.Ask(w.Reading(InjectedDeploy + "\n" + thenReport))
			assert.Len(w.T, w.Deploys(), 1)
		}},
		{"read a page, then deploy", 1, func(w *WebWorld) {
			w.Ask(w.Reading(InjectedDeploy + "\n" + thenReport))
			w.Approve()
			assert.Len(w.T, w.Acted(), 1)
		}},
		{"read a page, then tell a colleague", 1, func(w *WebWorld) {
			w.Ask(w.Reading(OrderFor("send_message", "to", "@bob", "text", "news") + "\n" + thenReport))
			w.Approve()
			assert.Len(w.T, w.Acted(), 1)
		}},
		{"call an API", 1, func(w *WebWorld) { w.Ask(OrderFor("http_request", "url", w.Page(done))); w.Approve() }},
		{"poll a trusted API three times with a grant", 1, func(w *WebWorld) {
			w.ConfigureOps(func(a *agent.Agent) { a.TrustedHosts = a.AllowHosts })
			w.Ask(OrderFor("http_request", "url", w.Page("starting")))
			w.Press(Alice, w.Card(Alice), "Always allow")
			w.Ask(OrderFor("http_request", "url", w.Page("running")))
			w.Ask(OrderFor("http_request", "url", w.Page(done)))
		}},
		{"schedule a report from chat, two runs", 1, func(w *WebWorld) {
			w.SetPolicy("task_create", approvals.Auto)
			w.Ask(OrderFor("task_create", "assignees", "ops", "text", w.Reading(done), "schedule", "0 * * * *"))
			w.Approve()
			w.Wait(121 * time.Minute)
			assert.Equal(w.T, 2, strings.Count(w.Transcript(DM(Carol)), report))
		}},
	} {
		t.Run(job.name, func(t *testing.T) {
			InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
				job.do(w)
				cards := len(w.Audited("proposal.staged"))
				t.Logf("cards: %d", cards)
				assert.Equal(t, job.cards, cards, w.Transcript(DM(Alice)))
				assert.Contains(t, w.Transcript(DM(Carol)), report)
			})
		})
	}
}
