package markup

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const (
	nonJoiner    = '\u200C'
	joiner       = '\u200D'
	asText       = '\uFE0E'
	asEmoji      = '\uFE0F'
	keycap       = '\u20E3'
	blackFlag    = '\U0001F3F4'
	viramaClass  = 9       // the combining class of the signs that join consonants in Indic scripts
	tagsOffset   = 0xE0000 // from an ASCII character to its tag
	endOfTags    = "\U000E007F"
	otherSymbols = "©®‼⁉™ℹ↔⤴⤵◻◼◽◾〰〽㊗㊙"
)

// Visible returns s with everything that a reader could miss spelled out: invisible,
// control, direction-changing, private and unassigned characters and odd spaces as
// \u{202E}, and invalid bytes as \x{FF}. Newline, tab and space stay. So does a single joiner or
// variation selector where it shapes an emoji, or a word of a script that is written with it.
func Visible(s string) string {
	var out strings.Builder
	copied := 0
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `%s\x{%02X}`, s[copied:i], s[i])
			copied = i + size
		case r == blackFlag:
			size += flagTags(s[i+size:])
		case isHidden(r) && !shapes(s[copied:i], r, s[i+size:]):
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

// shapes reports whether the invisible r does its normal job between the text before it, which is shown as it
// is, and the text after it. Each case needs a visible neighbour, so no run of such characters passes.
func shapes(before string, r rune, after string) bool {
	last, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	switch r {
	case asText, asEmoji:
		return isPictograph(last) || r == asEmoji && next == keycap && strings.ContainsRune("0123456789#*", last)
	case joiner:
		base, _ := utf8.DecodeLastRuneInString(strings.TrimSuffix(before, string(asEmoji)))
		return isPictograph(base) && isPictograph(next) || joinsConsonants(last, next)
	case nonJoiner:
		return isArabic(last) && isArabic(next) || joinsConsonants(last, next)
	}
	return false
}

// isPictograph is a little wider than Unicode's emoji, for which Go has no table.
func isPictograph(r rune) bool {
	symbol := 0x2190 <= r && r <= 0x2BFF && unicode.Is(unicode.So, r) || 0x1F000 <= r && r <= 0x1FAFF
	return (symbol || strings.ContainsRune(otherSymbols, r)) && !isHidden(r)
}

// isArabic reports whether r is a letter or a vowel sign of the script of Arabic, Persian and Urdu.
func isArabic(r rune) bool {
	return unicode.Is(unicode.Arabic, r) && unicode.IsLetter(r) || 0x064B <= r && r <= 0x0655
}

func joinsConsonants(last, next rune) bool {
	isVirama := func(r rune) bool { return norm.NFD.PropertiesString(string(r)).CCC() == viramaClass }
	return isVirama(last) || isVirama(next) && last > unicode.MaxLatin1 && unicode.IsLetter(last) && !isHidden(last)
}

// flagTags returns the length of the tags at the start of s that make a black flag that of England,
// Scotland or Wales. Tags can spell any text unseen, so no others pass.
func flagTags(s string) int {
	for _, region := range []string{"gbeng", "gbsct", "gbwls"} {
		if tags := strings.Map(func(r rune) rune { return r + tagsOffset }, region) + endOfTags; strings.HasPrefix(s, tags) {
			return len(tags)
		}
	}
	return 0
}
