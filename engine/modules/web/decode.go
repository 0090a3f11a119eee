package web

import (
	"bytes"
	"fmt"
	"mime"
	"net/http"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
)

// decode returns the body of r as UTF-8, or a note in its place if it is not text.
func decode(r *reply) (text string, isHTML bool) {
	if len(r.body) == 0 {
		return "", false
	}
	declared := r.scrubber.Scrub(r.header.Get("Content-Type"))
	kind, _, _ := mime.ParseMediaType(declared) // a bad type is sniffed, like a missing one
	sniffed, _, _ := strings.Cut(http.DetectContentType(r.body), ";")
	if kind == "" {
		kind = sniffed
	}
	isHTML = kind == "text/html" || kind == "application/xhtml+xml"

	// Servers label text with all kinds of types, so any type that holds text is shown.
	if strings.HasPrefix(kind, "text/") || strings.HasSuffix(kind, "json") || strings.HasSuffix(kind, "xml") || strings.HasPrefix(sniffed, "text/") {
		if text = toUTF8(r.body, declared, isHTML, r.cut != nil); isHTML || !strings.ContainsRune(text, 0) {
			return r.scrubber.Scrub(text), isHTML
		}
	}
	return fmt.Sprintf("[This is binary content (%s, %d bytes read). It cannot be shown as text.]", clip(kind, 100), len(r.body)), false
}

// toUTF8 decodes a body by its byte order mark, its Content-Type or its <meta> element.
func toUTF8(body []byte, contentType string, isHTML, cut bool) string {
	encoding, name, certain := charset.DetermineEncoding(body, contentType)
	// Without a label the library guesses from the first kilobyte, and it heeds a <meta> even outside HTML.
	guessed := !certain && (name == "windows-1252" || !isHTML)
	whole := body
	if cut { // the last character may be incomplete
		whole = bytes.TrimRight(body, "\ufffd")
	}
	if guessed && utf8.Valid(whole) {
		encoding = unicode.UTF8
	}
	if decoded, err := encoding.NewDecoder().Bytes(body); err == nil {
		body = decoded
	}
	return strings.TrimPrefix(strings.ToValidUTF8(string(body), "\ufffd"), "\ufeff")
}
