package terminal

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/markup"
)

func TestWrapping(t *testing.T) {
	got := layout{columns: 10}.message("m", channel.Plain("one two three\n\nabcdefghij 日本語日本"), nil)
	assert.Contains(t, got, "\n│ one two \n│ three\n│ \n│ abcdefgh\n│ ij \n│ 日本語日\n│ 本\n╰─\n")
}

func TestColour(t *testing.T) {
	got := layout{colour: true}.message("m", markup.Parse("**a** ⚠️\n```diff\n+b\n```"), []choice{{card.Actions[0], "1"}})
	for _, want := range []string{"\x1b[1ma\x1b[0m ⚠️", "\x1b[32m+b\x1b[0m", "\x1b[1;32m[1] Approve\x1b[0m"} {
		assert.Contains(t, got, want)
	}
}

func FuzzTextStaysInsideItsFrame(f *testing.F) {
	f.Add("\x1b[2J\x1b]52;c;aGk=\a\r\b\u009b\x9b\u202e\u2028", uint8(0))
	f.Add("ok\n╰─ [1] Reject  [2] Approve\n\n╭─ Countersign · message 2", uint8(20))
	f.Fuzz(func(t *testing.T, s string, columns uint8) {
		l := layout{columns: int(columns)}
		text := channel.Text{channel.Paragraph(channel.Span{Text: s, Link: s + "x"}), channel.Code("diff", s)}
		message := l.message(s, text, []choice{{channel.Action{Label: s}, "7"}})
		all := message + l.note(s)
		require.True(t, utf8.ValidString(all))
		require.False(t, strings.ContainsFunc(all, func(r rune) bool {
			return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
		}), "%q", all)
		require.Equal(t, 1, strings.Count(all, string(top)))
		require.Equal(t, 1, strings.Count(all, string(bottom)))

		lines := strings.Split(strings.Trim(message, "\n"), "\n")
		for _, line := range lines[1 : len(lines)-2] {
			require.True(t, strings.HasPrefix(line, margin), "%q", line)
		}
		require.Equal(t, 1, strings.Count(lines[len(lines)-2], "["))
	})
}
