// Package scrub masks credentials in text. Everything that is stored, shown, logged or
// given to a model passes one [Scrubber].
//
// A known value is masked as it is, in hex, and in base64 (either alphabet, at any place
// in a longer text). Each is also masked when any of its characters are percent-encoded,
// escaped as in JSON or Go, or written as numeric or the five basic HTML entities. Hex and
// base64 may instead be wrapped into lines of 16 characters or more, which may be indented.
// A form with 16 letters and digits or more is masked in any letter case, and whatever else
// stands between them: markup, line breaks, line numbers, or the layout of a hex dump.
// Secrets that overlap or touch become one mask.
//
// Keys of a well-known shape are masked without being known, if they start a word:
// those of OpenAI, OpenRouter, Anthropic, GitHub, GitLab, Slack, Google, Stripe and age,
// AWS access key ids, Telegram bot tokens, JWTs and PEM private keys. They are masked in
// base64 of text too. All of this holds in UTF-16 as well, where the mask is UTF-16.
//
// Not masked are values under [MinLength] or within [Mask], a piece of a value, compressed or
// encrypted data, and whatever merely looks random, such as a UUID or a hash. Scrubbing stops
// accidents. It does not stop a program that has a secret and means to disguise it.
//
// Scrubbing twice changes nothing more. Valid UTF-8 stays valid, and so does a JSON
// object, array or string. The time is linear in the text, and text without a secret
// costs no allocation, unless it holds UTF-16 or base64 to decode.
//
// This package is not part of the promised API and may change.
package scrub

import (
	"cmp"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"
)

// Mask stands where a secret stood.
const Mask = "[secret]"

// MinLength is the shortest value that is masked. Shorter ones occur in ordinary text,
// which masking would garble while giving the value away.
const MinLength = 6

const (
	// maxRounds limits how often a mask may complete another secret. Past it, the whole text goes.
	maxRounds = 8
	// maxGrowth is how many bytes an escape makes of one, as in \u003c.
	maxGrowth = 6
)

// A Scrubber masks the values that it has been told of, and well-known key shapes. It is
// safe for concurrent use. A nil Scrubber masks the shapes alone.
type Scrubber struct {
	mu     sync.Mutex // guards values, and writes to built
	values map[string]struct{}
	built  atomic.Pointer[matcher] // nil until it is needed after a change
}

// New returns a Scrubber that knows no secret yet.
func New() *Scrubber { return &Scrubber{values: map[string]struct{}{}} }

// Add makes the values secret for as long as the process lives, also without the space
// around them. It costs one map look-up each.
func (s *Scrubber) Add(values ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, value := range values {
		if _, known := s.values[value]; !known && len(value) >= MinLength {
			s.values[value] = struct{}{}
			s.built.Store(nil)
		}
	}
}

var noValues matcher

func (s *Scrubber) matcher() *matcher {
	if s == nil {
		return &noValues
	}
	if m := s.built.Load(); m != nil {
		return m
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.built.Load() == nil {
		s.built.Store(newMatcher(s.values))
	}
	return s.built.Load()
}

// Scrub returns text with every secret masked.
func (s *Scrubber) Scrub(text string) string {
	spans := s.Find(text)
	if len(spans) == 0 {
		return text
	}
	asJSON := isJSON(text)
	for range maxRounds {
		if asJSON {
			text = maskJSON(text, spans)
		} else {
			text = mask(text, spans, 0, len(text))
		}
		if spans = s.Find(text); len(spans) == 0 {
			return text
		}
	}
	if asJSON {
		return quotedMask
	}
	return Mask
}

// Knows reports whether text holds a value that the scrubber has been told of. A key
// that it recognises only by its shape does not count.
func (s *Scrubber) Knows(text string) bool {
	m := s.matcher()
	return len(m.find(text)) > 0 || len(findInUTF16(text, m.find, nil)) > 0
}

// Cut returns text[from:to] with every secret masked, also one that is only partly in it.
func (s *Scrubber) Cut(text string, from, to int) string {
	return mask(text, s.Find(text), from, to)
}

// Head masks a text whose end is missing, and drops as much of its end as could be the start of a known
// value. It drops that much whatever the text says, as a server could otherwise have a value confirmed
// letter by letter.
func (s *Scrubber) Head(text string) string {
	return s.Cut(text, 0, runeStart(text, max(0, len(text)-maxGrowth*s.matcher().longestValue)))
}

// A Span is the bytes of a text from Start up to End.
type Span struct{ Start, End int }

// Find returns where the secrets in text are, in order. No two spans touch.
func (s *Scrubber) Find(text string) []Span {
	m := s.matcher()
	find := func(text string) []Span { return findEncodedShapes(text, findShapes(text, m.find(text))) }
	spans := findInUTF16(text, find, find(text))
	for i, span := range spans {
		spans[i] = wholeCharacters(text, span)
	}
	return merge(spans)
}

// wholeCharacters widens a span that begins or ends inside a character.
func wholeCharacters(text string, span Span) Span {
	if hasByteOrderMark(text) {
		return Span{span.Start - span.Start%2, min(span.End+span.End%2, len(text))}
	}
	span.Start = runeStart(text, span.Start)
	if start := runeStart(text, span.End); start < span.End {
		_, size := utf8.DecodeRuneInString(text[start:])
		span.End = start + size
	}
	return span
}

// merge sorts the spans, and makes one of those that overlap or touch.
func merge(spans []Span) []Span {
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	merged := spans[:0]
	for _, span := range spans {
		merged = join(merged, span)
	}
	return merged
}

// join appends span, merged with the last ones where it reaches them.
func join(spans []Span, span Span) []Span {
	for n := len(spans); n > 0 && spans[n-1].End >= span.Start; n-- {
		span = Span{min(span.Start, spans[n-1].Start), max(span.End, spans[n-1].End)}
		spans = spans[:n-1]
	}
	return append(spans, span)
}

// runeStart returns where the valid character that holds text[i] starts, or else i.
func runeStart(text string, i int) int {
	for start := i; start >= 0 && start > i-utf8.UTFMax && i < len(text); start-- {
		if _, size := utf8.DecodeRuneInString(text[start:]); start+size > i && size > 1 {
			return start
		}
	}
	return i
}

func mask(text string, spans []Span, from, to int) string {
	var out strings.Builder
	for _, span := range spans {
		if from < to && span.End > from && span.Start < to {
			out.WriteString(text[from:max(from, span.Start)])
			out.WriteString(maskFor(text, span))
			from = min(span.End, to)
		}
	}
	if out.Len() == 0 {
		return text[from:to]
	}
	out.WriteString(text[from:to])
	return out.String()
}

// Tail masks a text whose beginning is missing, and drops as much of its start as could be
// the end of a known value. It is the counterpart of [Scrubber.Head].
func (s *Scrubber) Tail(text string) string {
	from := maxGrowth * s.matcher().longestValue
	if from >= len(text) {
		return ""
	}
	return s.Cut(text, runeStart(text, from), len(text))
}

var jsonString = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(?:[^"\\]|\\.)*"(?:\s*:)?`) })

// ScrubValues masks the string values of a JSON document that the program has encoded and will
// decode again. Its keys, numbers and literals stay, even if a secret is spelt like one of them.
func (s *Scrubber) ScrubValues(document string) string {
	return jsonString().ReplaceAllStringFunc(document, func(quoted string) string {
		if strings.HasSuffix(quoted, ":") {
			return quoted
		}
		return s.Scrub(quoted)
	})
}

// Writer returns a writer that masks secrets on their way to w. A secret must arrive
// within one Write, as it does from a logger.
func (s *Scrubber) Writer(w io.Writer) io.Writer { return writer{s, w} }

type writer struct {
	scrubber *Scrubber
	to       io.Writer
}

func (w writer) Write(p []byte) (int, error) {
	if _, err := io.WriteString(w.to, w.scrubber.Scrub(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}
