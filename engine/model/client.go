package model

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptrace"
	"regexp"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"countersign/store"
)

const (
	maxAttempts  = 5
	firstBackoff = 500 * time.Millisecond
	// maxRetryAfter is the longest pause that a call waits for. A longer one fails the call.
	maxRetryAfter = 2 * time.Minute
	// drainTime is how long a stream may stay open after its last event.
	drainTime    = 250 * time.Millisecond
	maxIdleConns = 1024
)

// A Client is a [Completer] for one server. It is safe for concurrent use.
type Client struct {
	config Config
	// transport is used without an http.Client, so that no redirect is ever followed.
	transport *http.Transport
}

// New returns a client for settings that passed [Config.Check]. It makes no network call.
func New(c Config) *Client {
	return &Client{config: c.withDefaults(), transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 15 * time.Second}).DialContext,
		TLSHandshakeTimeout: 15 * time.Second,
		ForceAttemptHTTP2:   true,
		// Many calls share an HTTP/2 connection, so a dead one must be noticed early.
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConns:        maxIdleConns,
		MaxIdleConnsPerHost: maxIdleConns,
		IdleConnTimeout:     90 * time.Second,
	}}
}

// Complete asks for the next message, in up to five attempts. See [Completer].
func (c *Client) Complete(ctx context.Context, r Request) (Reply, error) {
	total := Usage{CostKnown: true}
	r, err := c.config.prepare(r)
	if err != nil {
		return Reply{Usage: total}, err
	}
	body, err := c.config.encode(r)
	usedOnce := false
	for attempt := 1; err == nil; attempt++ {
		if r.Meter != nil {
			if err := r.Meter.Admit(); err != nil {
				return Reply{Usage: total}, err
			}
		}
		a, f := c.attempt(ctx, r, body)
		billed := f == nil || f.maybeBilled || a.usage != nil
		if billed {
			used := c.config.bill(r, a)
			total = total.plus(used)
			if r.Meter != nil {
				r.Meter.Charge(used)
			}
		}
		if f == nil {
			return Reply{Message: a.message(r), Usage: total, Truncated: a.finish == finishLength, Citations: a.citations}, nil
		}
		switch {
		case ctx.Err() != nil:
			err = ctx.Err()
		case c.config.Stream == nil && r.OnText != nil && refusesStream(a) && attempt < maxAttempts: // nobody has asked for one, so it must not be why the call fails
			r.OnText = nil
			body, err = c.config.encode(r)
		case f.retry == never, f.retry == once && usedOnce, attempt == maxAttempts, billed && r.Search > 0:
			err = f.err
		case f.retryAfter > maxRetryAfter:
			f.err.Remedy = fmt.Sprintf("The server asks for a pause of %s; try again after that.", f.retryAfter.Round(time.Second))
			err = f.err
		case f.retry == dropReasoning:
			var had bool
			if r, had = withoutReasoning(r); !had {
				return Reply{Usage: total}, f.err
			}
			body, err = c.config.encode(r)
		default:
			usedOnce = usedOnce || f.retry == once
			store.Sleep(ctx, backoff(attempt, f.retryAfter))
			err = ctx.Err()
		}
	}
	return Reply{Usage: total}, err
}

// refusesStream reports whether a server blames the request for a stream, as some do for certain models, or together with tools.
func refusesStream(a answer) bool {
	return a.err != nil && aboutStream.MatchString(string(a.err.Message)+" "+string(a.err.Metadata.Raw))
}

var aboutStream = regexp.MustCompile(`(?i)\bstream(ing|_options)?\b`)

// backoff adds jitter even if the server named a time, so that the calls which it refused
// together do not all return together.
func backoff(attempt int, retryAfter time.Duration) time.Duration {
	step := store.Backoff(attempt-1, firstBackoff, time.Minute)
	return max(step*3/4, retryAfter) + rand.N(step/2)
}

// attempt sends the request once. If it fails, the answer is good only for billing.
func (c *Client) attempt(ctx context.Context, r Request, body []byte) (answer, *failure) {
	// Keep-alive padding defeats header and read timeouts, so the deadline covers all.
	timeout := c.config.Timeout
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var sent atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteRequest: func(info httptrace.WroteRequestInfo) { sent.Store(info.Err == nil) },
	})
	req, f := c.newRequest(ctx, http.MethodPost, "/chat/completions", body)
	if f != nil {
		return answer{}, f
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		f = connectionFailure(ctx, err, timeout)
		f.maybeBilled = sent.Load()
		return answer{lost: true}, f
	}
	defer resp.Body.Close()

	var a answer
	if resp.StatusCode != http.StatusOK {
		a = readError(resp.Body)
	} else if a, err = readAnswer(resp.Body, r.OnText); err != nil {
		f = connectionFailure(ctx, err, timeout)
		f.maybeBilled, a.lost = true, true
		return a, f
	}
	// Only a body that was read to its end leaves the connection fit for reuse.
	defer time.AfterFunc(drainTime, cancel).Stop()
	_, _ = io.CopyN(io.Discard, resp.Body, maxErrorBody)

	switch {
	case a.err != nil:
		f = c.config.serverFailure(r, resp, a.err)
		switch {
		case f.maybeBilled: // a gateway's timeout says nothing of what the model did
			a.err, a.lost = nil, true
		case a.text != "" || len(a.calls) > 0 || len(a.reasoning) > 0: // the model had worked before it failed
			a.err, f.maybeBilled = nil, true
		}
		// The search may have been made, and charged for, before the model failed.
		f.maybeBilled = f.maybeBilled || r.Search > 0 && resp.StatusCode == http.StatusOK
		return a, f
	case a.finish == finishFiltered:
		f = fail(Rejected, never, "The provider's content filter stopped the answer.", "Reword the request, or use another model.")
	case a.empty() && (!r.MayBeSilent || a.finish == ""):
		f = fail(Unavailable, once, "The model's answer was empty.", tryLater)
	default:
		return a, nil
	}
	f.maybeBilled = true
	return a, f
}

func (c *Client) newRequest(ctx context.Context, method, path string, body []byte) (*http.Request, *failure) {
	req, err := http.NewRequestWithContext(ctx, method, c.config.BaseURL+path, bytes.NewReader(body))
	if err != nil {
		return nil, fail(Rejected, never, "The model server's address is not valid.", "Check model.base_url.")
	}
	req.Header.Set("User-Agent", "countersign")
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	key := string(c.config.APIKey)
	if strings.ContainsFunc(key, unicode.IsControl) {
		return nil, fail(Auth, never, "The API key has a line break or another control character in it.", "Check model.api_key.")
	}
	if key != "" {
		req.Header.Set("Authorization", "Bearer "+key)
	}
	return req, nil
}
