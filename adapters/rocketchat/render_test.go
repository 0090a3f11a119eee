package rocketchat

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/rocketchat/internal/servertest"
	"countersign/channel"
	"countersign/channel/markup"
)

func TestOrdinaryTextIsSentAsItIs(t *testing.T) {
	for _, text := range []string{
		"Type !approve K7Q2_x9 to run file_write on notes_2027.txt (tickets__create).",
		"Vec<T> & a < b, 2 * 3, ~/bin, a | b, C#, 12:30:45, [1] (2)",
		"mail ops@example.com or see https://example.com/a_b/_c_/u/@me?x=1&y=2#z",
		`C:\Users\me {"path": "a_b", "n": [1, 2]}`, "- one\n- two\n1. three",
		"db1.example.com at 10.0.0.1:80, v1.2.3, e.g. docs/README.md, f(8) x=D y:/z --- a",
	} {
		assert.Equal(t, text, render(channel.Plain(text)))
	}
}

func TestRender(t *testing.T) {
	line := func(spans ...channel.Span) channel.Text { return channel.Text{channel.Paragraph(spans...)} }
	type span = channel.Span
	for want, text := range map[string]channel.Text{
		"@·all (@·here) @·alice":                    channel.Plain("@all (@here) @alice"),
		`\*a* \~b~ \_c_ \` + "`d`":                  channel.Plain("*a* ~b~ _c_ `d`"),
		"!·[a]·(http://x.org/a.png)":                channel.Plain("![a](http://x.org/a.png)"),
		"<·http://x.org|a> :·smile:":                channel.Plain("<http://x.org|a> :smile:"),
		"#a@·alice +1@·alice a@·b@·alice":           channel.Plain("#a@alice +1@alice a@b@alice"),
		"A) keep B·) delete :·/ :·-P <·3":           channel.Plain("A) keep B) delete :/ :-P <3"),
		"·---\n| a |\n·| --- |\n| 1 | 2 |":          channel.Plain("---\n| a |\n| --- |\n| 1 | 2 |"),
		`(README\.md) a\.b\.sh \#ops \#12`:          channel.Plain("(README.md) a.b.sh #ops #12"),
		"*B·) run.sh* a\\.txt，*b* `B) run.sh`":      line(span{Text: "B) run.sh", Style: channel.Bold}, span{Text: " a.txt，"}, span{Text: "b", Style: channel.Bold}, span{Text: " "}, span{Text: "B) run.sh", Style: channel.Mono}),
		"(*a*·) *b :·*":                             line(span{Text: "("}, span{Text: "a", Style: channel.Bold}, span{Text: ") "}, span{Text: "b :", Style: channel.Bold}),
		`run\.sh \#ops`:                             line(span{Text: "run.sh", Style: channel.Italic}, span{Text: " "}, span{Text: "#ops", Style: channel.Italic}),
		`\\nas\share\\_old\\*.bak D:\\_new a:·\*b*`: channel.Plain(`\\nas\share\_old\*.bak D:\_new a:*b*`),
		"*Note:* a:·*b*":                            line(span{Text: "Note:", Style: channel.Bold}, span{Text: " a:"}, span{Text: "b", Style: channel.Bold}),
		`\\__a.md@·alice`:                           channel.Plain(`\__a.md@alice`),
		"\\# a\n·> b":                               channel.Plain("# a\n> b"),
		"http://x.org/c?·msg=1&·m%73g=2":            channel.Plain("http://x.org/c?msg=1&m%73g=2"),
		"```cpp\n``·` @·all *a*\n```":               {channel.Code("c++", "``` @all *a*\n")},
		"*Title*\n\n> a\n> b":                       {{Kind: channel.HeadingBlock, Spans: []span{{Text: "Title"}}}, {Kind: channel.QuoteBlock, Spans: []span{{Text: "a\nb"}}}},
		"*file_write* _now_ `a*b*`":                 line(span{Text: "file_write ", Style: channel.Bold}, span{Text: "now", Style: channel.Italic}, span{Text: " "}, span{Text: "a*b*", Style: channel.Mono}),
		"a*b":                                       line(span{Text: "a*b", Style: channel.Bold}),
		"!·[docs](https://x.org/%28a%29)":           line(span{Text: "!"}, span{Text: "docs", Link: "https://x.org/(a)"}),
		"there (https://x.org/c?·msg=abc)":          line(span{Text: "there", Link: "https://x.org/c?msg=abc"}),
	} {
		assert.Equal(t, want, strings.ReplaceAll(render(text), gap, "·"))
	}
}

func TestFitsCountsUTF16UnitsOfTheMarkup(t *testing.T) {
	r := newRig(t)
	fits := r.bot.Traits().Fits
	full := strings.Repeat("😀", 2500)
	require.True(t, fits(channel.Plain(full)))
	r.send(note(r.Room(), full))
	assert.False(t, fits(channel.Plain(full+"x")))
	assert.False(t, fits(channel.Plain(strings.Repeat("*", 3000))))
}

func TestAnAnswerComesOutAsWritten(t *testing.T) {
	r := newRig(t)
	answers := []string{
		`Delete \\nas\share\_old\*.bak and D:\_new\*.tmp`, "A) keep B) delete", "see README.md or run.sh in #ops",
		"☀️ 🧑‍💻 می\u200Cخواهم", "a " + strings.Join(servertest.Emoticons, " a ") + " a",
	}
	for i, answer := range answers {
		m := note(r.Room(), answer)
		if i < len(answers)-1 { // the faces are no Markdown
			m.Text = markup.Parse(answer)
		}
		r.send(m)
	}
	for _, text := range []string{"---", "| a |\n| --- |\n| 1 | EXTRA |"} {
		answers = append(answers, text)
		r.send(note(r.Room(), text))
	}
	posts := r.RawPosts(r.Room())
	require.Len(t, posts, len(answers))
	for i, post := range posts {
		assert.Equal(t, answers[i], post.Text)
		assert.Empty(t, post.Linked)
	}
	assert.Equal(t, "*结论：*服务正常", render(markup.Parse("**结论：**服务正常")))
}

func TestTheTestServerActsOnWhatIsNotDisarmed(t *testing.T) {
	r := newRig(t)
	r.SayAs(r.UserID, r.Room(), "B) run.sh #ops\n---\n| a |\n| - |\n| 1 | EXTRA |")
	post := r.RawPosts(r.Room())[0]
	assert.Equal(t, "🙂 run.sh #ops\n\n| a |\n| - |\n| 1 |", post.Text)
	assert.Equal(t, []string{"run.sh", "#ops"}, post.Linked)
}

func hostileText(dice *rand.Rand, permalink string) channel.Text {
	bits := []string{
		"*", "**", "_", "__", "~", "`", "```", `\`, "@all", "@here", "@alice", "@", "[", "]", "(", ")", "](", "![", "!", "<", ">", "|", "||",
		"#", " ", " ", " ", "\n", "a", "word", "é", "😀", ":", ".", "/", "B)", "-", "---", "a.md", " https://x.org/a.png ", " " + permalink + " ",
	}
	var text channel.Text
	for range 1 + dice.IntN(2) {
		b := channel.Block{Kind: []channel.BlockKind{"", "", channel.HeadingBlock, channel.QuoteBlock, channel.CodeBlock}[dice.IntN(5)]}
		for range 1 + dice.IntN(3) {
			s := channel.Span{Style: channel.Style(dice.IntN(16) * dice.IntN(2))}
			for range 1 + dice.IntN(6) {
				s.Text += bits[dice.IntN(len(bits))]
			}
			b.Spans = append(b.Spans, s)
		}
		text = append(text, b)
	}
	return text
}

func TestHostileTextIsInertAndReadsTheSame(t *testing.T) {
	r := newRig(t)
	permalink := r.Permalink(r.SayAs(r.Account(), r.alice, "private"))
	dice := rand.New(rand.NewPCG(1, 2))
	var texts []channel.Text
	for range 500 {
		m := note(r.Room(), "")
		m.Text = hostileText(dice, permalink)
		r.send(m)
		texts = append(texts, m.Text)
	}
	for i, post := range r.RawPosts(r.Room()) {
		assert.False(t, post.Pings || post.Previews, "%q", post.Msg)
		assert.Equal(t, strings.Fields(texts[i].String()), strings.Fields(post.Text), "%q", post.Msg)
	}
}
