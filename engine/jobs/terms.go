package jobs

import (
	"encoding/hex"
	"strings"
	"unicode"

	"countersign/engine/budget"
	"countersign/store/text"
)

// everyJob is a tag that all jobs have.
const everyJob = "job"

// tag spells a name in hex, so that it is one word whatever it holds, and ends it in a digit, which keeps the stemmer off it.
// An empty name has no tag.
func tag(kind, name string) string {
	if name == "" {
		return ""
	}
	return kind + hex.EncodeToString([]byte(text.Fold(name))) + "0"
}

func agentTag(id string) string    { return tag("agent", id) }
func personTag(name string) string { return tag("person", name) }
func dayTag(day budget.Day) string { return tag("day", string(day)) }

// spaced makes a word of each character of the scripts that put no spaces between words, so that a phrase finds any part of a sentence.
func spaced(content string) string {
	var out strings.Builder
	for _, r := range content {
		if r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar) {
			out.WriteString(" " + string(r) + " ")
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

var (
	compound = text.Pattern(`[A-Za-z]*(?:[a-z][A-Z]|[A-Z][A-Z][a-z])[A-Za-z]*`)
	// hump matches a capital that starts a word within a compound.
	hump = text.Pattern(`[A-Z][a-z]+`)
)

// searchable returns a text as the index takes it. A name such as CheckoutErrors is also found by its parts.
func searchable(content string) string {
	compounds := strings.Join(compound().FindAllString(content, -1), " ")
	return spaced(content) + "\n" + hump().ReplaceAllString(compounds, " $0 ")
}
