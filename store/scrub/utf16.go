package scrub

import (
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// The byte order marks of UTF-16.
const (
	littleEndianMark = "\xff\xfe"
	bigEndianMark    = "\xfe\xff"
)

// spacedMask is [Mask] in UTF-16 without the zero byte that comes first or last, by the byte order.
var spacedMask = strings.Join(strings.Split(Mask, ""), "\x00")

func hasByteOrderMark(text string) bool {
	return strings.HasPrefix(text, littleEndianMark) || strings.HasPrefix(text, bigEndianMark)
}

// maskFor returns the mask in the encoding of what it replaces, so that a file stays readable.
func maskFor(text string, span Span) string {
	switch length := span.End - span.Start; {
	case strings.HasPrefix(text, littleEndianMark):
		return spacedMask + "\x00"
	case strings.HasPrefix(text, bigEndianMark):
		return "\x00" + spacedMask
	case length > 2 && length%2 == 1 && text[span.Start+1] == 0 && text[span.End-2] == 0:
		return spacedMask
	}
	return Mask
}

// findInUTF16 appends the spans that find gives for the UTF-16 in text. That is all of a text
// with a byte order mark, and otherwise each run of Latin characters with zero bytes between them.
func findInUTF16(text string, find func(string) []Span, spans []Span) []Span {
	if hasByteOrderMark(text) {
		return append(spans, utf16Text{text: text, bigEndian: text[0] == bigEndianMark[0]}.find(find)...)
	}
	for from := 1; from < len(text); {
		n := strings.IndexByte(text[from:], 0)
		if n < 0 {
			break
		}
		start := from + n - 1
		end := start
		for end+1 < len(text) && text[end] != 0 && text[end+1] == 0 {
			end += 2
		}
		from = max(end+1, start+2)
		if end-start < 2*(MinLength-1) {
			continue
		}
		// Read as little-endian, a big-endian run lacks only the zero after its last character.
		for _, span := range (utf16Text{text: text[:min(end+1, len(text))], at: start}).find(find) {
			spans = append(spans, Span{span.Start, span.End - 1})
		}
	}
	return spans
}

// A utf16Text is read from at on. A last unit that is cut short is filled up with a zero.
type utf16Text struct {
	text      string
	at        int
	bigEndian bool
}

func (t *utf16Text) unit(at int) rune {
	var pair [2]byte
	copy(pair[:], t.text[min(at, len(t.text)):])
	if t.bigEndian {
		return rune(pair[0])<<8 | rune(pair[1])
	}
	return rune(pair[1])<<8 | rune(pair[0])
}

func (t *utf16Text) next() rune {
	r := t.unit(t.at)
	t.at += 2
	if !utf16.IsSurrogate(r) {
		return r
	}
	if r = utf16.DecodeRune(r, t.unit(t.at)); r != unicode.ReplacementChar {
		t.at += 2
	}
	return r
}

// find returns the spans that find gives for the decoded text, as places in the encoded one.
func (t utf16Text) find(find func(string) []Span) []Span {
	var decoded strings.Builder
	decoded.Grow((len(t.text) - t.at + 1) / 2)
	for reader := t; reader.at < len(t.text); {
		decoded.WriteRune(reader.next())
	}
	passed := 0
	seek := func(to int) int {
		for passed < to && t.at < len(t.text) {
			passed += utf8.RuneLen(t.next())
		}
		return t.at
	}
	spans := merge(find(decoded.String()))
	for i, span := range spans {
		spans[i].Start = seek(span.Start)
		spans[i].End = seek(span.End)
	}
	return spans
}
