package rocketchat

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	maxRefusal    = 64 << 10
	maxRetryAfter = 10 * time.Minute
	// unknownReset is the wait after a rate limit that names none.
	unknownReset = 10 * time.Second
)

// refusal tells which trouble an answer other than success stands for.
func (c *client) refusal(resp *http.Response) *fault {
	data, _ := io.ReadAll(io.LimitReader(resp.Body, maxRefusal))
	return c.classify(resp.StatusCode, resp.Header, data)
}

var bracketedCode = regexp.MustCompile(`\[([\w-]+)\]$`)

func (c *client) classify(status int, h http.Header, data []byte) *fault {
	var body struct {
		Success   *bool
		Error     loose[string]
		ErrorType loose[string]
		Message   loose[string]
	}
	_ = json.Unmarshal(data, &body) // a proxy's page has none of these
	said := body.Error.value
	detail := strings.TrimSuffix(fmt.Sprintf("HTTP %d: %s", status, said), ": ")
	t, known := troubleByCode[body.ErrorType.value]
	if !known {
		code := said
		if m := bracketedCode.FindStringSubmatch(said); m != nil {
			code = m[1]
		}
		t, known = troubleByCode[code]
	}
	methodErr := methodErrorIn(body.Message.value)

	var f *fault
	switch {
	case status == http.StatusUnauthorized:
		f = c.loginRefused()
	case status == http.StatusTooManyRequests || t == rateLimited:
		f = c.fail(rateLimited, "")
		f.public.RetryAfter = c.retryAfter(h)
	case status >= 500:
		f = c.fail(serverError, detail)
	case status/100 == 3:
		target, _, _ := strings.Cut(h.Get("Location"), "?")
		f = c.fail(redirected, target)
	case methodErr != nil:
		f = c.methodFault(methodErr)
	case known:
		f = c.fail(t, detail)
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		f = c.fail(notFound, detail)
	case status == http.StatusRequestTimeout:
		f = c.fail(cut, detail)
	case status == http.StatusForbidden && body.Success != nil:
		f = c.fail(forbidden, detail)
	default:
		f = c.fail(refused, detail)
		f.vague = status == http.StatusBadRequest
		f.bare = f.vague && body.Success != nil && said == "" && body.ErrorType.value == ""
	}
	f.status = status
	return f
}

func (c *client) loginRefused() *fault {
	if owner := c.tokenOwner.Load(); owner != nil {
		return c.fail(wrongUserID, *owner)
	}
	return c.fail(tokenRefused, "")
}

func (c *client) retryAfter(h http.Header) time.Duration {
	if reset, err := strconv.ParseInt(h.Get("X-RateLimit-Reset"), 10, 64); err == nil {
		return boundedWait(reset - int64(c.serverTime(time.Now())))
	}
	if seconds, err := strconv.ParseInt(h.Get("Retry-After"), 10, 32); err == nil { // from a proxy
		return boundedWait(seconds * 1000)
	}
	return unknownReset
}

func boundedWait(ms int64) time.Duration {
	return time.Duration(min(max(ms, 100), maxRetryAfter.Milliseconds())) * time.Millisecond
}

func (c *client) methodFault(e *methodError) *fault {
	t, known := troubleByCode[e.Code.value]
	if !known {
		t = refused
	}
	f := c.fail(t, e.Code.value+" "+e.Reason.value)
	if t == rateLimited {
		f.public.RetryAfter = boundedWait(int64(e.Details.value.TimeToReset))
	}
	return f
}
