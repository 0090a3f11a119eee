package scrub

import (
	"encoding/json"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// escapeLeads are the bytes that start an escape. A text is read once for each kind, so that a
// value with a literal % is still found where its quotes are escaped.
const escapeLeads = `%\&`

// unescape decodes the escape at the start of s into the first n bytes of plain. Width
// is its length in s, and is 0 if there is none.
func unescape(s string) (plain [utf8.UTFMax]byte, n, width int) {
	var r rune
	switch {
	case len(s) < 2:
	case s[0] == '%' || strings.HasPrefix(s, `\x`):
		lead := 1
		if s[0] != '%' {
			lead = 2
		}
		if b, digits := number(s[lead:], 16, 2); digits == 2 {
			return [utf8.UTFMax]byte{byte(b)}, 1, lead + 2
		}
	case s[0] == '&':
		r, width = entity(s)
	default:
		r, width = backslash(s)
	}
	return plain, utf8.EncodeRune(plain[:], r), width
}

func backslash(s string) (r rune, width int) {
	if i := strings.IndexByte(`"'\/abfnrtv`, s[1]); i >= 0 {
		return rune("\"'\\/\a\b\f\n\r\t\v"[i]), 2
	}
	if r, digits := number(s[2:], 16, 8); s[1] == 'U' && digits == 8 {
		return r, 10
	}
	r, digits := number(s[2:], 16, 4)
	if s[1] != 'u' || digits != 4 {
		return 0, 0
	}
	if strings.HasPrefix(s[6:], `\u`) {
		low, _ := number(s[8:], 16, 4)
		if pair := utf16.DecodeRune(r, low); pair != unicode.ReplacementChar {
			return pair, 12
		}
	}
	return r, 6
}

func entity(s string) (r rune, width int) {
	for i, name := range [...]string{"&amp;", "&lt;", "&gt;", "&quot;", "&apos;"} {
		if strings.HasPrefix(s, name) {
			return rune(`&<>"'`[i]), len(name)
		}
	}
	lead, base := 2, rune(10)
	if len(s) > 2 && (s[2] == 'x' || s[2] == 'X') {
		lead, base = 3, 16
	}
	r, digits := number(s[lead:], base, 7)
	if s[1] != '#' || digits == 0 || !strings.HasPrefix(s[lead+digits:], ";") {
		return 0, 0
	}
	return r, lead + digits + 1
}

// number reads up to limit digits. Package strconv would allocate an error for a bad one.
func number(s string, base rune, limit int) (value rune, digits int) {
	for ; digits < min(limit, len(s)); digits++ {
		c, digit := rune(s[digits]), base
		if '0' <= c && c <= '9' {
			digit = c - '0'
		} else if c |= ' '; 'a' <= c && c <= 'f' {
			digit = c - 'a' + 10
		}
		if digit >= base {
			break
		}
		value = value*base + digit
	}
	return value, digits
}

// An unescaper walks through a text with one kind of escape decoded.
type unescaper struct {
	text string
	lead byte
	// raw counts the bytes of text that are behind it, and plain what they decode to.
	raw, plain int
}

func (r *unescaper) next() (plain [utf8.UTFMax]byte, n int) {
	width := 0
	if r.text[r.raw] == r.lead {
		plain, n, width = unescape(r.text[r.raw:])
	}
	if width == 0 {
		plain[0], n, width = r.text[r.raw], 1, 1
	}
	r.raw, r.plain = r.raw+width, r.plain+n
	return plain, n
}

// nextEscape returns the place in the text of the next escape, or -1.
func (r *unescaper) nextEscape() int {
	for at := r.raw; ; at++ {
		n := strings.IndexByte(r.text[at:], r.lead)
		if n < 0 {
			return -1
		}
		at += n
		if _, _, width := unescape(r.text[at:]); width > 0 {
			return at
		}
	}
}

// seek returns the place in the text of a decoded position, rounded up to a whole escape.
func (r *unescaper) seek(plain int) int {
	for r.plain < plain && r.raw < len(r.text) {
		r.next()
	}
	return r.raw
}

const quotedMask = `"` + Mask + `"`

// isJSON leaves out a bare number, which is more likely a PIN than a document.
func isJSON(text string) bool {
	start := strings.TrimLeft(text, " \t\r\n")
	return start != "" && strings.IndexByte(`{["`, start[0]) >= 0 && json.Valid([]byte(text))
}

// maskJSON masks the spans in valid JSON, and spares its punctuation. An escape goes
// whole, and a number or a literal becomes a string.
func maskJSON(text string, spans []Span) string {
	const punctuation = "{}[],: \t\r\n"
	var out strings.Builder
	inString, masking := false, false
	for i, end := 0, 0; i < len(text); i = end {
		end = i + 1
		replacement := ""
		switch {
		case text[i] == '"':
			inString = !inString
		case inString:
			replacement = Mask
			if text[i] == '\\' {
				_, _, width := unescape(text[i:])
				end = i + max(width, 2)
			}
		case strings.IndexByte(punctuation, text[i]) < 0:
			replacement, end = quotedMask, i+strings.IndexAny(text[i:], punctuation)
		}
		for len(spans) > 0 && spans[0].End <= i {
			spans = spans[1:]
		}
		secret := replacement != "" && len(spans) > 0 && spans[0].Start < end
		if !secret {
			out.WriteString(text[i:end])
		} else if !masking {
			out.WriteString(replacement)
		}
		masking = secret
	}
	return out.String()
}
