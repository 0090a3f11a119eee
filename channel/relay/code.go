package relay

import (
	"regexp"
	"strings"

	"countersign/store"
)

// IsCode reports whether the word is the code of anyone's card, in any letter case.
func IsCode(q store.Querier, word string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM card_copies WHERE code = ?)`, strings.ToUpper(word))
}

var wordOfCodeLength = regexp.MustCompile(`[A-Za-z0-9]{16,}`)

// MaskCodes takes the codes of cards out of a text from a chat, as no model may see one.
func MaskCodes(q store.Querier, content string) (masked string, err error) {
	masked = wordOfCodeLength.ReplaceAllStringFunc(content, func(word string) string {
		var known bool
		if len(word) == codeLength && err == nil {
			known, err = IsCode(q, word)
		}
		if known {
			return "[code]"
		}
		return word
	})
	return masked, err
}
