package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"countersign/engine/internal/netguard"
	"countersign/engine/internal/weburl"
	"countersign/store/text"
)

const (
	// timeout is for one whole request.
	timeout = 20 * time.Second
	// maxBody is several times Alpha Vantage's 25 years of daily prices.
	maxBody = 8 << 20
)

type request struct {
	path   string
	query  url.Values
	header http.Header
}

// newRequest takes the query's names and values in turn.
func newRequest(path string, pairs ...string) request {
	r := request{path: path, query: url.Values{}, header: http.Header{"User-Agent": {"Countersign"}}}
	for i := 0; i < len(pairs); i += 2 {
		r.query.Set(pairs[i], pairs[i+1])
	}
	return r
}

// get makes a request within the quota.
func (c Client) get(ctx context.Context, r request) ([]byte, error) {
	turn, err := c.takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	body, arrived, err := c.send(ctx, r)
	switch kind, _ := errors.AsType[trouble](err); {
	case !arrived:
		return nil, errors.Join(err, c.giveBack(ctx, turn))
	case kind.holdsAll():
		if err := c.hold(ctx, c.quotaKey(), kind); err != nil {
			return nil, err
		}
	}
	return body, err
}

func (c Client) getJSON(ctx context.Context, r request, into any) error {
	body, err := c.get(ctx, r)
	if err == nil && json.Unmarshal(body, into) != nil {
		return malformed
	}
	return err
}

// send makes one request, and says whether that may have reached the provider. It uses no
// http.Client, which would follow redirects, and would put the address with its key in an error.
func (c Client) send(ctx context.Context, r request) (body []byte, arrived bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	c.service().sign(&r, string(c.APIKey))
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Address()+r.path+"?"+r.query.Encode(), nil)
	if err != nil {
		return nil, false, &Problem{Cause: "The address of " + c.Name() + " is not valid.", Remedy: checkURL}
	}
	req.Header = r.header
	resp, err := c.transportTo(req.URL.Host).RoundTrip(req)
	if err != nil {
		return nil, connected.Load(), c.networkProblem(err)
	}
	defer resp.Body.Close()
	switch body, err = io.ReadAll(io.LimitReader(resp.Body, maxBody+1)); {
	case err != nil:
		return nil, true, c.networkProblem(err)
	case len(body) > maxBody:
		return nil, true, &Problem{Cause: fmt.Sprintf("The answer of %s is over %d MiB.", c.Name(), maxBody>>20), Remedy: checkURL}
	}
	if kind := c.troubleIn(resp.StatusCode, body); kind != "" {
		return nil, true, kind
	}
	return body, true, nil
}

func (c Client) troubleIn(status int, body []byte) trouble {
	switch kind := c.service().refusalIn(status, body); {
	case status/100 == 3:
		return redirect
	case kind != "" || status == http.StatusOK:
		return kind
	case status == http.StatusTooManyRequests:
		return minuteQuota
	case status >= http.StatusInternalServerError:
		return serverFault
	}
	return malformed
}

func (c Client) transportTo(host string) http.RoundTripper {
	if c.transport != nil {
		return c.transport
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}
	if c.Via.URL != "" { // the operator has chosen this host, so it may be private
		transport.Proxy, transport.DialContext = nil, netguard.Dialer{Allow: []string{host}, Upstream: c.Via}.DialContext
	}
	return transport
}

func (c Client) networkProblem(err error) *Problem {
	if upstream, byProxy := errors.AsType[*netguard.UpstreamError](err); byProxy {
		return &Problem{Cause: text.Sentence(upstream.Cause), Remedy: text.Sentence(upstream.Remedy)}
	}
	p := &Problem{Cause: fmt.Sprintf("The request to %s failed: %v.", c.Name(), weburl.NetworkError(err)), Remedy: tryLater}
	if c.URL != "" {
		p.Remedy += " " + checkURL
	}
	return p
}
