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

func FuzzVisible(f *testing.F) {
	f.Add("a\u202E\xe2\x80\x1b[2J")
	f.Fuzz(func(t *testing.T, s string) {
		got := Visible(s)
		require.True(t, utf8.ValidString(got))
		require.False(t, strings.ContainsFunc(got, isHidden))
		require.Equal(t, got, Visible(got))
	})
}
