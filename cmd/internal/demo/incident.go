package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"countersign/cmd/internal/config"
	"countersign/engine/model"
	"countersign/engine/module"
	"countersign/store"
)

func isIncident(r model.Request) bool {
	return slices.ContainsFunc(r.Messages, func(m model.Message) bool { return strings.Contains(m.Content, "comes from the webhook") })
}

// workOnIncident takes the next step, going by what it was last told.
func workOnIncident(r model.Request) model.Message {
	call := func(reason string, runbooks ...string) model.Message {
		m := model.Message{Role: model.RoleAssistant, Content: reason}
		for _, name := range runbooks {
			m.Calls = append(m.Calls, model.Call{ID: fmt.Sprint(name, len(r.Messages)), Name: "runbook_" + name, Arguments: `{"service":"checkout"}`})
		}
		return m
	}
	switch last := r.Messages[len(r.Messages)-1].Content; {
	case strings.HasPrefix(last, "Staged"): // the card says it all
		return call("")
	case strings.Contains(last, "has been restarted"):
		return call("", "status")
	case strings.Contains(last, " 0% of requests fail"):
		return call(label + "checkout had run out of database connections. I restarted it, and no requests fail now.")
	case strings.Contains(last, "the pool is at"):
		return call("The pool is at 100 of 100. Expect 10 s of downtime.", "restart")
	case strings.Contains(last, "comes from the webhook"):
		return call("", "status", "logs")
	}
	return call(label + "checkout has run out of database connections. I have not restarted it, so requests still fail.")
}

const (
	poll = 100 * time.Millisecond
	// startLimit is how long the webhook may take to be served.
	startLimit = 10 * time.Second
	// evaluation is how long after the restart the alert resolves.
	evaluation = 2 * time.Second
)

const alert = `{"groupKey": "demo", "status": %[1]q, "commonLabels": {"alertname": "CheckoutErrors", "service": "checkout"},
"commonAnnotations": {"summary": "12%% of checkouts fail"},
"alerts": [{"status": %[1]q, "labels": {"alertname": "CheckoutErrors", "service": "checkout"}, "startsAt": %[2]q}]}`

// Monitor stands in for Alertmanager. It fires the alert, closes fired, and resolves the alert once the service has been restarted.
func Monitor(ctx context.Context, h *module.Host, home config.Home, fired chan<- struct{}) {
	began := time.Now()
	send := func(status string) error {
		return deliver(ctx, h, home, fmt.Sprintf(alert, status, began.Format(time.RFC3339)))
	}
	err := send("firing")
	for err != nil && time.Since(began) < startLimit && store.Sleep(ctx, poll) {
		err = send("firing")
	}
	close(fired)
	for err == nil && store.Sleep(ctx, poll) {
		if _, absent := os.Stat(home.Path(restartedFile)); absent == nil && store.Sleep(ctx, evaluation) {
			err = send("resolved")
			break
		}
	}
	if err != nil && ctx.Err() == nil {
		slog.Error("the demo's alert could not be sent", "error", err)
	}
}

func deliver(ctx context.Context, h *module.Host, home config.Home, body string) error {
	url, err := webhookURL(h)
	if err != nil {
		return err
	}
	token, err := os.ReadFile(home.Path(tokenFile))
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+string(token))
	response, err := (&http.Client{Timeout: startLimit}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the webhook answered %s", response.Status)
	}
	return nil
}

// webhookURL reads the address from the status, as `countersign status --json` would give it.
func webhookURL(h *module.Host) (string, error) {
	statuses, err := h.Statuses(h.DB, true)
	if err != nil {
		return "", err
	}
	var webhooks []struct{ URL string }
	for _, s := range statuses {
		if data, err := json.Marshal(s.Data); err == nil && s.Key == "webhooks" && json.Unmarshal(data, &webhooks) == nil && len(webhooks) > 0 {
			return webhooks[0].URL, nil
		}
	}
	return "", errors.New("this build has no webhooks")
}
