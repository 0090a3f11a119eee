package telegram

import (
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

type span = channel.Span

func paragraph(spans ...span) channel.Text { return channel.Text{channel.Paragraph(spans...)} }

func TestHTML(t *testing.T) {
	for want, text := range map[string]channel.Text{
		"Vec&lt;T&gt; &amp;amp; a_b":                          channel.Plain("Vec<T> &amp; a_b"),
		"me@example.com and/or https://example.com/a":         channel.Plain("me@example.com and/or https://example.com/a"),
		"ask (<code>@alice</code>), then <code>/stop</code>.": channel.Plain("ask (@alice), then /stop."),
		"<code>https://example.com/@alice</code>":             channel.Plain("https://example.com/@alice"),
		"a\uFFFDb":                      channel.Plain("a\xffb"),
		"<code>@alice</code><b> hi</b>": paragraph(span{Text: "@"}, span{Text: "alice hi", Style: channel.Bold}),
		"<b><i><s>x</s></i></b>":        paragraph(span{Text: "x", Style: channel.Bold | channel.Italic | channel.Strike}),
		`<a href="https://example.com/?a&amp;b=&quot;">x</a>`:      paragraph(span{Text: "x", Link: `https://example.com/?a&b="`}),
		"<code>x</code> (https://example.com)":                     paragraph(span{Text: "x", Style: channel.Mono, Link: "https://example.com"}),
		"x (tg://user?id=42)":                                      paragraph(span{Text: "x", Link: "tg://user?id=42"}),
		"me@example.com":                                           paragraph(span{Text: "me@example.com", Link: "mailto:me@example.com"}),
		"<pre><code class=\"language-c++\">\t@a /b\n</code></pre>": {channel.Code("c++", "\t@a /b\n")},
		"<pre>&lt;/pre&gt;</pre>":                                  {channel.Code(`"><b`, "</pre>")},
		"<b>T</b>\n\n<blockquote>q</blockquote>": {
			{Kind: channel.HeadingBlock, Spans: []span{{Text: "T"}}},
			{Kind: channel.QuoteBlock, Spans: []span{{Text: "q"}}},
		},
	} {
		assert.Equal(t, want, renderHTML(text).text)
	}
}

func TestFitsAgreesWithTheServerAtEachLimit(t *testing.T) {
	srv, a := start(t)
	link := func(bytes int) channel.Text {
		const base = "https://example.com/"
		return paragraph(span{Text: "x", Link: base + strings.Repeat("a", bytes-len(base+`<a href="">x</a>`))})
	}
	for name, c := range map[string]struct{ most, tooMuch channel.Text }{
		"escapes": {channel.Plain(strings.Repeat("&", 4096)), channel.Plain(strings.Repeat("&", 4097))},
		"emoji":   {channel.Plain(strings.Repeat("😀", 2048)), channel.Plain(strings.Repeat("😀", 2048) + "a")},
		"blocks": {
			channel.Text{channel.Code("", strings.Repeat("a", 4093)), channel.Code("", "b")},
			channel.Text{channel.Code("", strings.Repeat("a", 4094)), channel.Code("", "b")},
		},
		"raw bytes": {link(32768), link(32769)},
	} {
		assert.True(t, fits(c.most), name)
		mustSend(t, a, channel.Message{To: direct, Text: c.most})
		assert.False(t, fits(c.tooMuch), name)
		_, err := a.Send(t.Context(), channel.Message{To: direct, Text: c.tooMuch})
		assert.Contains(t, requireFailure(t, srv, err, channel.Refused, "telegram-refused").Cause, "too long")
	}
	assert.True(t, fits(channel.Plain(strings.Repeat("@alice ", 90))))
	assert.False(t, fits(channel.Plain(strings.Repeat("@alice ", 101))), "past the entity limit, names would ping")
}

func TestThePlainTryStillFits(t *testing.T) {
	label := strings.Repeat("a", 4090)
	plain := renderPlain(paragraph(span{Text: label, Link: "https://example.com"}))
	assert.Equal(t, label, plain.text)
	if assert.Len(t, plain.entities, 1, "the address is not lost") {
		assert.Equal(t, "https://example.com", plain.entities[0].URL)
	}
}

func TestAnyTextArrivesUnchangedAndDisarmed(t *testing.T) {
	srv, a := start(t)
	rng := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"@", "/", "alice", "@bob", "/stop", " ", " ", "\n", "\r", "\t", "<b>", "</code>", "<", ">", "&", "&lt;",
		"a_b", "😀", "é", "(", ")", ".", `"`, "https://example.com/"}
	kinds := []channel.BlockKind{channel.ParagraphBlock, channel.ParagraphBlock, channel.HeadingBlock, channel.QuoteBlock, channel.CodeBlock}
	var sent []channel.Text
	for i := range 400 {
		text := channel.Plain("start")
		for range 1 + rng.IntN(3) {
			b := channel.Block{Kind: kinds[rng.IntN(len(kinds))]}
			for range rng.IntN(5) {
				s := span{Style: channel.Style(rng.IntN(12))}
				for range rng.IntN(4) {
					s.Text += pieces[rng.IntN(len(pieces))]
				}
				b.Spans = append(b.Spans, s)
			}
			text = append(text, b)
		}
		if i%4 == 0 {
			srv.RefuseNext("sendMessage", http.StatusBadRequest, "Bad Request: can't parse entities: x")
		}
		mustSend(t, a, channel.Message{To: direct, Text: text})
		sent = append(sent, text)
	}
	require.Len(t, srv.Requests("sendMessage"), 500, "no other message needed a second try")
	for i, m := range srv.Messages(direct.Chat) {
		require.Equal(t, sent[i].String(), m.Text)
		require.False(t, m.Pings || m.Previews, "%#v", sent[i])
		require.Empty(t, m.Commands, "%#v", sent[i])
	}
}
