package web

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"countersign/engine/internal/weburl"
	"countersign/engine/tool"
	"countersign/store/text"
)

const maxLocationBytes = 2000

var (
	methodName = text.NewName(`[A-Za-z][A-Za-z-]*`, 20)

	// reservedHeaders belong to the connection, or would make the request another than the one shown.
	reservedHeaders = []string{
		"host", "connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect", "content-length",
		"proxy-authenticate", "proxy-authorization", "proxy-connection",
		"x-http-method", "x-http-method-override", "x-method-override",
	}
	// shownHeaders leave out cookies, which are credentials.
	shownHeaders = []string{"content-type", "etag", "link", "retry-after", "allow", "www-authenticate", "x-ratelimit-remaining"}
)

type requestArgs struct {
	Method  string            `json:"method"`
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers"`
	Body    string            `json:"body"`
}

func (args requestArgs) check(g weburl.Guard) (outgoing, error) {
	if args.Method == "" {
		args.Method = http.MethodGet
		if args.Body != "" {
			args.Method = http.MethodPost // models leave the method out, and servers ignore the body of a GET
		}
	}
	method := strings.ToUpper(args.Method)
	if !methodName.MatchString(args.Method) || method == http.MethodConnect || method == http.MethodTrace {
		return outgoing{}, errors.New("this method cannot be used; use one such as GET, POST, PUT, PATCH or DELETE")
	}
	if len(args.Body) > maxRequestBytes {
		return outgoing{}, fmt.Errorf("the body is over %d MiB; send less", maxRequestBytes>>20)
	}
	if err := checkPlaceholders(args.URL); err != nil {
		return outgoing{}, err
	}
	to, err := g.Admit(args.URL)
	if err != nil {
		return outgoing{}, err
	}
	header, err := checkHeaders(args.Headers)
	return outgoing{method: method, to: to, header: header, body: args.Body}, err
}

func checkHeaders(given map[string]string) (http.Header, error) {
	header, total := http.Header{}, 0
	for _, name := range slices.Sorted(maps.Keys(given)) {
		total += len(name) + len(given[name])
		switch {
		case total > maxHeaderBytes:
			return nil, fmt.Errorf("the headers are over %d KiB; send less", maxHeaderBytes>>10)
		case !httpguts.ValidHeaderFieldName(name):
			return nil, fmt.Errorf("%q is not a header name; use letters, digits and hyphens", name)
		case !httpguts.ValidHeaderFieldValue(given[name]):
			return nil, fmt.Errorf("the header %s has a line break or control character; remove it", name)
		case slices.Contains(reservedHeaders, strings.ReplaceAll(strings.ToLower(name), "_", "-")): // CGI and its heirs read both alike
			return nil, fmt.Errorf("the header %s cannot be set; leave it out", name)
		case header.Values(name) != nil:
			return nil, fmt.Errorf("the header %s is given twice; give it once", name)
		}
		header.Set(name, given[name])
	}
	return header, nil
}

func planRequest(ctx context.Context, c tool.Call, args requestArgs) (tool.Plan, error) {
	out, err := args.check(c.AllowHosts)
	if err != nil {
		return tool.Plan{}, err
	}
	_, use, err := fillSecrets(ctx, c, out)
	if err != nil {
		return tool.Plan{}, err
	}
	using := use.suffix()
	place, shown := out.to.OnCard()
	return tool.Plan{
		Method: out.method, Host: out.to.HostPort(), Summary: out.method + " " + out.to.String() + using,
		Title: out.method + " " + place + using, Shown: append(shown, "method"),
		Scope: out.method + " " + out.to.Origin() + using, Covers: "every " + out.method + " to this host" + using,
		AlwaysApprove: use.alwaysApprove(),
	}, nil
}

func (w client) request(ctx context.Context, c tool.Call, args requestArgs) (tool.Result, error) {
	out, err := args.check(c.AllowHosts)
	if err != nil {
		return tool.Result{}, err
	}
	out, use, err := fillSecrets(ctx, c, out)
	if err == nil && len(use.names) > 0 {
		err = c.Secrets.Audit(ctx, use.names, out.to.Origin())
	}
	if err != nil {
		return tool.Result{}, err
	}
	out.scrubber = c.Scrubber
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	out.via = w.via
	r, sent, err := exchange(ctx, c.AllowHosts, out)
	switch {
	case err != nil && sent:
		return tool.Result{}, fmt.Errorf("%w: %s %s was sent, but no answer came (%w); check whether it took effect before you repeat it",
			tool.ErrUnknown, out.method, out.to.Source(), err)
	case err != nil:
		return tool.Result{}, fmt.Errorf("%s %s was not sent: %w", out.method, out.to.Source(), err)
	}
	// From here on the server has answered, so whatever happens is a result.
	if use.inQuery && r.redirects() {
		err = errors.New("the server could have put the query's secret anywhere in the new address")
	} else {
		r, err = follow(ctx, c.AllowHosts, out, r)
	}
	text := report(r)
	if err != nil {
		text += fmt.Sprintf("[The redirect was not followed: %v.]", err)
	}
	result := tool.Result{Text: text, Source: r.source(), Freshness: freshness(r, time.Time{})}
	result.Failure, err = failureOf(out.method, r.status)
	return result, err
}

// failureOf says how a request has failed, or returns "" if the status means success.
func failureOf(method string, status int) (failure string, _ error) {
	if status/100 == 2 || status == http.StatusSeeOther || status == http.StatusNotModified {
		return "", nil
	}
	failure = "the server answered " + statusText(status)
	// A gateway may have passed the request on, and 302 leads to a result as often as to a sign-in.
	doubtful := status == http.StatusFound || status == http.StatusBadGateway || status == http.StatusGatewayTimeout
	if doubtful && method != http.MethodGet && method != http.MethodHead {
		return failure, fmt.Errorf("%s, so %w", failure, tool.ErrUnknown)
	}
	return failure, nil
}

// follow takes the redirects that stay within what was approved: a read from the same
// origin. It returns the last reply and, if that is a redirect, why it stopped there.
func follow(ctx context.Context, g weburl.Guard, out outgoing, r *reply) (*reply, error) {
	for hops := 0; r.redirects(); hops++ {
		to, err := r.next(g)
		switch {
		case out.body != "", out.method != http.MethodGet && out.method != http.MethodHead:
			return r, errors.New("the server has received this request, and it is not sent twice")
		case err != nil:
			return r, err
		case to.Origin() != out.to.Origin():
			return r, errors.New("it leads to another origin, which needs a call of its own")
		case hops == maxRedirects:
			return r, fmt.Errorf("there were more than %d", maxRedirects)
		}
		out.to = to
		next, _, err := exchange(ctx, g, out)
		if err != nil {
			return r, err
		}
		r = next
	}
	return r, nil
}

func report(r *reply) string {
	var content strings.Builder
	fmt.Fprintf(&content, "%sstatus: %s\n", freshness(r, time.Time{}).Lines(), statusText(r.status))
	if location := r.header.Get("Location"); location != "" {
		fmt.Fprintf(&content, "location: %s\n", r.clip(location, maxLocationBytes))
	}
	for _, name := range shownHeaders {
		if values := r.header.Values(name); values != nil {
			fmt.Fprintf(&content, "%s: %s\n", name, r.clip(strings.Join(values, ", "), maxFieldBytes))
		}
	}
	body, _ := decode(r)
	if r.status >= http.StatusBadRequest {
		body = text.Ends(body, pageBytes-100) // an error's cause may be anywhere in it
	}
	shown := text.Clip(body, pageBytes)
	content.WriteString("\n" + shown)
	if len(shown) < len(body) {
		fmt.Fprintf(&content, "\n[Only the first %d of %d bytes are shown.]", len(shown), len(body))
	}
	if r.cut != nil {
		fmt.Fprintf(&content, "\n[The body is incomplete: %v.]", r.cut)
	}
	return content.String()
}
