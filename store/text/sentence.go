package text

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// startsWithID matches a text that begins with an id such as p1, which people type as they see it.
var startsWithID = regexp.MustCompile(`^[a-z]\d+\b`)

// Sentence gives an error's text a capital letter and a full stop.
func Sentence(text string) string {
	if text == "" {
		return ""
	}
	if !startsWithID.MatchString(text) {
		first, size := utf8.DecodeRuneInString(text)
		text = string(unicode.ToUpper(first)) + text[size:]
	}
	if !strings.ContainsAny(text[len(text)-1:], ".?!") && !strings.HasSuffix(text, "…") {
		text += "."
	}
	return text
}
