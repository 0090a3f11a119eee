package settings

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"countersign/store/scrub"
	"countersign/store/text"
)

const (
	// minTokenLength is below that of any token that a service hands out.
	minTokenLength = 16
	// minPieceLength is the shortest piece of a token that is hidden, as a message may shorten a value.
	minPieceLength = 8
)

var (
	tokenCharacters = regexp.MustCompile(`[\w+-]+`)
	ordinaryWord    = text.Pattern(`^(?:[A-Z]{0,19}|[A-Z]?[a-z]{1,19}(?:[A-Z][a-z]{2,19}){0,3})\d{0,15}$`)
	reference       = regexp.MustCompile(`^\s*(?i:env|file|secret):`)
	credentialKeys  = []string{"api_key", "token", "secret", "password"}
)

// A hider keeps what may be a credential out of the errors about one file, wherever in
// the file it was pasted. It never changes what is read.
type hider struct {
	// tokens are the file's words that look random, in lower case.
	tokens []string
	// values are those of keys that are named like a credential, longest first.
	values []string
}

func newHider(text string, values map[string]any) *hider {
	h := &hider{}
	for _, word := range tokenCharacters.FindAllString(text, -1) {
		if looksRandom(word) {
			h.tokens = append(h.tokens, strings.ToLower(word))
		}
	}
	h.collect(values)
	slices.SortFunc(h.values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return h
}

// looksRandom tells a token from a long name, which is made of ordinary words.
func looksRandom(word string) bool {
	parts := strings.FieldsFunc(word, func(r rune) bool { return r == '_' || r == '-' })
	return len(word) >= minTokenLength && slices.ContainsFunc(parts, func(part string) bool { return !ordinaryWord().MatchString(part) })
}

func (h *hider) collect(table map[string]any) {
	for key, value := range table {
		switch value := value.(type) {
		case map[string]any:
			h.collect(value)
		case string:
			if len(value) >= scrub.MinLength && !reference.MatchString(value) && text.Nearest(key, credentialKeys) != "" {
				h.values = append(h.values, value)
			}
		}
	}
}

// hide masks a message. A nil hider, that of an absent table, has nothing to mask.
func (h *hider) hide(message string) string {
	if h == nil {
		return message
	}
	for _, value := range h.values {
		message = strings.ReplaceAll(message, strconv.Quote(value), strconv.Quote(scrub.Mask))
	}
	return tokenCharacters.ReplaceAllStringFunc(message, func(word string) string {
		lower := strings.ToLower(word)
		if len(word) >= minPieceLength && slices.ContainsFunc(h.tokens, func(token string) bool { return strings.HasPrefix(token, lower) }) {
			return scrub.Mask
		}
		return word
	})
}
