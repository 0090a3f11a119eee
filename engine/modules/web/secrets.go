package web

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"countersign/engine/tool"
)

var (
	placeholder = regexp.MustCompile(`\{\{secret:([A-Za-z0-9_.-]{1,64})\}\}`)
	// mentionsSecret also finds a placeholder that is misspelt or percent-encoded.
	mentionsSecret = regexp.MustCompile(`(?i)(\{\{|%7B%7B)\s*secret\s*(:|%3A)`)

	errMisplaced = errors.New("{{secret:NAME}} is not filled in in a URL or a body; put it in a header value of http_request, such as Authorization")
)

// fillSecrets returns the header of out with values for its placeholders, and their sorted names.
func fillSecrets(ctx context.Context, c tool.Call, out outgoing) (http.Header, []string, error) {
	header, values, total := http.Header{}, map[string]string{}, 0
	for _, field := range slices.Sorted(maps.Keys(out.header)) {
		text := out.header.Get(field)
		if mentionsSecret.MatchString(placeholder.ReplaceAllString(text, "-")) {
			return nil, nil, fmt.Errorf("the header %s has a malformed placeholder; write exactly {{secret:NAME}}", field)
		}
		total += len(field) + len(text)
		var filled strings.Builder
		from := 0
		for _, at := range placeholder.FindAllStringSubmatchIndex(text, -1) {
			name := strings.ToLower(text[at[2]:at[3]])
			if values[name] == "" {
				value, err := secretFor(ctx, c, name, out.to)
				if err != nil {
					return nil, nil, err
				}
				values[name] = value
			}
			if total += len(values[name]); total > maxHeaderBytes {
				return nil, nil, fmt.Errorf("with their secrets the headers are over %d KiB; send less", maxHeaderBytes>>10)
			}
			filled.WriteString(text[from:at[0]] + values[name])
			from = at[1]
		}
		header.Set(field, filled.String()+text[from:])
	}
	return header, slices.Sorted(maps.Keys(values)), nil
}

func secretFor(ctx context.Context, c tool.Call, name string, to address) (string, error) {
	value, err := c.SecretFor(ctx, name, to.url)
	if err == nil && !httpguts.ValidHeaderFieldValue(value) {
		return "", fmt.Errorf("the secret %s has a line break or control character, which no header can carry; ask the operator to set it again", name)
	}
	return value, err
}

// naming ends a summary or a scope, so that a grant covers no other secrets than its call had.
func naming(names []string) string {
	switch len(names) {
	case 0:
		return ""
	case 1:
		return " with the secret " + names[0]
	}
	return " with the secrets " + strings.Join(names, ", ")
}
