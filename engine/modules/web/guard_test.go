package web

import (
	"strings"
	"testing"

	"countersign/engine/internal/weburl"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Nothing in this file opens a connection: the checks are called directly.

func TestPlan(t *testing.T) {
	for _, c := range []struct {
		in             args
		summary, scope string
	}{
		{args{"url": "https://example.com/path", "method": "post"}, "POST https://example.com/path", "POST https://example.com"},
		{args{"url": "HTTPS://Example.COM:0443/a b?q=ü x#top"}, "GET https://example.com/a%20b?q=%C3%BC%20x", "GET https://example.com"},
		{args{"url": "http://bücher.example:8080"}, "GET http://xn--bcher-kva.example:8080", "GET http://xn--bcher-kva.example:8080"},
	} {
		plan, err := find("http_request").Plan(t.Context(), call(t, c.in))
		require.NoError(t, err)
		assert.Equal(t, c.summary, plan.Summary)
		assert.Equal(t, c.scope, plan.Scope)
	}
}

func TestPlanRefusesURLs(t *testing.T) {
	for raw, want := range map[string]string{
		"example.com": "must start with", "ftp://example.com": "must start with", "http://": "host is not valid",
		"http://u:p@example.com": "user name", "http://example.com:99999": "port", "http://a\nb": "not valid",
		"http://127.1": "four decimal", "http://2130706433": "four decimal", "http://0x7f000001": "four decimal", "http://0177.0.0.1": "four decimal",
		"http://[fe80::1%25eth0]": "host is not valid", "http://１２７.0.0.1": "allow_hosts", "http://a.LocalHost.": "allow_hosts",
		"http://example.com/" + strings.Repeat("x", weburl.MaxBytes): "shorter",
	} {
		for _, tl := range (Module{}).Toolsets(nil, nil)[0].Tools {
			_, err := tl.Plan(t.Context(), call(t, args{"url": raw}))
			assert.ErrorContains(t, err, want, raw)
		}
	}
}

func TestPlanRefusesRequests(t *testing.T) {
	for want, in := range map[string]args{
		"method cannot":      {"method": "connect"},
		"such as GET":        {"method": "GET /x"},
		"hOsT cannot":        {"headers": args{"hOsT": "x"}},
		"Encoding cannot":    {"headers": args{"Transfer-Encoding": "chunked"}},
		"Override cannot":    {"headers": args{"X-HTTP-Method-Override": "DELETE"}},
		"Override cannot be": {"headers": args{"X_HTTP_Method_Override": "DELETE"}},
		"not a header name":  {"headers": args{"a b": "x"}},
		"line break":         {"headers": args{"A": "x\r\nB: y"}},
		"twice":              {"headers": args{"A": "", "a": "y"}},
		"headers are over":   {"headers": args{"A": strings.Repeat("x", maxHeaderBytes)}},
		"body is over":       {"body": strings.Repeat("x", maxRequestBytes+1)},
	} {
		in["url"] = "https://example.com"
		_, err := find("http_request").Plan(t.Context(), call(t, in))
		assert.ErrorContains(t, err, want)
	}
}
