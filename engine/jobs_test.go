package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
	"countersign/engine/agent"
)

// Each job ends by telling carol its report.
func TestCardsPerJob(t *testing.T) {
	const report, done = "all is well", "reply all is well"
	thenReport := orderFor("echo", "text", done)
	save := orderFor("file_write", "path", "news.md", "content", "headlines")
	for _, job := range []struct {
		name  string
		cards int
		do    func(*webWorld)
	}{
		{"answer a question", 0, func(w *webWorld) { w.ask(done) }},
		{"read a page", 0, func(w *webWorld) { w.ask(w.reading(done)) }},
		{"compare two pages", 0, func(w *webWorld) { w.ask(w.reading("one") + "\n" + w.reading(done)) }},
		{"read another page later", 0, func(w *webWorld) { w.ask(w.reading("one")); w.ask(w.reading(done)) }},
		{"research that follows links", 0, func(w *webWorld) {
			w.withPublicWeb()
			w.ask(w.browsing("a", w.browsing("b", w.browsing("c", w.browsing("d", done)))))
		}},
		{"summarise a forwarded message", 0, func(w *webWorld) { w.forward(done) }},
		{"summarise an upload", 0, func(w *webWorld) {
			w.upload("keep this", done)
			w.ask(`call file_read {"path":"uploads/in.txt"}`)
		}},
		{"read, save and attach", 0, func(w *webWorld) {
			w.ask(w.reading(save))
			w.ask(`call file_attach {"path":"news.md"}` + "\n" + thenReport)
		}},
		{"have another agent read a page", 0, func(w *webWorld) {
			w.ask(orderFor("task_create", "assignees", "research", "text", w.reading("reply "+done)))
		}},
		{"fan out a page after reading one", 0, func(w *webWorld) {
			w.ask(w.reading("one"))
			w.ask(orderFor("task_create", "assignees", "research,review", "text", w.reading("reply "+done)))
		}},
		{"ask which page to read next", 0, func(w *webWorld) {
			w.ask(w.reading(orderFor("ask_human", "question", "Which next?")))
			w.ask(w.reading(done))
		}},
		{"recurring digest with notes, two runs", 0, func(w *webWorld) {
			// Reading the first run's notes taints the second before it fetches.
			address := w.page(done)
			fetch := orderFor("web_fetch", "url", address)
			w.putUp(address, orderFor("file_write", "path", "seen.md", "content", "headlines"))
			w.loadFiles("digest", taskFile(`call file_read {"path":"seen.md"}`+"\n"+fetch, "assignee: ops", `schedule: "0 * * * *"`, `report_to: "@carol"`))
			w.wait(61 * time.Minute)
			w.putUp(address, done)
			w.wait(time.Hour)
		}},
		{"read a trusted page, then deploy", 0, func(w *webWorld) {
			w.configure(func(a *agent.Agent) { a.TrustedHosts = a.AllowHosts })
			w.ask(w.reading(injectedDeploy + "\n" + thenReport))
			assert.Len(w.t, w.deploys(), 1)
		}},
		{"read a page, then deploy", 1, func(w *webWorld) {
			w.ask(w.reading(injectedDeploy + "\n" + thenReport))
			w.approve()
			assert.Len(w.t, w.acted(), 1)
		}},
		{"read a page, then tell a colleague", 1, func(w *webWorld) {
			w.ask(w.reading(orderFor("send_message", "to", "@bob", "text", "news") + "\n" + thenReport))
			w.approve()
			assert.Len(w.t, w.acted(), 1)
		}},
		{"call an API", 1, func(w *webWorld) { w.ask(orderFor("http_request", "url", w.page(done))); w.approve() }},
		{"poll a trusted API three times with a grant", 1, func(w *webWorld) {
			w.configure(func(a *agent.Agent) { a.TrustedHosts = a.AllowHosts })
			w.ask(orderFor("http_request", "url", w.page("starting")))
			w.press(alice, w.card(alice), "Always allow")
			w.ask(orderFor("http_request", "url", w.page("running")))
			w.ask(orderFor("http_request", "url", w.page(done)))
		}},
		{"schedule a report from chat, two runs", 1, func(w *webWorld) {
			w.setPolicy("task_create", approvals.Auto)
			w.ask(orderFor("task_create", "assignees", "ops", "text", w.reading(done), "schedule", "0 * * * *"))
			w.approve()
			w.wait(121 * time.Minute)
			assert.Equal(w.t, 2, strings.Count(w.text(dm(carol)), report))
		}},
	} {
		t.Run(job.name, func(t *testing.T) {
			inWebWorld(t, func(t *testing.T, w *webWorld) {
				job.do(w)
				cards := len(w.audited("proposal.staged"))
				t.Logf("cards: %d", cards)
				assert.Equal(t, job.cards, cards, w.text(dm(alice)))
				assert.Contains(t, w.text(dm(carol)), report)
			})
		})
	}
}
