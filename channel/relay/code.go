package relay

import (
	"strings"

	"countersign/store"
)

// IsCode reports whether the word is the code of anyone's card, in any letter case.
func IsCode(q store.Querier, word string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM card_copies WHERE code = ?)`, strings.ToUpper(word))
}
