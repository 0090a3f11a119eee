package search

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"countersign/engine/budget"
	"countersign/engine/internal/netguard"
	"countersign/store/text"
)

// The limits on a query are Brave's, and hold for every provider.
const (
	maxQueryLength = 400
	maxQueryWords  = 50
	maxURLBytes    = 1000
)

const (
	// timeout is for one whole request.
	timeout = 20 * time.Second
	maxBody = 4 << 20

	checkURL = "Check search.url."
	tryLater = "Try again later."

	braveURL       = "https://api.search.brave.com"
	bravePath      = "/res/v1/web/search"
	searxngPath    = "/search"
	defaultResults = 5
)

// listFees are in dollars for one search.
var listFees = map[string]float64{SearXNG: 0, Brave: 0.005, OpenRouter: 0.007}

// fee returns what the provider charges for one search, in billionths of a dollar.
func (c Config) fee() int64 { return budget.Nano(*cmp.Or(c.FeeUSD, new(listFees[c.Provider]))) }

func (c Config) results() int { return *cmp.Or(c.Results, new(defaultResults)) }

// endpoint returns the provider's address. The configured URL may end in the path already.
func (c Config) endpoint(path string) string {
	return strings.TrimSuffix(strings.TrimRight(cmp.Or(c.URL, braveURL), "/"), path) + path
}

// A hit is one page that was found. Only its URL has been checked and is limited in length.
type hit struct {
	URL, Title, Snippet, Date string
}

// cleanQuery returns the text as one line, or why it cannot be searched for.
func cleanQuery(text string) (string, error) {
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	query := strings.Join(words, " ")
	if len(words) == 0 || len(words) > maxQueryWords || utf8.RuneCountInString(query) > maxQueryLength {
		return "", fmt.Errorf("a query has 1 to %d words, and %d characters at most; use a few keywords", maxQueryWords, maxQueryLength)
	}
	return query, nil
}

// find asks SearXNG or Brave for what [cleanQuery] returned. After an error, billed says
// whether the provider may charge for the search all the same.
func (c Config) find(ctx context.Context, query string) (hits []hit, billed bool, err error) {
	ask := c.searxng
	if c.Provider == Brave {
		ask = c.brave
	}
	if hits, err = ask(ctx, query); err != nil {
		p, known := errors.AsType[*problem](err)
		return nil, !known || p.billed, err
	}
	return c.best(hits), true, nil
}

// best returns the first hits that have a web address, each address once.
func (c Config) best(hits []hit) (kept []hit) {
	seen := map[string]bool{}
	for _, hit := range hits {
		u, err := url.Parse(hit.URL)
		usable := err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil && len(hit.URL) <= maxURLBytes
		if usable && !seen[hit.URL] && len(kept) < c.results() {
			seen[hit.URL], hit.URL = true, strings.ReplaceAll(hit.URL, " ", "%20")
			kept = append(kept, hit)
		}
	}
	return kept
}

// A problem is a failed search, in whole sentences of our own.
type problem struct {
	cause, remedy string
	// billed means that the provider may have made the search.
	billed bool
}

func (p *problem) Error() string { return p.cause + " " + p.remedy }

// exchange sends one request. It uses no http.Client, so that no redirect is ever followed.
func (c Config) exchange(ctx context.Context, method, address string, header http.Header, content io.Reader) (status int, body []byte, err error) {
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
	if c.via.URL != "" { // the operator has chosen this host, so it may be private
		transport.Proxy, transport.DialContext = nil, netguard.Dialer{Allow: []string{req.URL.Host}, Upstream: c.via}.DialContext
	}
	resp, err := transport.RoundTrip(req)
	if err == nil {
		defer resp.Body.Close()
		body, err = io.ReadAll(io.LimitReader(resp.Body, maxBody+1))
	}
	switch {
	case err != nil:
		return 0, nil, networkProblem(limited, err)
	case len(body) > maxBody:
		return 0, nil, &problem{cause: fmt.Sprintf("The search provider's answer is over %d MiB.", maxBody>>20), remedy: checkURL, billed: true}
	}
	return resp.StatusCode, body, nil
}

// networkProblem describes a failed request. It never quotes err, which may hold bytes of the response.
func networkProblem(ctx context.Context, err error) *problem {
	op, isOp := errors.AsType[*net.OpError](err)
	upstream, byProxy := errors.AsType[*netguard.UpstreamError](err)
	switch {
	case byProxy:
		return &problem{cause: text.Sentence(upstream.Cause), remedy: text.Sentence(upstream.Remedy)}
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

// unexpected describes an answer that has no special meaning for this provider.
func unexpected(provider string, status int) *problem {
	switch {
	case status/100 == 3:
		return answered(status, provider+" answered with a redirect", "Set search.url to the final address: redirects are not followed.")
	case status >= http.StatusInternalServerError:
		return answered(status, provider+" failed", tryLater)
	}
	return answered(status, "The answer is not one of "+provider+"'s search API", checkURL)
}
