package search

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

const (
	// timeout is for one whole request.
	timeout = 20 * time.Second
	maxBody = 4 << 20

	checkURL = "Check search.url."
	tryLater = "Try again later."
)

// A problem is a failed search, in whole sentences of our own.
type problem struct {
	cause, remedy string
	// billed means that the provider may have made the search.
	billed bool
}

func (p *problem) Error() string { return p.cause + " " + p.remedy }

func mayBeBilled(err error) bool {
	p, ok := errors.AsType[*problem](err)
	return !ok || p.billed
}

// exchange sends one request. It uses no http.Client, so that no redirect is ever followed.
func exchange(ctx context.Context, method, address string, header http.Header, content io.Reader) (status int, body []byte, err error) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(limited, method, address, content)
	if err != nil {
		return 0, nil, &problem{cause: "The search provider's address is not valid.", remedy: checkURL}
	}
	req.Header = header
	header.Set("Accept", "application/json")
	header.Set("User-Agent", "Countersign")
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}
	resp, err := transport.RoundTrip(req)
	if err == nil {
		defer resp.Body.Close()
		body, err = io.ReadAll(io.LimitReader(resp.Body, maxBody+1))
	}
	switch {
	case err != nil:
		return 0, nil, breakdown(limited, err)
	case len(body) > maxBody:
		return 0, nil, &problem{cause: fmt.Sprintf("The search provider's answer is over %d MiB.", maxBody>>20), remedy: checkURL, billed: true}
	}
	return resp.StatusCode, body, nil
}

// breakdown never quotes err, which may hold bytes of the response.
func breakdown(ctx context.Context, err error) *problem {
	op, isOp := errors.AsType[*net.OpError](err)
	switch {
	case ctx.Err() != nil:
		return &problem{cause: "The search provider did not answer in time.", remedy: tryLater, billed: true}
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return &problem{cause: "The search provider's TLS certificate is not trusted.", remedy: "Check search.url, or install its CA certificate."}
	case errors.As(err, new(tls.RecordHeaderError)):
		return &problem{cause: "The search provider does not speak HTTPS.", remedy: "Check the scheme and port in search.url."}
	case isOp && op.Op != "read" && op.Op != "write":
		return &problem{cause: "The search provider could not be reached.", remedy: "Check search.url, and that the provider is running."}
	}
	return &problem{cause: "The connection to the search provider ended early.", remedy: tryLater, billed: true}
}

func answered(status int, cause, remedy string) *problem {
	return &problem{cause: fmt.Sprintf("%s (status %d).", cause, status), remedy: remedy, billed: status == http.StatusOK}
}

// unexpected words an answer that the provider's own code has no word for.
func unexpected(provider string, status int) *problem {
	switch {
	case status/100 == 3:
		return answered(status, provider+" answered with a redirect", "Set search.url to the final address: redirects are not followed.")
	case status >= http.StatusInternalServerError:
		return answered(status, provider+" failed", tryLater)
	}
	return answered(status, "The answer is not one of "+provider+"'s search API", checkURL)
}
