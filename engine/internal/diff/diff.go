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
	shown := func(text string) string { return strings.ToValidUTF8(scrub(text), "\ufffd") }
	return udiff.Unified(from, to, shown(before), shown(after))
}
