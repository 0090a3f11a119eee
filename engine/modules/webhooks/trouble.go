package webhooks

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// quietPeriod is how long a trouble must have been absent before people are told of it again.
const quietPeriod = 24 * time.Hour

// A trouble is something that people must learn of once, however often it happens.
type trouble struct {
	// Code is the same for each occurrence. Cause and Remedy are sentences, and quote nothing that a sender wrote.
	Code, Cause, Remedy string
	Since, LastAt       time.Time

	// status is what a sender is answered, if the trouble is a refusal.
	status int
	// detail may quote the sender, so only the sender is told it.
	detail string
	// quiet stands in for quietPeriod, and to for the operators' addresses.
	quiet time.Duration
	to    relay.Address
}

func (t *trouble) Error() string {
	if t.detail == "" {
		return t.Cause + " " + t.Remedy
	}
	return strings.TrimSuffix(t.Cause, ".") + " (" + t.detail + "). " + t.Remedy
}

func refusal(status int, code, why, remedy string) *trouble {
	return &trouble{status: status, Code: code, Cause: "A delivery was refused, because " + why + ".", Remedy: remedy}
}

var (
	errNoSuchWebhook = refusal(http.StatusNotFound, "address", "its address names no webhook",
		"Give the sender an address that ends in /webhooks/NAME, as `countersign webhooks list` shows them.")
	errMethod    = refusal(http.StatusMethodNotAllowed, "method", "it was no POST or PUT", "Set the sender to POST.")
	errTooLarge  = refusal(http.StatusRequestEntityTooLarge, "size", fmt.Sprintf("it is over %d MiB", maxBodyBytes>>20), "Have the sender send less, as Alertmanager's max_alerts does.")
	errCutOff    = refusal(http.StatusBadRequest, "incomplete", "its body did not arrive whole within "+text.Duration(readTimeout), "Check the network, and any proxy in between.")
	errTooFast   = refusal(http.StatusTooManyRequests, "rate", "they come faster than ingress.per_minute allows", "Slow the sender down, or raise that setting.")
	errQueueFull = refusal(http.StatusServiceUnavailable, "queue", fmt.Sprintf("%d deliveries are waiting already", maxQueued),
		"Have the sender group them, narrow the webhook's `when`, or raise its max_tasks.")
)

func notJSON(err error) *trouble {
	t := refusal(http.StatusBadRequest, "json", "its body is not one JSON value in UTF-8", "Set the sender to send JSON.")
	t.detail = err.Error()
	return t
}

func wrongForm(kind string) *trouble {
	return refusal(http.StatusBadRequest, "form", "it lacks the `status` and `alerts` that "+kind+" sends",
		`Remove the sender's custom payload, or set the webhook's kind to "json".`)
}

func unusableValue(why string) *trouble {
	return refusal(http.StatusUnprocessableEntity, "value", why, "Correct the webhook's `run`, or leave such deliveries out with `when`.")
}

func (w Webhook) unauthenticated(why error) *trouble {
	switch remedy := "If the sender is yours, enter the webhook's secret " + kinds[w.Kind].proof + "."; {
	case errors.Is(why, errNoProof):
		return refusal(http.StatusUnauthorized, "no-proof", why.Error(), remedy)
	case errors.Is(why, errStaleProof):
		return refusal(http.StatusUnauthorized, "clock", why.Error(), "Check the clocks of both machines.")
	case errors.Is(why, errBadSecret):
		return refusal(http.StatusUnauthorized, "secret", why.Error(), "Store the signing secret as the sender shows it.")
	default:
		return refusal(http.StatusUnauthorized, "wrong-proof", why.Error(), remedy)
	}
}

const stormCode = "storm"

func (in intake) storm() *trouble {
	t := &trouble{
		Code: stormCode, quiet: stormWindow,
		Cause:  fmt.Sprintf("It has started %s within %s, which is its limit.", text.Count(in.hook.maxTasks(), "task"), text.Duration(stormWindow)),
		Remedy: "Further " + in.hook.noun() + "s get one task together, unless they close first. The limit is its max_tasks.",
	}
	if in.hook.call != nil {
		t.Remedy = "Further calls wait their turn, unless their events close first. The limit is its max_tasks."
	}
	if names, err := in.Workflow.Names(in.tx); err == nil {
		t.to, _ = in.hook.address(names)
	}
	return t
}

// report records a trouble of a webhook, or with "" of the listener, and tells people if it is new.
func report(tx *store.Tx, outbox *relay.Outbox, webhook string, t *trouble) error {
	known, err := tx.Changed(`UPDATE webhook_troubles SET cause = ?, remedy = ?, last_at = ? WHERE webhook = ? AND code = ? AND last_at > ?`,
		t.Cause, t.Remedy, tx.Now, webhook, t.Code, tx.Now.Add(-cmp.Or(t.quiet, quietPeriod)))
	if err != nil || known {
		return err
	}
	if err := tx.Exec(`INSERT OR REPLACE INTO webhook_troubles VALUES (?, ?, ?, ?, ?5, ?5)`, webhook, t.Code, t.Cause, t.Remedy, tx.Now); err != nil {
		return err
	}
	if err := audit.Append(tx, audit.System("ingress"), "webhook.trouble", webhook, audit.Detail{"code": t.Code, "cause": t.Cause}); err != nil {
		return err
	}
	heading := "⚠️ Webhooks"
	if webhook != "" {
		heading = "⚠️ Webhook " + webhook
	}
	content := channel.Text{relay.Lines(relay.Line(relay.Strong(heading)), relay.Line(t.Cause), relay.Line(t.Remedy))}
	return outbox.Post(tx, t.to, relay.Outgoing{Kind: relay.Notice, Text: content})
}

// forgetTrouble ends a trouble that is known to be over, and reports whether there was one.
func forgetTrouble(tx *store.Tx, webhook, code string) (bool, error) {
	return tx.Changed(`DELETE FROM webhook_troubles WHERE webhook = ? AND code = ?`, webhook, code)
}

// troublesOf returns a webhook's troubles, the latest first.
func troublesOf(q store.Querier, webhook string) ([]trouble, error) {
	return store.All(q, func(t *trouble) []any { return []any{&t.Code, &t.Cause, &t.Remedy, &t.Since, &t.LastAt} },
		`SELECT code, cause, remedy, since, last_at FROM webhook_troubles WHERE webhook = ? ORDER BY last_at DESC`, webhook)
}
