package mcp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"syscall"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	dialTimeout = 10 * time.Second
	// closeTimeout is how long the request that ends a session may take.
	closeTimeout   = 2 * time.Second
	maxHeaderBytes = 64 << 10
)

// An httpWire is streamable HTTP. It follows no redirect, so headers and arguments reach
// the configured address alone.
type httpWire struct {
	target
	transport *http.Transport
	life      context.Context
	end       context.CancelFunc
	// status is that of the last POST, or 0 if it got none.
	status atomic.Int32
}

func newHTTPWire(t target) *httpWire {
	w := &httpWire{target: t, transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, ForceAttemptHTTP2: true,
		TLSHandshakeTimeout: dialTimeout, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: maxHeaderBytes,
	}}
	if t.dial != nil {
		w.transport.Proxy, w.transport.DialContext = nil, t.dial
	}
	w.life, w.end = context.WithCancel(context.Background())
	return w
}

func (w *httpWire) Connect(ctx context.Context) (sdk.Connection, error) {
	client := &http.Client{Transport: w, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	// A retry only resumes the reading of an answer. No request is posted twice.
	return (&sdk.StreamableClientTransport{Endpoint: w.URL, HTTPClient: client, DisableStandaloneSSE: true, MaxRetries: 2}).Connect(ctx)
}

func (w *httpWire) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, release := w.lifetime(request)
	posts, call := request.Method == http.MethodPost, progressOf(ctx)
	if posts {
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { call.sent.Store(true) }})
		w.status.Store(0)
	}
	request = request.Clone(ctx)
	request.GetBody = nil // with it, net/http may send a request again
	for name, value := range w.resolved {
		request.Header.Set(name, string(value))
	}
	response, err := w.transport.RoundTrip(request)
	if err != nil {
		release()
		return nil, err
	}
	if posts {
		w.status.Store(int32(response.StatusCode))
		call.status.CompareAndSwap(0, int32(response.StatusCode))
	}
	response.Body = body{http.MaxBytesReader(nil, response.Body, maxMessageBytes), release}
	return response, nil
}

// lifetime returns a context that ends when the wire is cut. The request that closes the session is sent after that, so
// it gets a timeout instead.
func (w *httpWire) lifetime(request *http.Request) (context.Context, func()) {
	if request.Method == http.MethodDelete {
		ctx, cancel := context.WithTimeout(request.Context(), closeTimeout)
		return ctx, func() { cancel(); w.transport.CloseIdleConnections() }
	}
	ctx, cancel := context.WithCancel(request.Context())
	stop := context.AfterFunc(w.life, cancel)
	return ctx, func() { stop(); cancel() }
}

type body struct {
	io.ReadCloser
	release func()
}

func (b body) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

func (w *httpWire) cut() {
	w.end()
	w.transport.CloseIdleConnections()
}

func (w *httpWire) output() string { return "" }

func (w *httpWire) explain(err error) *problem {
	const checkServer = "Check that it is running, and that its url is right."
	status := int(w.status.Load())
	answered := fmt.Sprintf("it answered %d %s", status, http.StatusText(status))
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return &problem{cause: "its certificate is not valid", remedy: "Correct its url, or have this machine trust the certificate's issuer.", blocked: true}
	case errors.As(err, new(*net.DNSError)):
		return &problem{cause: "its host name was not found", remedy: "Check its url and this machine's network."}
	case errors.Is(err, syscall.ECONNREFUSED):
		return &problem{cause: "it refused the connection", remedy: checkServer}
	case status == 0:
		return &problem{cause: "it cannot be reached", remedy: checkServer}
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return &problem{cause: answered, remedy: "Check the credential in its headers. Signing in with OAuth is not supported.", blocked: true}
	case status/100 == 3:
		return &problem{cause: answered + ", and no redirect is followed", remedy: "Set its url to the final address; a / at the end is a common difference.", blocked: true}
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		return &problem{cause: answered, remedy: "Set its url to the streamable HTTP endpoint, which often ends in /mcp. The older /sse is not supported."}
	case status >= http.StatusBadRequest:
		return &problem{cause: answered, remedy: "Read the server's log."}
	}
	return nil
}
