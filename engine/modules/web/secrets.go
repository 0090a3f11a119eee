package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"countersign/engine/internal/weburl"
	"countersign/engine/tool"
	"countersign/store/text"
)

var (
	placeholder = regexp.MustCompile(`\{\{secret:([A-Za-z0-9_.-]{1,64})\}\}`)
	// mentionsSecret also finds a placeholder that is misspelt or percent-encoded.
	mentionsSecret = regexp.MustCompile(`(?i)(\{\{|%7B%7B)\s*secret\s*(:|%3A)`)
	// keyParameter matches a part of a query that is a placeholder alone, under a name that APIs use for their key.
	keyParameter = text.Pattern(`^(?i:(?:api|app|access|auth|private)?[_-]?(?:key|token)|appid|client_secret)=` + placeholder.String() + `$`)

	errMisplaced = errors.New("{{secret:NAME}} is not filled in there; put it in a header value, the query or the body of http_request")
)

// checkPlaceholders refuses a URL with a placeholder anywhere but in its query.
func checkPlaceholders(address string) error {
	address, fragment, _ := strings.Cut(address, "#")
	if place, _, _ := strings.Cut(address, "?"); mentionsSecret.MatchString(place) || mentionsSecret.MatchString(fragment) {
		return errMisplaced
	}
	return nil
}

// A secretUse says which secrets a request carries, and where.
type secretUse struct {
	// names are sorted.
	names           []string
	inQuery, inBody bool
	// asContent means that the server may take one for content, and not for the caller's credential.
	asContent bool
}

// suffix ends a summary or a scope, so that a grant covers no other secrets or places than its call had.
func (u secretUse) suffix() string {
	if len(u.names) == 0 {
		return ""
	}
	suffix := " with the secret " + u.names[0]
	if len(u.names) > 1 {
		suffix = " with the secrets " + strings.Join(u.names, ", ")
	}
	switch {
	case u.inQuery && u.inBody:
		suffix += " in the query and the body"
	case u.inQuery:
		suffix += " in the query"
	case u.inBody:
		suffix += " in the body"
	}
	return suffix
}

// alwaysApprove is [tool.Plan.AlwaysApprove].
func (u secretUse) alwaysApprove() string {
	if !u.asContent {
		return ""
	}
	return "it sends a secret as content, which the host could store or publish; check that this is where it asks for one"
}

// A filler puts values in place of the placeholders of one request.
type filler struct {
	call   tool.Call
	to     *url.URL
	values map[string]string
}

// An encoding writes a value for the place where it stands. It returns false if that place cannot carry the value.
type encoding func(value string) (string, bool)

func asHeader(value string) (string, bool) { return value, httpguts.ValidHeaderFieldValue(value) }

func asText(value string) (string, bool) { return value, true }

// asQuery avoids "+", which only some servers read as a space.
func asQuery(value string) (string, bool) {
	return strings.ReplaceAll(url.QueryEscape(value), "+", "%20"), true
}

func asJSON(value string) (string, bool) {
	quoted, _ := json.Marshal(value) // a string always encodes
	return string(quoted[1 : len(quoted)-1]), utf8.ValidString(value)
}

// fillSecrets returns the request with values for its placeholders.
func fillSecrets(ctx context.Context, c tool.Call, out outgoing) (outgoing, secretUse, error) {
	f := filler{call: c, to: out.to.URL, values: map[string]string{}}
	use := secretUse{inQuery: mentionsSecret.MatchString(out.to.URL.RawQuery), inBody: mentionsSecret.MatchString(out.body)}
	use.asContent = use.inBody || use.inQuery && !onlyKeysInQuery(out)

	header, room := http.Header{}, maxHeaderBytes
	for _, field := range slices.Sorted(maps.Keys(out.header)) {
		value, err := f.fill(ctx, "the header "+field, out.header.Get(field), asHeader, room-len(field))
		if err != nil {
			return out, use, err
		}
		header.Set(field, value)
		room -= len(field) + len(value)
	}
	filled := out
	filled.header = header
	if use.inQuery {
		query, err := f.fill(ctx, "the query", out.to.URL.RawQuery, asQuery, weburl.MaxBytes)
		if err != nil {
			return out, use, err
		}
		filled.to.URL = new(*out.to.URL)
		filled.to.URL.RawQuery = query
	}
	if use.inBody {
		encode, err := bodyEncoding(out)
		if err != nil {
			return out, use, err
		}
		if filled.body, err = f.fill(ctx, "the body", out.body, encode, maxRequestBytes); err != nil {
			return out, use, err
		}
	}
	use.names = slices.Sorted(maps.Keys(f.values))
	return filled, use, nil
}

// onlyKeysInQuery reports whether the request is a read, with each placeholder of its query as an API's key.
func onlyKeysInQuery(out outgoing) bool {
	isContent := func(part string) bool { return mentionsSecret.MatchString(part) && !keyParameter().MatchString(part) }
	return (out.method == http.MethodGet || out.method == http.MethodHead) && !slices.ContainsFunc(strings.Split(out.to.URL.RawQuery, "&"), isContent)
}

func bodyEncoding(out outgoing) (encoding, error) {
	switch kind, _, _ := mime.ParseMediaType(out.header.Get("Content-Type")); { // a bad type is an unknown one
	case kind == "application/x-www-form-urlencoded":
		return asQuery, nil
	case kind == "text/plain":
		return asText, nil
	case kind != "application/json" && !strings.HasSuffix(kind, "+json"):
		return nil, errors.New("a secret must be encoded for the body; set Content-Type to application/json, application/x-www-form-urlencoded or text/plain")
	case !json.Valid([]byte(out.body)): // in valid JSON, a placeholder can only be inside a string
		return nil, errors.New(`the body is not valid JSON; put each placeholder inside a string, as in {"key":"{{secret:NAME}}"}`)
	}
	return asJSON, nil
}

// fill fills in the content of one place, which may grow to that many bytes.
func (f filler) fill(ctx context.Context, place, content string, encode encoding, room int) (string, error) {
	if mentionsSecret.MatchString(placeholder.ReplaceAllString(content, "-")) {
		return "", fmt.Errorf("%s has a malformed placeholder; write exactly {{secret:NAME}}, without encoding it", place)
	}
	var filled strings.Builder
	from := 0
	for _, at := range placeholder.FindAllStringSubmatchIndex(content, -1) {
		name := strings.ToLower(content[at[2]:at[3]])
		if f.values[name] == "" {
			value, err := f.call.SecretFor(ctx, name, f.to)
			if err != nil {
				return "", err
			}
			f.values[name] = value
		}
		encoded, fits := encode(f.values[name])
		if !fits {
			return "", fmt.Errorf("the secret %s has a line break or another character that %s cannot carry; ask the operator to set it again", name, place)
		}
		// The scrubber sees through one encoding, and an echo adds a second, as in a redirect to /login?next=….
		f.call.Scrubber.Add(encoded)
		filled.WriteString(content[from:at[0]] + encoded)
		if from = at[1]; filled.Len()+len(content)-from > room {
			return "", fmt.Errorf("with its secrets, %s is over its limit of %d bytes; send less", place, room)
		}
	}
	return filled.String() + content[from:], nil
}
