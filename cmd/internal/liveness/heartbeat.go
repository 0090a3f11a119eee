// Package liveness tells the outside whether the service is working: systemd, a heartbeat
// monitor, and people after a crash or a jump of the clock.
//
// It has no table. What must outlast the process is in the audit, and the time at which
// the service was last alive is that of a file.
package liveness

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"countersign/channel"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/text"
)

// Config is the [heartbeat] table.
type Config struct {
	// URL is a secret, as whoever knows it can hide that the service has died.
	URL   channel.Secret `toml:"url"`
	Every time.Duration  `toml:"every"`
}

// DefaultConfig returns the defaults.
func DefaultConfig() Config { return Config{Every: time.Minute} }

// Check refuses impossible values.
func (c Config) Check() error {
	if c.Every < time.Second || c.Every > 24*time.Hour {
		return &channel.SettingError{Key: "every", Reason: `must be from "1s" to "1d"; set it below the monitor's period`}
	}
	return nil
}

// CheckURL refuses a resolved URL that cannot be pinged, without showing it.
func (c Config) CheckURL() error {
	if u, err := url.Parse(string(c.URL)); c.URL != "" && (err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https") {
		return &channel.SettingError{Key: "heartbeat.url", Reason: "must be an address that starts with https:// or http://; copy the monitor's whole ping URL"}
	}
	return nil
}

const (
	pingTimeout = 10 * time.Second
	// firstPing leaves the channels time to fail, and keeps a crash loop from looking alive.
	firstPing      = 10 * time.Second
	failuresToTell = 3
	maxAnswerBytes = 1 << 10

	// The audit's subject, and its actions.
	heartbeats             = "heartbeat"
	pingsFail, pingsArrive = "heartbeat.failing", "heartbeat.working"

	pingRemedy = "Check heartbeat.url, the monitor and this host's way to it."
)

// A heartbeat pings the monitor.
type heartbeat struct {
	*Watchdog
	config   Config
	next     time.Time
	failures int
	withheld string
}

func (h *heartbeat) step(ctx context.Context) (time.Time, error) {
	if c := h.Heartbeat(); c != h.config {
		h.config, h.failures, h.next = c, 0, time.Now().Add(min(c.Every, firstPing))
	}
	if h.config.URL == "" {
		return time.Time{}, nil
	}
	if time.Now().Before(h.next) {
		return h.next, nil
	}
	h.next = time.Now().Add(h.config.Every)
	if fault := h.examine(ctx); fault != nil {
		if fault.Summary != h.withheld && ctx.Err() == nil {
			slog.Warn("the heartbeat is withheld", "cause", fault.String())
		}
		h.withheld = fault.Summary
		return h.next, nil
	}
	h.withheld = ""
	failure := ping(ctx, string(h.config.URL))
	if failure == nil {
		h.failures = 0
	} else if ctx.Err() == nil {
		slog.Warn("a heartbeat failed", "error", failure)
		if h.failures++; h.failures < failuresToTell {
			return h.next, nil
		}
	}
	return h.next, h.DB.Write(ctx, func(tx *store.Tx) error { return h.report(tx, failure) })
}

// report records a change of state. People are told of a failure and of its end, once each.
func (h *heartbeat) report(tx *store.Tx, failure error) error {
	last, err := latest(tx, heartbeats)
	switch {
	case err != nil:
		return err
	case failure != nil && last.Action != pingsFail:
		if err := record(tx, pingsFail, heartbeats, audit.Detail{"cause": failure.Error()}); err != nil {
			return err
		}
		return h.notify(tx, fmt.Sprintf("⚠️ The last %d heartbeats failed, though Countersign is working: %s. %s", h.failures, failure, pingRemedy))
	case failure == nil && last.Action == pingsFail:
		if err := record(tx, pingsArrive, heartbeats, nil); err != nil {
			return err
		}
		return h.notify(tx, "✅ Heartbeats arrive again.")
	}
	return nil
}

// ping returns an error that holds neither the address's path nor any text of the server's.
func ping(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return errors.New("the address is invalid")
	}
	request.Close = true
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	// A redirect usually leads to a sign-in page, whose 200 would hide that nothing arrives. Unlike
	// a client, the transport follows no redirect, and its errors do not quote the address.
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return unreached(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes)) // the status alone will do
	switch {
	case response.StatusCode/100 != 2:
		return fmt.Errorf("the monitor answered with status %d", response.StatusCode)
	case strings.HasPrefix(string(answer), "OK (not found)"): // as Healthchecks may, with status 200
		return errors.New("the monitor knows no such check")
	}
	return nil
}

func unreached(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the monitor did not answer within %s", pingTimeout)
	}
	if network, is := errors.AsType[*net.OpError](err); is {
		return fmt.Errorf("the monitor could not be reached (%w)", network.Err)
	}
	if certificate, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		return fmt.Errorf("the monitor's certificate was refused (%w)", certificate.Err)
	}
	return errors.New("the monitor gave no valid answer") // the error would quote it
}

// Checks reports what the service has recorded of its pings. db may be nil.
func (c Config) Checks(db *store.DB) []health.Result {
	if c.URL == "" {
		return nil
	}
	if err := c.CheckURL(); err != nil {
		return []health.Result{health.Failure(heartbeats, "heartbeat.url gives no http or https address.", "Set it to the monitor's whole ping URL.")}
	}
	working := []health.Result{health.Good(heartbeats, "It is due every %s while the service works, and no failure is on record.", text.Duration(c.Every))}
	if db == nil {
		return working
	}
	last, err := latest(db, heartbeats)
	if err != nil {
		return []health.Result{health.Unreadable(heartbeats, err)}
	}
	if last.Action != pingsFail {
		return working
	}
	var detail struct{ Cause string }
	if err := json.Unmarshal(last.Detail, &detail); err != nil {
		return []health.Result{health.Unreadable(heartbeats, err)}
	}
	return []health.Result{health.Failure(heartbeats, "Pings have failed for "+text.Duration(time.Since(last.At))+": "+detail.Cause+".", pingRemedy)}
}
