package markup

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Visible returns s with everything that a reader could miss spelled out: invisible,
// control, direction-changing, private and unassigned characters and odd spaces as
// \u{202E}, and invalid bytes as \x{FF}. Newline, tab and space stay.
func Visible(s string) string {
	var out strings.Builder
	copied := 0
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `%s\x{%02X}`, s[copied:i], s[i])
			copied = i + size
		case isHidden(r):
			fmt.Fprintf(&out, `%s\u{%04X}`, s[copied:i], r)
			copied = i + size
		}
		i += size
	}
	if copied == 0 {
		return s
	}
	return out.String() + s[copied:]
}

func isHidden(r rune) bool {
	switch r {
	case '\n', '\t':
		return false
	case '\u2800', '\uFFFC', '\U0001D159': // blank Braille, object replacement, null notehead
		return true
	}
	// IsPrint is false for Cc, Cf, Co, Zl, Zp, unassigned, and every Zs but the space.
	return !unicode.IsPrint(r) ||
		r > unicode.MaxASCII && unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}
