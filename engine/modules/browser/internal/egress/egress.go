// Package egress is the proxy that is a browser's only way out.
//
// It ends TLS itself, so it sees the method and address of every request, whether a page, a frame, a
// worker or a WebSocket has made it. docs/internals/browser.md has the rules and their reasons.
package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"countersign/engine/internal/netguard"
	"countersign/engine/internal/weburl"
)

const (
	// BlankPath is an empty page on every site, which the proxy answers itself. It lets the browser reach a
	// site's storage without running the site's scripts.
	BlankPath = "/.countersign-blank"

	// mostRequests is how many a page may make from one [Proxy.TakeLog] to the next.
	mostRequests   = 10_000
	maxHeaderBytes = 256 << 10
	connectTimeout = 10 * time.Second
	idleTimeout    = time.Minute
)

// A Policy says what one browser may reach.
type Policy struct {
	Dialer netguard.Dialer
	// Inside, if set, confines the browser: it shows documents only from these addresses, no other
	// host can lead it there or exchange cookies with it, and it sends only during an [Action].
	Inside func(weburl.Address) bool
	// ReadOnly reports whether a confined page may post to an address, or open a WebSocket to it, at any time.
	ReadOnly func(weburl.Address) bool
}

// A Proxy serves one browser.
type Proxy struct {
	policy      Policy
	certificate tls.Certificate
	keyHash     string
	// net/http repeats a request that fails on a used connection or over HTTP/2, so once has neither.
	pooled, once *http.Transport

	mu      sync.Mutex // guards the rest
	mayShow func(hostPort string) error
	action  *Action
	log     Log
	// waiting are the requests that have not been answered in full, and changed is when the last of any began or ended.
	waiting  map[*request]struct{}
	changed  time.Time
	requests int
	// stoppedSend is set for good once a request has met [ErrUnasked].
	stoppedSend bool
}

// New returns a proxy with a key of its own.
func New(policy Policy) (*Proxy, error) {
	p := &Proxy{policy: policy, waiting: map[*request]struct{}{}}
	p.pooled = &http.Transport{
		DialContext: policy.Dialer.DialContext, DisableCompression: true, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 6,
		TLSHandshakeTimeout: connectTimeout, IdleConnTimeout: idleTimeout, MaxResponseHeaderBytes: maxHeaderBytes,
	}
	p.once = &http.Transport{
		DialContext: policy.Dialer.DialContext, DisableCompression: true, DisableKeepAlives: true, Protocols: new(http.Protocols),
		TLSHandshakeTimeout: connectTimeout, MaxResponseHeaderBytes: maxHeaderBytes,
	}
	p.once.Protocols.SetHTTP1(true)
	return p, p.makeKey()
}

// Environment implements sandbox.Proxy. It names no proxy, as Chromium's own services would then use it.
func (*Proxy) Environment(string) map[string]string { return nil }

// SetMayShow gives the proxy a further check on the host of each document, in place of the last.
func (p *Proxy) SetMayShow(check func(hostPort string) error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mayShow = check
}

// A request is one that the browser has made.
type request struct {
	*http.Request
	to weburl.Address
	// during is the action that was under way when it came, if any.
	during *Action
}

// isDocument goes by two headers, as only secure sites get the first. A page can add the second to a request, but not remove it.
func (r *request) isDocument() bool {
	return r.Header.Get("Sec-Fetch-Mode") == "navigate" || r.Header.Get("Upgrade-Insecure-Requests") != ""
}

func (r *request) isSocket() bool { return r.Header.Get("Upgrade") != "" }

func (r *request) sends() bool {
	return r.isSocket() || r.Method != http.MethodGet && r.Method != http.MethodHead && r.Method != http.MethodOptions
}

// isUnwanted reports whether no page that is shown needs the request. Chromium makes some on its own behalf,
// a service worker would answer requests out of our sight, and a prefetch opens what nobody has asked for.
func (r *request) isUnwanted() bool {
	own := r.Header.Get("Sec-Fetch-Site") == "none" && !r.isDocument()
	return own || r.Header.Get("Service-Worker") != "" || r.Header.Get("Sec-Purpose") != ""
}

// These are why a confined page was stopped.
var (
	ErrUnasked = errors.New("it has no leave to send")
	ErrOutside = errors.New("it is another site, which needs a browser_open of its own")

	errUnapproved  = fmt.Errorf("%w, which only an approved click gives", ErrUnasked)
	errSocket      = fmt.Errorf("%w by a WebSocket, which only the operator gives", ErrUnasked)
	errLeadsInside = errors.New("another site may not lead a request here")
	errTooMany     = fmt.Errorf("the page has made %d requests since the last call, which is the limit", mostRequests)
)

func (p *Proxy) isOutside(to weburl.Address) bool {
	return p.policy.Inside != nil && !p.policy.Inside(to)
}

// admit says why a request must not go out, or registers it as waiting.
func (p *Proxy) admit(r *request) error {
	p.mu.Lock()
	p.requests++
	tooMany, mayShow := p.requests > mostRequests, p.mayShow
	r.during = p.action
	p.mu.Unlock()
	switch {
	case tooMany:
		return errTooMany
	case r.isDocument() && p.isOutside(r.to) && (r.during == nil || !r.sends()):
		return ErrOutside
	case r.isSocket() && !p.maySend(r):
		return errSocket
	case r.sends() && !p.maySend(r):
		return errUnapproved
	case r.isDocument() && mayShow != nil:
		if err := mayShow(r.to.HostPort()); err != nil {
			return err
		}
	}
	p.setWaiting(r, true)
	return nil
}

func (p *Proxy) maySend(r *request) bool {
	// A socket would stay open after the action.
	return p.policy.Inside == nil || r.during != nil && !r.isSocket() || p.isReadOnly(r)
}

func (p *Proxy) isReadOnly(r *request) bool {
	return (r.isSocket() || r.Method == http.MethodPost) && p.policy.ReadOnly != nil && p.policy.ReadOnly(r.to)
}

// serve passes on one request for the origin. life ends with the proxy.
func (p *Proxy) serve(life context.Context, w http.ResponseWriter, in *http.Request, origin string) {
	to, err := weburl.Parse(origin)
	r := &request{Request: in, to: to}
	if err != nil || r.isUnwanted() {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	to.URL.Path, to.URL.RawPath, to.URL.RawQuery = in.URL.Path, in.URL.RawPath, in.URL.RawQuery
	if in.URL.Path == BlankPath {
		w.Header().Set("Content-Type", "text/html")
		return
	}
	if err := p.admit(r); err != nil {
		p.refuse(w, r, err)
		return
	}
	defer p.setWaiting(r, false)

	ctx, transport := in.Context(), p.pooled
	if r.sends() || r.during != nil && r.isDocument() {
		transport = p.once
	}
	sent := p.recordSent(r)
	if sent != nil { // its answer is needed even if the page has moved on
		ctx = life
	}
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	relay := httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(each *httputil.ProxyRequest) {
			each.Out.URL, each.Out.Host = to.URL, ""
			if p.isOutside(to) { // cookies go to every port of a host, and often to its neighbours
				each.Out.Header.Del("Cookie")
			}
		},
		ModifyResponse: func(resp *http.Response) error {
			p.recordAnswer(r, sent, resp)
			return p.vet(r, resp)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if !errors.As(err, new(refusal)) {
				err = weburl.NetworkError(err)
				p.recordFailure(sent, err, connected.Load())
			}
			if !errors.Is(err, context.Canceled) {
				p.refuse(w, r, err)
			}
		},
	}
	relay.ServeHTTP(w, in.WithContext(ctx))
}

// A refusal is of a response.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// retried are the statuses after which Chromium repeats a request by itself.
var retried = []int{http.StatusRequestTimeout, http.StatusMisdirectedRequest, http.StatusTooEarly}

// vet checks a response before the browser sees it, and takes out what the browser must not act on.
func (p *Proxy) vet(r *request, resp *http.Response) error {
	// Nobody could answer the browser's prompt for a password.
	resp.Header.Del("WWW-Authenticate")
	if r.sends() && slices.Contains(retried, resp.StatusCode) {
		resp.StatusCode = http.StatusBadRequest
	}
	// What the browser took from its cache would pass by the proxy, and could be out of date.
	if !strings.Contains(resp.Header.Get("Cache-Control"), "no-store") {
		resp.Header.Set("Cache-Control", "no-cache")
	}
	if !p.isOutside(r.to) {
		return nil
	}
	resp.Header.Del("Set-Cookie")
	resp.Header.Del("Link") // it can have the browser fetch any address
	if !isRedirect(resp) {
		if r.isDocument() {
			return refusal{ErrOutside}
		}
		return nil
	}
	next, err := r.to.URL.Parse(resp.Header.Get("Location"))
	if err != nil {
		return refusal{errors.New("it redirects to an address that is not valid")}
	}
	to, err := weburl.Parse(next.String())
	if err != nil {
		return refusal{err}
	}
	if p.policy.Inside(to) {
		r.to = to
		return refusal{errLeadsInside}
	}
	resp.Header.Set("Location", to.URL.String()) // Chromium could read the original differently
	return nil
}

func isRedirect(resp *http.Response) bool {
	return resp.StatusCode/100 == 3 && len(resp.Header.Values("Location")) > 0
}

// refuse leaves the browser on the page that it shows.
func (p *Proxy) refuse(w http.ResponseWriter, r *request, why error) {
	p.recordMiss(r, why)
	w.Header().Set("Cache-Control", "no-store")
	if r.isDocument() {
		w.WriteHeader(http.StatusNoContent)
	} else {
		w.WriteHeader(http.StatusForbidden)
	}
}
