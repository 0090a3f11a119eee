package cli

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"countersign/cmd/internal/admin"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/text"
)

// healthPatience is longer than /healthz itself waits for the database.
const healthPatience = 8 * time.Second

// trouble finds what stops all work. The database cannot tell of that, as nothing is stored then.
func (s *session) trouble() []health.Result {
	var found []health.Result
	for _, f := range store.DiskChecks(string(s.home)) {
		if f.Status == health.Fail {
			f.Detail = "The disk is full, or nearly. " + f.Detail
			found = append(found, f)
		}
	}
	if fault := s.askService(); fault != "" {
		found = append(found, health.Failure("service", "The service does not work: "+fault+".", "See `countersign doctor`, and the service's log."))
	}
	return found
}

// askService returns the fault that the running service's /healthz names, or "".
func (s *session) askService() string {
	if !s.Running {
		return ""
	}
	base, _, err := admin.Listener(s.DB)
	if err != nil || base == "" {
		return ""
	}
	if settings := s.app.Config().Admin; settings.URL != "" { // go to the listener, not to the proxy before it
		settings.URL = ""
		base = settings.BaseURL(settings.Listen)
	}
	if !strings.HasPrefix(base, "http://") {
		return ""
	}
	ctx, cancel := context.WithTimeout(s.Ctx, healthPatience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, base+"/healthz", nil)
	if err != nil {
		return ""
	}
	reply, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if errors.Is(err, context.DeadlineExceeded) {
		return "it has not answered within " + text.Duration(healthPatience)
	}
	if err != nil {
		return "" // it is starting or stopping
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusServiceUnavailable {
		return ""
	}
	fault, _ := io.ReadAll(io.LimitReader(reply.Body, 200)) // a part of it will do
	return strings.TrimSpace(string(fault))
}
