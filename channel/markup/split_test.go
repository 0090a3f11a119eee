package markup

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func compose(random *rand.Rand, most int, units []string) string {
	var s strings.Builder
	for range random.IntN(most + 1) {
		s.WriteString(pick(random, units))
	}
	return s.String()
}

func upTo(limit int) func(channel.Text) bool {
	return func(t channel.Text) bool { return utf8.RuneCountInString(t.String()) <= limit }
}

func texts(parts []channel.Text) []string {
	var out []string
	for _, p := range parts {
		out = append(out, p.String())
	}
	return out
}

func TestSplitChoosesTheWidestBoundary(t *testing.T) {
	const family = "👨\u200D👩\u200D👧"
	for name, c := range map[string]struct {
		markdown string
		limit    int
		want     []string
	}{
		"block":            {"aa\n\nbb\n\ncc dd", 10, []string{"aa\n\nbb", "cc dd"}},
		"line":             {"aa\nbb cc dd", 9, []string{"aa\n", "bb cc dd"}},
		"word":             {"aa bbbb cc", 6, []string{"aa ", "bbbb ", "cc"}},
		"character":        {"a bbbbbbbb", 5, []string{"a bbb", "bbbbb"}},
		"heading not left": {"# h\naa bb cc dd ee", 10, []string{"h\n\naa bb ", "cc dd ee"}},
		"no blank tail":    {"```\naa\nbb\n\n\n```", 6, []string{"aa\n", "bb\n\n"}},
		"emoji":            {family + family + "👍🏽", 6, []string{family, family, "👍🏽"}},
		"flags":            {"🇩🇪🇫🇷🇮🇹", 3, []string{"🇩🇪", "🇫🇷", "🇮🇹"}},
		"marks":            {"e\u0301e\u0301", 3, []string{"e\u0301", "e\u0301"}},
		"endless marks":    {"e\u0301\u0301\u0301", 2, []string{"e\u0301", "\u0301\u0301"}},
		"long link":        {"[a](https://example.com/b)", 15, []string{"a (https://exam", "ple.com/b)"}},
		"long address":     {"https://example.com/b", 15, []string{"https://example", ".com/b"}},
		"nothing fits":     {"a b\n\nc", 0, []string{"a b\n\nc"}},
		"blank":            {" ", 5, nil},
	} {
		assert.Equal(t, c.want, texts(Split(Parse(c.markdown), upTo(c.limit))), name)
	}
	assert.Equal(t, []channel.Text{channel.Plain("a b")}, Split(channel.Plain("a b"), nil))
}

func TestSplitLeavesOutOnlyWhiteSpaceThatNoPartCanCarry(t *testing.T) {
	gap := strings.Repeat(" ", 100)
	assert.Equal(t, []string{"a    ", " b   "}, texts(Split(channel.Plain("a"+gap+"b"+gap), upTo(5))))
}

func TestSplitKeepsWhatCannotFit(t *testing.T) {
	noCodeOrX := func(t channel.Text) bool { return t[0].Kind != channel.CodeBlock && !strings.Contains(t.String(), "X") }
	assert.Equal(t, []string{"ab", "X", "cd"}, texts(Split(channel.Text{channel.Code("go", "abXcd")}, noCodeOrX)))
}

// A formatted is one rune with all that applies to it.
type formatted struct {
	r              rune
	kind           channel.BlockKind
	language, link string
	style          channel.Style
}

func flatten(parts ...channel.Text) []formatted {
	var out []formatted
	for _, part := range parts {
		for _, b := range part {
			for _, s := range b.Spans {
				for _, r := range s.Text {
					out = append(out, formatted{r, b.Kind, b.Language, s.Link, s.Style})
				}
			}
		}
	}
	return out
}

func TestSplitPartsFitAndJoinToTheOriginal(t *testing.T) {
	random := seeded()
	units := []string{"a", "word ", "longerword", "x\n", "y\n\n", "é", "e\u0301", "日本語", "👍🏽", "🇩🇪", "<b>&"}
	for range 2000 {
		var text channel.Text
		for range 1 + random.IntN(5) {
			b := pick(random, []channel.Block{{}, {Kind: channel.QuoteBlock}, {Kind: channel.CodeBlock, Language: "go"}})
			for range 1 + random.IntN(4) {
				b.Spans = append(b.Spans, span{
					Text:  "s" + compose(random, 30, units),
					Style: channel.Style(random.IntN(16)),
					Link:  pick(random, []string{"", "", "http://a.b"}),
				})
			}
			text = append(text, b)
		}
		want, limit := flatten(text), 30+random.IntN(200)
		parts := checkSplit(t, text, limit)
		require.True(t, assert.ObjectsAreEqual(want, flatten(parts...)), "limit %d: %q", limit, text)
		require.Equal(t, want, flatten(text), "the input is left alone")
	}
}

func TestSplitWorkIsNearLinear(t *testing.T) {
	const size, limit = 1 << 20, 4096
	blocks := make(channel.Text, size/32)
	spans := make([]span, size/32)
	for i := range blocks {
		spans[i] = span{Text: strings.Repeat("abc ", 8), Style: channel.Style(i % 2)}
		blocks[i] = channel.Paragraph(spans[i])
	}
	for name, text := range map[string]channel.Text{
		"one word": channel.Plain(strings.Repeat("a", size)),
		"lines":    {channel.Code("", strings.Repeat("a line of code.\n", size/16))},
		"flags":    channel.Plain(strings.Repeat("🇩🇪", size/8)),
		"marks":    channel.Plain(strings.Repeat("\u0301", size/2)),
		"blocks":   blocks,
		"spans":    paragraph(spans...),
	} {
		calls, read := 0, 0
		parts := Split(text, func(t channel.Text) bool {
			n := len(t.String())
			calls, read = calls+1, read+n
			return n <= limit
		})
		assert.Less(t, len(parts), size/limit*11/10, name)
		assert.Less(t, calls, 70*len(parts), name)
		assert.Less(t, read, 70*size, name)
	}
}

func FuzzSplit(f *testing.F) {
	f.Add("# a\n\nb **c** [d](https://example.com)\n```go\n\n\n x  \n```", uint8(3))
	f.Add("🇩🇪🇫🇷 e\u0301\u200D https://example.com/a", uint8(0))
	f.Fuzz(func(t *testing.T, markdown string, limit uint8) {
		text := Parse(markdown)
		got := flatten(checkSplit(t, text, 1+int(limit))...)
		for _, want := range flatten(text) {
			if !isNonSpace(want.r) {
				continue
			}
			for len(got) > 0 && got[0].r != want.r {
				got = got[1:]
			}
			require.NotEmpty(t, got, "lost %q", want.r)
			got = got[1:]
		}
	})
}

func checkSplit(t *testing.T, text channel.Text, limit int) []channel.Text {
	parts := Split(text, upTo(limit))
	for _, part := range parts {
		require.True(t, upTo(limit)(part), "%q is over %d", part, limit)
		require.False(t, isBlank(part.String()))
		require.True(t, utf8.ValidString(part.String()))
	}
	return parts
}
