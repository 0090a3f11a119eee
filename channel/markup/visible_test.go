package markup

import (
	"fmt"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVisible(t *testing.T) {
	const ordinary = "a b\n\té e\u0301 日本 שלום 👍 \uFFFD \\n"
	assert.Equal(t, ordinary, Visible(ordinary))
	assert.Equal(t, `a\u{202E}b\u{000D}\x{FF}c`, Visible("a\u202Eb\r\xffc"))

	hidden := []rune("\u115F\u1160\u3164\uFFA0\u034F\u2800\U000E0001\U000E0041")
	for r := range rune(unicode.MaxRune) {
		if unicode.In(r, unicode.Cc, unicode.Cf, unicode.Z, unicode.Variation_Selector) && !strings.ContainsRune(" \n\t", r) {
			hidden = append(hidden, r)
		}
	}
	for _, r := range append(hidden, '\uE000', '\U0010FFFD') {
		require.Equal(t, fmt.Sprintf(`\u{%04X}`, r), Visible(string(r)))
	}
}

func TestJoinersAndSelectorsStayOnlyWhereTheyShapeText(t *testing.T) {
	for _, s := range []string{
		"☀\uFE0F", "☀\uFE0E", "ℹ\uFE0F ⚠\uFE0F", "🧑\u200D💻", "🧑🏽\u200D💻", "❤\uFE0F\u200D🔥", "👨\u200D👩\u200D👧", "1\uFE0F\u20E3",
		"می\u200Cخواهم", "क्\u200Dष", "क्\u200Cष", "র\u200D্য", "🏴\U000E0067\U000E0062\U000E0073\U000E0063\U000E0074\U000E007F",
	} {
		assert.Equal(t, s, Visible(s))
	}
	for s, want := range map[string]string{
		"r\u200Dm":                        `r\u{200D}m`,
		"a\u200Cb\uFE0F":                  `a\u{200C}b\u{FE0F}`,
		"1\uFE0F0":                        `1\u{FE0F}0`,
		"☀\uFE0F\uFE0F":                   "☀\uFE0F" + `\u{FE0F}`,
		"🧑\u200D\u200D💻":                  `🧑\u{200D}\u{200D}💻`,
		"🧑\u200Dx":                        `🧑\u{200D}x`,
		"می\u200C\u200Cخ":                 `می\u{200C}\u{200C}خ`,
		"می\u200Fخ":                       `می\u{200F}خ`,
		"☀\U000E0100\uFE01":               `☀\u{E0100}\u{FE01}`,
		"\u2800\uFE0F":                    `\u{2800}\u{FE0F}`,
		"🏴\U000E0072\U000E006D\U000E007F": `🏴\u{E0072}\u{E006D}\u{E007F}`,
	} {
		assert.Equal(t, want, Visible(s))
	}
}

func FuzzVisible(f *testing.F) {
	f.Add("a\u202E\xe2\x80\x1b[2J")
	f.Add("❤\uFE0F\u200D🔥\u200D\uFE0Fی\u200Cخ्\u200D")
	f.Fuzz(func(t *testing.T, s string) {
		got := Visible(s)
		require.True(t, utf8.ValidString(got))
		require.False(t, strings.ContainsFunc(got, func(r rune) bool {
			mayShape := strings.ContainsRune("\u200C\u200D\uFE0E\uFE0F", r) || r > tagsOffset && strings.ContainsRune(got, blackFlag)
			return isHidden(r) && !mayShape
		}))
		require.Equal(t, got, Visible(got))
	})
}
