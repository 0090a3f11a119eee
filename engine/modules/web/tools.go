package web

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"countersign/engine/instance"
	"countersign/engine/internal/gate"
	"countersign/engine/internal/netguard"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store/text"
)

const (
	// pageBytes leaves room for headers and notes below the engine's cap on a result.
	pageBytes = 24_000
	// maxBodyBytes limits a response, before and after decompression.
	maxBodyBytes    = 4 << 20
	maxRequestBytes = 1 << 20
	maxHeaderBytes  = 64 << 10
	maxFieldBytes   = 500
	maxRedirects    = 10

	connectTimeout = 10 * time.Second
	fetchTimeout   = 30 * time.Second
	requestTimeout = 60 * time.Second
)

// Toolsets implements [module.ToolProvider].
func (Module) Toolsets(h *module.Host, tables instance.Tables) []module.Toolset {
	w := client{via: instance.Table[netguard.Upstream](tables), host: h}
	set := tool.Set{Name: "web", Tools: []tool.Tool{
		{
			Name:        "web_fetch",
			Description: "Read a page, image or document.",
			Schema:      json.RawMessage(`{"type":"object","properties":{"url":{"type":"string"},"offset":{"type":"integer"},"save_as":{"type":"string"}},"required":["url"]}`),
			Effect:      tool.Outward,
			Consent:     tool.Auto,
			Files:       savedFile,
			Plan:        tool.WithArgs(w.planFetch),
			Run:         tool.WithArgs(w.fetch),
		},
		{
			Name:        "http_request",
			Description: "Send an HTTP request (GET, POST, PUT, DELETE). With a body, set Content-Type.",
			Schema:      json.RawMessage(`{"type":"object","properties":{"method":{"type":"string"},"url":{"type":"string"},"headers":{"type":"object","additionalProperties":{"type":"string"}},"body":{"type":"string"}},"required":["url"]}`),
			Effect:      tool.Outward,
			Consent:     tool.Approve,
			Plan:        tool.WithArgs(planRequest),
			Run:         tool.WithArgs(w.request),
		},
	}}
	return []module.Toolset{{Set: set, Default: true, Note: func(agent string) (string, error) {
		secrets, err := gate.DescribeSecrets(h.DB, agent)
		if err != nil || secrets == "" {
			return "", err
		}
		return "In a header value, the query or the body of http_request, these placeholders become secrets that you never see: " + secrets + ".", nil
	}}}
}

// freshness describes a reply. asOf is the content's own date, if it has one.
func freshness(r *reply, asOf time.Time) tool.Freshness {
	if asOf.IsZero() {
		asOf, _ = http.ParseTime(r.header.Get("Last-Modified")) // a bad date is an unknown one
	}
	// Reproducible builds date their files to 1970. A date ahead would pass any limit, though a day of it may be a zone's.
	if asOf.UTC().Year() <= 1970 || time.Until(asOf) > 24*time.Hour {
		asOf = time.Time{}
	}
	return tool.Freshness{Source: r.source(), FetchedAt: time.Now(), AsOf: asOf}
}

// statusText returns the code with its standard text, never the server's own wording.
func statusText(code int) string {
	return strings.TrimSpace(fmt.Sprint(code, " ", http.StatusText(code)))
}

// clip shortens s to about n bytes, and marks the cut.
func clip(s string, n int) string {
	if len(s) > n {
		return text.Clip(s, n) + "..."
	}
	return text.Clip(s, n)
}
