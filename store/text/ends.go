package text

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Ends returns the start and the end of a text, in about that many bytes, with a line between
// them that says how much is left out. A program's verdict is usually at the end of its output.
// It cuts between lines where that costs little.
func Ends(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	half := bytes / 2
	start, from := Clip(text, half), len(text)-half
	if i := strings.LastIndexByte(start, '\n'); i > half*3/4 {
		start = start[:i]
	}
	if i := strings.IndexByte(text[from:], '\n'); i >= 0 && i < half/4 {
		from += i + 1
	}
	for from < len(text) && !utf8.RuneStart(text[from]) {
		from++
	}
	return fmt.Sprintf("%s\n[… %d of %d bytes are left out here …]\n%s", start, from-len(start), len(text), text[from:])
}
