package words

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Refusal is an error that is an answer: what was asked cannot be done, and the text
// tells whoever asked why and what to do instead. Any other error is a fault of ours.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Refuse returns a [Refusal].
func Refuse(format string, args ...any) error { return Refusal(fmt.Sprintf(format, args...)) }

// Refused reports whether err is a [Refusal].
func Refused(err error) bool {
	var refusal Refusal
	return errors.As(err, &refusal)
}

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
