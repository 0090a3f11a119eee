package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model"
	"countersign/engine/model/modeltest"
)

const (
	hookSecret = "only-the-sender-knows-this"

	poolIsFull = "pool exhausted: 100 of 100"
	theReason  = "The pool is at 100 of 100. Expect 10 s of downtime."
	theReport  = "The pool was full, so I restarted the service."
)

// anAlert is what Alertmanager sends, with the status left open.
const anAlert = `{"version":"4","groupKey":"{}:{alertname=\"DBErrors\"}","status":%[1]q,"commonLabels":{"alertname":"DBErrors","service":"db"},
"alerts":[{"status":%[1]q,"labels":{"alertname":"DBErrors","service":"db"},"startsAt":"2026-01-05T03:02:00Z"}]}`

// withWebhook defines a webhook of a kind, under that kind's name, that reports to #ops.
func withWebhook(kind string, lines ...string) option {
	return func(s *setup) {
		s.tables["ingress"] = set("listen", anyPort) + "\n"
		withConfig("webhooks."+kind, append(lines, set("kind", kind), set("secret", hookSecret), set("report_to", "rocketchat:#ops"))...)(s)
	}
}

// startOnCall starts an instance whose agent answers a webhook as one on call would: it reads the status and then the
// logs, proposes a restart, and reports. It also returns the services that have been restarted.
func startOnCall(t *testing.T, kind string) (in *instance, restarted func() []string) {
	restart, restarted := withRestart(t, `echo "$1 is up"`)
	reads := func(name, output string) option {
		return withConfig("runbooks."+name, fmt.Sprintf("command = ['echo', %q]", output), "read_only = true")
	}
	in = newInstance(t, restart, reads("status", "active (running)"), reads("logs", poolIsFull),
		withAgent("ops", `tools = ["runbook:status", "runbook:logs", "runbook:restart"]`),
		withWebhook(kind, set("instruction", "Find the cause, propose a fix, and report.")))
	in.model.Respond(func(r modeltest.Request) modeltest.Response {
		switch last := r.Last(); {
		case strings.Contains(last.Content, "db is up"):
			return modeltest.Say(theReport)
		case last.Role == model.RoleUser:
			return modeltest.CallTool("runbook_status", nil)
		case strings.Contains(last.Content, "active (running)"):
			return modeltest.CallTool("runbook_logs", nil)
		case strings.Contains(last.Content, poolIsFull):
			return modeltest.Response{Text: theReason, Calls: []model.Call{modeltest.Call("runbook_restart", map[string]string{"service": "db"})}}
		}
		return modeltest.Say("")
	})
	in.start()
	return in, restarted
}

type webhookState struct {
	Name, URL, State, Cause string
	Deliveries              int
}

// webhookURL waits until the service's one webhook is served.
func (in *instance) webhookURL() (url string) {
	in.t.Helper()
	in.service.waitForText(&in.service.stderr, "webhooks are served")
	address := regexp.MustCompile(`webhooks are served" address=(\S+)`).FindAllStringSubmatch(in.service.stderr.String(), -1)
	waitFor(in.t, "the webhook's address", func() bool {
		url = cliJSON[[]webhookState](in, "webhooks", "list")[0].URL
		return strings.Contains(url, address[len(address)-1][1])
	})
	return url
}

// postDelivery delivers a body with the token, and returns the status and the outcome. Without an answer, the status is 0.
func postDelivery(ctx context.Context, url, body string) (status int, outcome string) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	request.Header.Set("Authorization", "Bearer "+hookSecret)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	var answer struct{ Outcome string }
	if err := json.NewDecoder(io.LimitReader(response.Body, 1<<16)).Decode(&answer); err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, answer.Outcome
}

func (in *instance) deliver(body string) (outcome string) {
	in.t.Helper()
	status, outcome := postDelivery(in.t.Context(), in.webhookURL(), body)
	require.Contains(in.t, []int{http.StatusOK, http.StatusAccepted}, status, outcome)
	return outcome
}

func TestTheWebhooksListenerFollowsTheSettings(t *testing.T) {
	in := start(t)
	assert.NotRegexp(t, "ingress|Webhook |webhooks are served", strings.Join(in.doctor(), "\n")+in.cli("status")+in.service.stderr.String())

	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", anyPort)
	require.NoError(t, err)
	hook := withWebhook("json", set("instruction", "Look."))
	in.reloads(func() {
		in.configure(hook, func(s *setup) { s.tables["ingress"] = set("listen", taken.Addr().String()) + "\n" })
	})
	in.waitForNotice("No delivery can arrive")
	assert.Contains(t, in.cliError("doctor")+in.processes[len(in.processes)-1].stdout.String(), "change ingress.listen")
	assert.Equal(t, "down", cliJSON[[]webhookState](in, "webhooks", "list")[0].State)

	require.NoError(t, taken.Close())
	in.waitForNotice("Webhooks are served again")
	url := in.webhookURL()
	assert.Equal(t, "started", in.deliver(`{"title":"<b>Disk</b> @all"}`))
	assert.False(t, in.carol.inRocketchat(in.rc.Room()).waitForText("<b>Disk</b>").Pings)
	status, _ := postDelivery(t.Context(), strings.Replace(url, "/webhooks/json", "/api/v1/tasks", 1), "{}")
	assert.Equal(t, http.StatusNotFound, status)
	assert.Contains(t, in.cli("doctor"), "It takes json: 1 received")

	in.reloads(func() { in.configure() })
	waitFor(t, "the port to close", func() bool {
		status, _ := postDelivery(t.Context(), url, "{}")
		return status == 0
	})
}

func TestWebhooksTestReplaysAFile(t *testing.T) {
	in, restarted := startOnCall(t, "alertmanager")
	in.writeFile("firing.json", "\ufeff"+strings.ReplaceAll(fmt.Sprintf(anAlert, "firing"), "\n", "\r\n"))
	in.writeFile("resolved.json", fmt.Sprintf(anAlert, "resolved"))
	in.writeFile("broken.json", `{"status": "firing",}`)
	assert.Contains(t, in.cliError("webhooks", "test", "alertmanger", in.path("firing.json")), `did you mean "alertmanager"`)
	assert.Contains(t, in.cliError("webhooks", "test", "alertmanager", in.path("broken.json")), "invalid character '}'")

	assert.Regexp(t, `(?s)Test: DBErrors.*it makes a new task.*nothing was stored`, in.cli("webhooks", "test", "alertmanager", in.path("firing.json"), "--dry-run"))
	assert.Empty(t, in.audited("task.created"))

	assert.Regexp(t, `Task: +t1`, in.cli("webhooks", "test", "alertmanager", in.path("firing.json")))
	card := in.alice.telegram().waitForCard()
	assert.Contains(t, card.Text, "For a test of alert DBErrors")
	assert.Regexp(t, `(?s)by the webhook alertmanager.*Payload:.*"service":"db"`, in.cli("task", "show", "t1"))
	assert.Equal(t, "operator", in.audited("webhook.received")[0].Actor)

	assert.Equal(t, "ignored", in.deliver(fmt.Sprintf(anAlert, "resolved")), "a real delivery does not meet the test's event")
	assert.Contains(t, in.cli("webhooks", "test", "alertmanager", in.path("resolved.json")), "it closes its event")
	in.alice.telegram().waitForText("the alert has resolved")
	assert.Empty(t, restarted())
}

func TestAWebhookCallsARunbookThroughTheGate(t *testing.T) {
	restart, restarted := withRestart(t, `echo "$1 is up"`)
	auto := withConfig("policy", set("runbook_restart", "auto"))
	in := start(t, restart, auto, withWebhook("json", set("run", "restart service={service}")))
	room, asked := in.carol.inRocketchat(in.rc.Room()), len(in.model.Requests())

	in.deliver(`{"service":"db"}`)
	card := in.alice.telegram().waitForCard()
	assert.Empty(t, restarted(), "a value from the payload is foreign text, whatever the policy")
	in.alice.telegram().press(card, "Approve")
	room.waitForText("db is up")

	in.deliver(`{"service":"db service=nginx"}`)
	room.waitForText("service must be one of nginx, db")
	status, _ := postDelivery(t.Context(), in.webhookURL(), `{}`)
	assert.Equal(t, http.StatusUnprocessableEntity, status)
	in.waitForNotice("it has no field service")

	in.reloads(func() { in.configure(restart, auto, withWebhook("json", set("run", "restart service=nginx"))) })
	in.deliver(`{"service":"ignored"}`)
	room.waitForText("nginx is up")
	assert.Equal(t, []string{"db", "nginx"}, restarted())
	assert.Len(t, in.model.Requests(), asked)

	in.stop()
	in.configure(restart, withWebhook("json", set("run", "restart servce={service}")))
	assert.Regexp(t, `webhooks.json.run: .*servce`, in.cliError("webhooks", "list"))
}

func TestAKillLosesNoAcknowledgedDelivery(t *testing.T) {
	note := withConfig("runbooks.note", `command = ["true"]`)
	in := newInstance(t, note, withConfig("policy", set("runbook_note", "auto")), withWebhook("json", set("run", "note"), "max_tasks = 1000"))
	random := rand.New(rand.NewPCG(1, 0))
	var next, acknowledged atomic.Int32
	// Each sender repeats its delivery, through any number of kills, until that is acknowledged.
	unacknowledged := make([]int32, 4)
	const kills = 12
	for round := range kills + 1 {
		in.boot()
		url, until := in.webhookURL(), acknowledged.Load()+5+random.Int32N(20)
		var senders sync.WaitGroup
		var kill sync.Once
		for i := range unacknowledged {
			senders.Go(func() {
				for round < kills || unacknowledged[i] != 0 {
					if unacknowledged[i] == 0 {
						unacknowledged[i] = next.Add(1)
					}
					if status, _ := postDelivery(t.Context(), url, fmt.Sprintf(`{"title":"n%d"}`, unacknowledged[i])); status/100 != 2 {
						return
					}
					unacknowledged[i] = 0
					if acknowledged.Add(1) >= until && round < kills {
						kill.Do(func() { time.AfterFunc(time.Duration(random.IntN(3000))*time.Microsecond, in.service.kill) })
					}
				}
			})
		}
		senders.Wait()
		if round < kills {
			in.kill()
		}
	}
	require.Equal(t, next.Load(), acknowledged.Load())

	tasks := map[string]int{}
	for _, each := range cliJSON[[]struct{ Title string }](in, "task", "list", "--all", "--limit", "0") {
		tasks[each.Title]++
	}
	for n := range next.Load() {
		assert.Equal(t, 1, tasks[fmt.Sprint("n", n+1)], "tasks for delivery %d", n+1)
	}
	assert.Contains(t, in.cli("audit", "verify"), "The audit is intact")
	t.Logf("%d deliveries through %d kills", next.Load(), kills)
}

func TestTheOnCallGuideCanBePasted(t *testing.T) {
	guide, err := os.ReadFile("../../../docs/guide/on-call.md")
	require.NoError(t, err)
	in := newInstance(t)
	settings, agent := in.readFile("countersign.toml"), ""
	for _, block := range regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllStringSubmatch(string(guide), -1) {
		if strings.HasPrefix(block[1], "# agents/ops/agent.toml") {
			agent = block[1]
		} else {
			settings += block[1]
		}
	}
	require.Contains(t, agent, "runbook:restart")
	in.writeFile("countersign.toml", settings)
	in.writeFile("agents/ops/agent.toml", agent)
	assert.Contains(t, in.cli("webhooks", "list"), "http://127.0.0.1:8738/webhooks/alerts")
	assert.Regexp(t, `(?s)kubectl.*systemctl`, in.cli("runbooks", "list"))
}
