package scrub

import (
	"encoding/base64"
	"strings"
)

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
