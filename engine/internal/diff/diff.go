// Package diff shows on a card how a text would change.
package diff

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// Masked returns a unified diff, in valid UTF-8, under the labels from and to. The texts are
// masked first, as a diff takes a secret of several lines apart. The library bounds its own
// search, so the cost is linear in their size.
func Masked(scrub func(string) string, from, to, before, after string) string {
	return udiff.Unified(from, to, shown(scrub, before), shown(scrub, after))
}

// Whole is [Masked] with every line that stays, so that all of the new text can be read from it.
func Whole(scrub func(string) string, from, to, before, after string) (string, error) {
	before, after = shown(scrub, before), shown(scrub, after)
	return udiff.ToUnified(from, to, before, udiff.Lines(before, after), strings.Count(before, "\n")+1)
}

func shown(scrub func(string) string, text string) string {
	return strings.ToValidUTF8(scrub(text), "\ufffd")
}
