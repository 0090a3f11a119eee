package webhooks

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"countersign/engine/module"
	"countersign/store"
)

const (
	maxBodyBytes = 2 << 20
	// recordEvery is how often one cause of refusal is written down, so that a stranger cannot keep the database busy.
	recordEvery = time.Minute
)

// A handler serves /webhooks/NAME, and nothing else.
type handler struct {
	host *module.Host

	mu sync.Mutex // guards the rest
	// limiters count only authenticated requests, so that a stranger cannot use up a sender's share.
	limiters map[string]*rate.Limiter
	// recorded has the time at which each refusal, by webhook and code, was last written down.
	recorded map[[2]string]time.Time
}

func newHandler(h *module.Host) *handler {
	return &handler{host: h, limiters: map[string]*rate.Limiter{}, recorded: map[[2]string]time.Time{}}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, isWebhook := strings.CutPrefix(strings.TrimSuffix(r.URL.Path, "/"), "/webhooks/")
	hook, exists := configOf(h.host.Settings().Tables)[strings.ToLower(name)]
	isDelivery := r.Method == http.MethodPost || r.Method == http.MethodPut
	switch {
	case (!isWebhook || !exists) && !isDelivery:
		answer(w, http.StatusNotFound, failure{errNoSuchWebhook.Error()})
	case !isWebhook || !exists:
		h.refuse(w, r, "", errNoSuchWebhook)
	case !isDelivery: // most likely a person who tries the address in a browser, and reads the answer
		w.Header().Set("Allow", "POST, PUT")
		answer(w, errMethod.status, failure{errMethod.Error()})
	default:
		h.serve(w, r, hook)
	}
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request, hook Webhook) {
	got, err := h.take(w, r, hook)
	var refused *trouble
	switch {
	case err == nil && (got.Outcome == repeated || got.Outcome == ignored):
		answer(w, http.StatusOK, got)
	case err == nil:
		answer(w, http.StatusAccepted, got)
	case errors.As(err, &refused):
		h.refuse(w, r, hook.name, refused)
	default:
		slog.Error("a delivery could not be stored", "webhook", hook.name, "error", err)
		h.refuse(w, r, hook.name, refusal(http.StatusServiceUnavailable, "fault", "it could not be stored", "The service's log has the cause. Send it again afterwards."))
	}
}

// take authenticates a request and stores its effect.
func (h *handler) take(w http.ResponseWriter, r *http.Request, hook Webhook) (got receipt, err error) {
	if r.ContentLength > maxBodyBytes {
		return got, errTooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if errors.As(err, new(*http.MaxBytesError)) {
		return got, errTooLarge
	}
	if err != nil {
		return got, errCutOff
	}
	if err := verify(r, body, string(hook.Secret), kinds[hook.Kind].verifiers); err != nil {
		return got, hook.unauthenticated(err)
	}
	if !h.allow(hook.name) {
		return got, errTooFast
	}
	d, err := hook.read(request{header: r.Header, body: body}, h.host.DB.Secrets, h.host.Settings().Zone)
	if err != nil {
		return got, err
	}
	// Some senders never retry, so a delivery that has been read is stored even if its sender stops waiting.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), storeTimeout)
	defer cancel()
	err = h.host.DB.Write(ctx, func(tx *store.Tx) error {
		return h.host.Workflow.PastUnreadable(tx, func() (err error) {
			got, err = newIntake(h.host, tx, hook).receive(d)
			return err
		})
	})
	return got, err
}

func (h *handler) allow(webhook string) bool {
	perMinute := ingressOf(h.host.Settings().Tables).PerMinute
	h.mu.Lock()
	defer h.mu.Unlock()
	if limiter := h.limiters[webhook]; limiter == nil || limiter.Burst() != perMinute {
		h.limiters[webhook] = rate.NewLimiter(rate.Limit(perMinute)/60, perMinute)
	}
	return h.limiters[webhook].Allow()
}

// refuse answers the sender, and sees to it that people know of the cause.
func (h *handler) refuse(w http.ResponseWriter, r *http.Request, webhook string, t *trouble) {
	if h.isDueForRecord(webhook, t.Code) {
		slog.Warn("a delivery was refused", "webhook", webhook, "from", r.RemoteAddr, "cause", t.Cause)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), time.Second)
		defer cancel()
		if err := h.host.DB.Write(ctx, func(tx *store.Tx) error { return report(tx, h.host.Outbox, webhook, t) }); err != nil {
			slog.Error("a refusal could not be recorded", "webhook", webhook, "error", err)
		}
	}
	if t.status == http.StatusTooManyRequests || t.status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "30")
	}
	answer(w, t.status, failure{t.Error()})
}

func (h *handler) isDueForRecord(webhook, code string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	key := [2]string{webhook, code}
	if last, known := h.recorded[key]; known && time.Since(last) < recordEvery {
		return false
	}
	h.recorded[key] = time.Now()
	return true
}

type failure struct {
	Error string `json:"error"`
}

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // a sender that has gone will retry, or not
}
