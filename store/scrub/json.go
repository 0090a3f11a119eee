package scrub

import (
	"encoding/json"
	"strings"
)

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
