package scrub

import (
	"encoding/base64"
	"strings"
)

const (
	// minWrappedLine is how many base64 characters must end a line for it to count as wrapped.
	// Encoders write 60 or more, and ordinary lines end in fewer.
	minWrappedLine = 16
	// maxGap is for a line break with the indentation after it. It keeps wrapped hex within maxGrowth.
	maxGap = 32
)

// findWrapped appends where known values are in base64 or hex that is broken into lines.
// Of any other line it looks only at the end.
func (m *matcher) findWrapped(text string, spans []Span) []Span {
	for _, lead := range [...]byte{'\n', '\\'} {
		for from := 0; ; {
			n := strings.IndexByte(text[from:], lead)
			if n < 0 {
				break
			}
			end := len(strings.TrimSuffix(text[:from+n], "\r"))
			from += n + 1
			if !wrapsAt(text, end) {
				continue
			}
			start := end
			for start > 0 && base64Char.has(text[start-1]) {
				start--
			}
			spans, end = m.findInBlock(text, start, spans)
			from = max(from, end)
		}
	}
	return spans
}

// wrapsAt reports whether a wrapped line ends at that place, and another follows.
func wrapsAt(text string, end int) bool {
	if end < minWrappedLine {
		return false
	}
	for i := end - 1; i >= end-minWrappedLine; i-- {
		if !base64Char.has(text[i]) {
			return false
		}
	}
	return gap(text[end:]) > 0
}

// gap returns the length of the line break, which may be escaped, and the indentation at the
// start of s. It is 0 unless a base64 character follows.
func gap(s string) int {
	for _, lineBreak := range [...]string{"\n", "\r\n", `\n`, `\r\n`} {
		if rest, found := strings.CutPrefix(s[:min(len(s), maxGap+1)], lineBreak); found {
			if next := strings.TrimLeft(rest, " \t"); next != "" && base64Char.has(next[0]) {
				return len(lineBreak) + len(rest) - len(next)
			}
		}
	}
	return 0
}

// A block walks through wrapped lines as if they were one.
type block struct {
	text string
	// raw is the place in text, and plain counts the characters that are behind it.
	raw, plain int
}

// next passes one character, and returns it. There is none at the end of the block.
func (b *block) next() (c byte, ok bool) {
	if b.raw == len(b.text) || !base64Char.has(b.text[b.raw]) {
		if !wrapsAt(b.text, b.raw) {
			return 0, false
		}
		b.raw += gap(b.text[b.raw:])
	}
	b.raw, b.plain = b.raw+1, b.plain+1
	return b.text[b.raw-1], true
}

// pass returns the place in the text after that many characters, or at the end of the block.
func (b *block) pass(plain int) int {
	for ok := true; ok && b.plain < plain; {
		_, ok = b.next()
	}
	return b.raw
}

// findInBlock appends the spans in the block that begins at start, and returns where it ends.
func (m *matcher) findInBlock(text string, start int, spans []Span) (_ []Span, end int) {
	var at int32
	var joined []Span
	b := block{text: text, raw: start}
	for c, ok := b.next(); ok; c, ok = b.next() {
		at = m.step(at, c)
		if found := m.nodes[at].ends; found.length > 0 {
			joined = join(joined, Span{b.plain - int(found.length) - int(found.before), b.plain + int(found.after)})
		}
	}
	end, b = b.raw, block{text: text, raw: start}
	for _, span := range joined {
		first := b.pass(max(span.Start, 0)+1) - 1
		spans = append(spans, Span{first, b.pass(span.End)})
	}
	return spans, end
}

const (
	// minEncodedKey is the base64 of the shortest key shape, in characters.
	minEncodedKey = 27
	// sampleLength is how much of a run of base64 must decode to text for the rest to be decoded.
	sampleLength = 16
)

var toStandardBase64 = strings.NewReplacer("-", "+", "_", "/")

// findEncodedShapes appends where keys of a well-known shape are in base64 that stands for text,
// as in a Kubernetes secret or a Basic header.
func findEncodedShapes(text string, spans []Span) []Span {
	for start := 0; start+minEncodedKey <= len(text); {
		// Looking from the far end passes over ordinary words in strides.
		last := start + sampleLength - 1
		for last >= start && base64Char.has(text[last]) {
			last--
		}
		if last >= start {
			start = last + 1
			continue
		}
		if start > 0 && text[start-1] == '\\' { // the n of an escaped line break
			start++
		}
		if !encodesText(text[start:]) {
			start += base64Char.run(text[start:]) + 1
			continue
		}
		spans, start = findShapesInBlock(text, start, spans)
	}
	return spans
}

func encodesText(s string) bool {
	var sample [sampleLength]byte
	var decoded [sampleLength]byte
	for i := range copy(sample[:], s) {
		switch sample[i] = s[i]; s[i] {
		case '-':
			sample[i] = '+'
		case '_':
			sample[i] = '/'
		}
	}
	n, err := base64.RawStdEncoding.Decode(decoded[:], sample[:])
	for _, c := range decoded[:n] {
		if c > '~' || c < ' ' && c != '\n' && c != '\r' && c != '\t' {
			return false
		}
	}
	return err == nil
}

// findShapesInBlock appends the spans in the block that begins at start, and returns where it ends.
func findShapesInBlock(text string, start int, spans []Span) (_ []Span, end int) {
	var encoded strings.Builder
	b := block{text: text, raw: start}
	for c, ok := b.next(); ok; c, ok = b.next() {
		encoded.WriteByte(c)
	}
	// It fails only on a last character that is left over, and returns what came before.
	decoded, _ := base64.RawStdEncoding.DecodeString(toStandardBase64.Replace(encoded.String()))
	end, b = b.raw, block{text: text, raw: start}
	for _, span := range findShapes(string(decoded), nil) {
		first := b.pass(span.Start*8/6+1) - 1
		spans = append(spans, Span{first, b.pass((span.End*8 + 5) / 6)})
	}
	return spans, end
}
