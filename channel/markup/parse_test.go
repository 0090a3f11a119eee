package markup

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

type span = channel.Span

func paragraph(spans ...span) channel.Text { return channel.Text{channel.Paragraph(spans...)} }

func TestParseKeepsTextAsWritten(t *testing.T) {
	for _, s := range []string{
		"Vec<T> and Map<K, V>", "a <b>bold</b> <!-- note --> claim", "<div>\n*a* &amp;\n</div>",
		"<script>\nx\n\ny\n</script>", "vector<std::string>", "one\ntwo", "snake_case_name", "__init__.py",
		"2*3*4", "2**3**4", "(a+b)*(c+d)*(e)", "2 * 3 * 4", "~5 or 1~2~3", "*.go and *.md", `C:\Users\me`,
		"a & b &copyright; ?a=1&copy=2", "[note]: restart", "handlers[i](event)", "[x](javascript:alert(1))",
		"[x](tg://user?id=1)", `[x](/a "b")`, ">", "#", "@all", "1. a\n5. b",
		`\\nas\share\_old\*.bak`, `delete \\nas\share\_old\*.bak and D:\_new\*.tmp.`, `C:\a\__pycache__\#1`, `..\src\**\*.go`,
		"C:\\temp\\\nand D:\\\nend", `^\d+\.\d+\$`, `.*\d.* or a\.b`, `\(x\)`, `{"a": "C:\\b \"c\""}`, "A) keep B) delete", `grep 'a\|b' logs\*.txt`, "ls \\\n-l",
		"3*（a+b）*2", "☀️ 🧑‍💻 می\u200cخواهم",
	} {
		assert.Equal(t, channel.Plain(s), Parse(s), "%q", s)
	}
}

func TestParse(t *testing.T) {
	const site = "https://example.com/a"
	plain := func(s string) channel.Block { return channel.Plain(s)[0] }
	for markdown, want := range map[string]channel.Text{
		" \n\t":                  nil,
		"a\x00b\xffc&#0;":        channel.Plain("a\uFFFDb\uFFFDc\uFFFD"),
		"a\r\nb  \nc":            channel.Plain("a\nb\nc"),
		`\*a\* \&lt; &lt; &#65;`: channel.Plain("*a* &lt; < A"),
		"**a *b*** ~~c~~ `\\*`": paragraph(
			span{Text: "a ", Style: channel.Bold}, span{Text: "b", Style: channel.Bold | channel.Italic}, span{Text: " "},
			span{Text: "c", Style: channel.Strike}, span{Text: " "}, span{Text: `\*`, Style: channel.Mono}),
		`1\. file\_name \- \[a\] \*\*b\*\* \$5`: channel.Plain("1. file_name - [a] **b** $5"),
		`**C:\a\** *D:\b*, [\c](` + site + ")": paragraph(
			span{Text: `C:\a\`, Style: channel.Bold}, span{Text: " "}, span{Text: `D:\b`, Style: channel.Italic}, span{Text: ", "},
			span{Text: `\c`, Link: site}),
		"[a](" + site + ` "b")`: paragraph(span{Text: "a", Link: site}, span{Text: " (b)"}),
		"![a](" + site + ")":    paragraph(span{Text: "a", Link: site}),
		"![](" + site + ")":     paragraph(span{Text: site, Link: site}),
		"![a](file:///b)":       channel.Plain("a (file:///b)"),
		"see " + site + ".":     paragraph(span{Text: "see "}, span{Text: site, Link: site}, span{Text: "."}),
		"<a@example.com>":       paragraph(span{Text: "a@example.com", Link: "mailto:a@example.com"}),
		"# a\nb\n\n---":         {{Kind: channel.HeadingBlock, Spans: []span{{Text: "a"}}}, plain("b"), plain("———")},
		"> a\n>> b": {
			{Kind: channel.QuoteBlock, Spans: []span{{Text: "a"}}}, {Kind: channel.QuoteBlock, Spans: []span{{Text: "> b"}}},
		},
		"- a\n  b\n  - c\n-\n- [x] d":           channel.Plain("• a\n  b\n  • c\n•\n• ☑ d"),
		"1. a\n1. b\n\nc":                       {plain("1. a\n2. b"), plain("c")},
		"1. a\n   ```sh\n   ls\n   ```\n2. b":   {plain("1. a"), channel.Code("sh", "ls"), plain("2. b")},
		"```c++\n\n\ta  \r\n<b>&amp;\\*\n\n```": {channel.Code("c++", "\n\ta  \r\n<b>&amp;\\*\n")},
		"```\"><b>\nx":                          {paragraph(span{Text: `"><b>`, Style: channel.Mono})[0], channel.Code("", "x")},
	} {
		assert.Equal(t, want, Parse(markdown), "%q", markdown)
	}
}

func TestStylesWorkInScriptsWithoutSpaces(t *testing.T) {
	for _, c := range [][3]string{
		{"", "结论：", "服务正常"}, {"这是", "“重点”", "内容"}, {"これは", "「重要」", "です"}, {"", "注意。", "OK"},
		{"", "스크립트(script)", "는"}, {"", "สรุป:", "ปกติ"}, {`见C:\a，`, "结论：", "好"},
	} {
		for mark, style := range map[string]channel.Style{"**": channel.Bold, "~~": channel.Strike, "***": channel.Bold | channel.Italic} {
			want := []span{{Text: c[0]}, {Text: c[1], Style: style}, {Text: c[2]}}
			if c[0] == "" {
				want = want[1:]
			}
			assert.Equal(t, paragraph(want...), Parse(c[0]+mark+c[1]+mark+c[2]))
		}
	}
	assert.Equal(t, paragraph(span{Text: "甲：", Style: channel.Bold}, span{Text: "好。"}, span{Text: "乙：", Style: channel.Bold}, span{Text: "坏"}),
		Parse("**甲：**好。**乙：**坏"))
}

func TestParseHostileInput(t *testing.T) {
	const size = 1 << 18
	inputs := []string{strings.Repeat("a|", size/8) + "\n" + strings.Repeat("-|", size/8) + strings.Repeat("\na", size/4)}
	for _, unit := range []string{
		">", "- ", "> 1. ", "[", "![", "[a](", "[a](<", "*a ", "*a_ ", "**a* ", "<a ", "a<!--", "a<?", "`a``", "a_", "~~a ",
		" ", "\ta", "a@", " www.a", " http://a.b(", "[\n", "&", "\\", `\_`, `\a `, "**：好",
	} {
		inputs = append(inputs, strings.Repeat(unit, size/len(unit)))
	}
	for _, s := range inputs {
		t.Run(fmt.Sprintf("%.6q", s), func(t *testing.T) {
			got := Parse("*" + "\n\n" + s + "end").String()
			assert.Contains(t, got[len(got)-20:], "end")
			assert.Less(t, len(got), 4*size)
		})
	}
}

func TestParseKeepsFormattingInALongDocument(t *testing.T) {
	const section = "## Step\n\nRun **this** with `care`, then read [the log](https://example.com/log) (twice).\n\n"
	n := 1 << 20 / len(section)
	got := Parse(strings.Repeat(section, n))
	require.Len(t, got, 2*n)
	assert.Equal(t, Parse(section), got[len(got)-2:])
}

var markdownUnits = strings.Split("\n,\n,\n\n, , ,  ,    ,\t,\r\n,*,**,_,__,~~,`,```,> ,- ,1. ,# ,[,],](,),![,<,>,</,<div>,<!--,-->,"+
	"|,\n-|-\n,---,===,\\,&,:,\",https://example.com/,é,\xff", ",")

func TestParseLosesNoWord(t *testing.T) {
	random := seeded()
	for range 20000 {
		var source strings.Builder
		var words []string
		for i := range random.IntN(24) {
			source.WriteString(pick(random, markdownUnits))
			if random.IntN(2) == 0 {
				words = append(words, fmt.Sprintf("w%dq", i))
				source.WriteString(words[len(words)-1])
			}
		}
		all := checkParse(t, source.String())
		for _, word := range words {
			require.Contains(t, all, word, "%q", source.String())
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, s := range []string{"a|b\n-|-\nc|d|e", "- > ```go\n\tx", "[![a](http://b.c)](http://d.e 'f')", "<a\nb> *c* www.d.org"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) { checkParse(t, s) })
}

var (
	languagePattern = regexp.MustCompile(`^[A-Za-z0-9+#_-]*$`)
	linkPattern     = regexp.MustCompile(`^$|^(?i:https?://|mailto:)\S+$`)
)

// checkParse checks what adapters rely on, and returns everything that the result says.
func checkParse(t *testing.T, s string) string {
	text := Parse(s)
	all := text.String()
	require.Equal(t, isBlank(s), len(text) == 0, "%q", s)
	require.True(t, utf8.ValidString(all) && !strings.Contains(all, "\x00"), "%q", s)
	for _, b := range text {
		require.True(t, hasContent(b), "%q", s)
		require.Regexp(t, languagePattern, b.Language)
		all += " " + b.Language
		for _, span := range b.Spans {
			require.NotEmpty(t, span.Text)
			require.Regexp(t, linkPattern, span.Link)
		}
	}
	return all
}
