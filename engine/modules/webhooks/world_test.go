package webhooks

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"countersign/channel/channeltest"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
	"countersign/engine/module"
	"countersign/engine/settings"
)

const token = "the-webhooks-own-token"

// alertsHook is the webhook that most tests use.
const alertsHook = `[webhooks.alerts]
kind = "alertmanager"
secret = "` + token + `"
instruction = "Find the cause."
report_to = "chat:room"
`

// hookOf returns the table of a webhook named after its kind.
func hookOf(kind string, lines ...string) string {
	return fmt.Sprintf("[webhooks.%s]\nkind = %[1]q\nsecret = %q\ninstruction = 'Look at it.'\nreport_to = 'chat:room'\n%s\n", kind, token, strings.Join(lines, "\n"))
}

// A world is an instance whose handler is called directly, as a socket would stop the fake clock.
type world struct {
	*World
	t       *testing.T
	handler *handler
}

// parse reads the two tables as the program does.
func parse(content string, toolsets ...module.Toolset) (instance.Tables, error) {
	file, err := settings.Parse("countersign.toml", []byte(content))
	if err != nil {
		return nil, err
	}
	decoded := struct {
		Webhooks Config  `toml:"webhooks"`
		Ingress  Ingress `toml:"ingress"`
	}{Ingress: Ingress{Listen: off, PerMinute: 1_000_000}}
	if err := file.Decode(&decoded); err != nil {
		return nil, err
	}
	c := module.ConfigContext{File: file, Tables: instance.Tables{&decoded.Webhooks, &decoded.Ingress}, Toolsets: toolsets}
	if err := (Ingress{}).CheckConfig(c); err != nil {
		return nil, err
	}
	return c.Tables, Module{}.CheckConfig(c)
}

// inWorld runs a test whose model proposes one deploy for each task, and reports on whatever else it is told.
func inWorld(t *testing.T, config string, test func(*world)) {
	InWorld(t, module.Set{Module{}}, func(t *testing.T, inner *World) {
		w := &world{World: inner, t: t}
		w.configure(config)
		w.SetScript(proposeDeploy)
		test(w)
	})
}

func proposeDeploy(_ context.Context, r model.Request) (model.Reply, error) {
	switch last := r.Messages[len(r.Messages)-1].Content; {
	case strings.Contains(last, "comes from the webhook"):
		_, id, _ := strings.Cut(last, "Task ")
		reply := Says("The pool is full.")
		reply.Message.Calls = []model.Call{{ID: "c1", Name: "deploy", Arguments: fmt.Sprintf(`{"target":%q}`, strings.Fields(id)[0])}}
		return reply, nil
	case strings.HasPrefix(last, "Staged"), strings.Contains(last, "something new"):
		return Says(""), nil
	}
	return Says("My report."), nil
}

func (w *world) answerAtOnce() {
	w.SetScript(func(context.Context, model.Request) (model.Reply, error) { return Says("My report."), nil })
}

func (w *world) configure(content string) {
	tables, err := parse(content)
	require.NoError(w.t, err)
	w.ChangeSettings(func(s *instance.Settings) { s.Tables = tables })
	w.DB.WakeAll()
	synctest.Wait()
}

// A reply is what a sender gets.
type reply struct {
	Status int
	receipt
	Error string
}

// send makes a request with these headers' names and values in turn, and does not wait for the work that follows.
func (w *world) send(method, path, body string, headers ...string) reply {
	if w.handler == nil || w.handler.host != w.Host {
		w.handler = newHandler(w.Host)
	}
	r := httptest.NewRequestWithContext(w.t.Context(), method, path, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	recorded := httptest.NewRecorder()
	w.handler.ServeHTTP(recorded, r)
	got := reply{Status: recorded.Code}
	require.NoError(w.t, json.Unmarshal(recorded.Body.Bytes(), &got))
	return got
}

// deliver posts with the bearer token, and lets everything settle.
func (w *world) deliver(webhook, body string, headers ...string) reply {
	defer synctest.Wait()
	return w.send(http.MethodPost, "/webhooks/"+webhook, body, append([]string{"Authorization", "Bearer " + token}, headers...)...)
}

// room returns the posts in the room.
func (w *world) room() []channeltest.Post { return w.Chat.Posts(Room) }

// An alert is one of a group. It fires, and began at midnight, unless it says otherwise.
type alert struct {
	service, status, startsAt, summary string
}

// group writes a payload as Alertmanager does.
func group(name string, alerts ...alert) string {
	status, common := "resolved", map[string]string{"alertname": name, "severity": "page"}
	var list []any
	for _, a := range alerts {
		if a.status == "" {
			a.status, status = "firing", "firing"
		}
		if a.startsAt == "" {
			a.startsAt = "2000-01-01T00:00:00Z"
		}
		list = append(list, map[string]any{
			"status": a.status, "startsAt": a.startsAt, "annotations": map[string]string{"summary": a.summary},
			"labels": map[string]string{"alertname": name, "severity": "page", "service": a.service},
		})
	}
	annotations := map[string]string{}
	if len(alerts) == 1 {
		common["service"], annotations["summary"] = alerts[0].service, alerts[0].summary
	}
	return encode(map[string]any{
		"version": "4", "groupKey": `{}:{alertname="` + name + `"}`, "truncatedAlerts": 0, "status": status,
		"commonLabels": common, "commonAnnotations": annotations, "alerts": list,
	})
}

var (
	firing     = group("CheckoutErrors", alert{service: "checkout", summary: "12% of checkouts fail"})
	isResolved = group("CheckoutErrors", alert{service: "checkout", status: "resolved"})
)
