package channeltest

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/markup"
)

func sends(h *harness) {
	a := h.send(message(h.direct, channel.Plain("one\ntwo")))
	b := h.send(message(h.direct, channel.Plain("one\ntwo")))
	assert.Equal(h.t, "one\ntwo", visibleText(a))
	assert.Empty(h.t, a.Buttons)
	assert.NotEqual(h.t, a.Ref, b.Ref)
	assert.Equal(h.t, []Post{a, b}, h.remote.Posts(h.direct))
}

func sendsConcurrently(h *harness) {
	const n = 5
	var refs [n]channel.Ref
	var errs [n]error
	var sending sync.WaitGroup
	for i := range n {
		sending.Go(func() { refs[i], errs[i] = h.trySend(message(h.direct, channel.Plain(fmt.Sprint("message ", i)))) })
	}
	sending.Wait()
	for i := range n {
		require.NoError(h.t, errs[i])
		assert.Equal(h.t, fmt.Sprint("message ", i), visibleText(h.post(h.direct, refs[i])))
	}
	assert.Len(h.t, h.remote.Posts(h.direct), n)
}

// trickyText has what one messenger or another would take for markup.
const trickyText = "Vec<T> <b>bold</b> & &amp; a_b _c_ *d* ~e~ `f` ||g||\n" +
	"@all @here @someone :smile:\n" +
	"https://example.com/a_b?c=1&d=2 [label](https://example.com) ![image](https://example.com/i.png)\n" +
	"# no heading\n> no quote\n```\nfence ``` inside"

func textStaysText(h *harness) {
	at := h.direct
	if rooms, ok := h.remote.(Rooms); ok {
		at = rooms.Room() // where a ping would hurt
	}
	check := func(text channel.Text, want ...string) {
		post := h.send(message(at, text))
		for _, s := range want {
			assert.Contains(h.t, visibleText(post), s)
		}
		assert.False(h.t, post.Pings, "it pinged: %s", text)
		assert.False(h.t, post.Previews, "it caused a preview: %s", text)
	}
	check(channel.Plain(trickyText), trickyText)
	check(channel.Text{channel.Code("go", trickyText)}, strings.Split(trickyText, "\n")...)
	check(channel.Text{
		{Kind: channel.HeadingBlock, Spans: []channel.Span{{Text: "heading <h1>"}}},
		{Kind: channel.QuoteBlock, Spans: []channel.Span{{Text: "quote @all"}}},
		channel.Paragraph(
			channel.Span{Text: "bold <b>", Style: channel.Bold}, channel.Span{Text: " "},
			channel.Span{Text: "italic & more", Style: channel.Italic}, channel.Span{Text: " "},
			channel.Span{Text: "mono a_b @here", Style: channel.Mono}, channel.Span{Text: " "},
			channel.Span{Text: "a link", Link: "https://example.com/?a=1&b=2"},
		),
	}, "heading <h1>", "quote @all", "bold <b> italic & more mono a_b @here a link")
}

// unknownFormatting plays a later release, whose kinds, styles and tones the adapter has not met.
func unknownFormatting(h *harness) {
	const unknownStyle = channel.Style(1 << 7)
	post := h.send(message(h.direct,
		channel.Text{{Kind: "unknown", Spans: []channel.Span{{Text: "still <b>here", Style: unknownStyle}}}},
		channel.Action{Label: "Go", Command: "go", Tone: "unknown"},
	))
	assert.Contains(h.t, visibleText(post), "still <b>here")
	assert.Equal(h.t, []string{"Go"}, post.Buttons)
}

func oversized(h *harness, kind channel.BlockKind) {
	fits := h.adapter.Traits().Fits
	if fits == nil {
		h.t.Skip("the adapter has no limit on a message's size")
	}
	var content strings.Builder
	var text channel.Text
	for line := 0; len(text) == 0 || fits(text); {
		require.Less(h.t, content.Len(), 1<<24, "Fits takes any size, and should be nil")
		for end := 2*line + 1; line < end; line++ {
			fmt.Fprintf(&content, "line %d <b> a_b & @all 😀😀😀😀 é\n", line)
		}
		text = channel.Text{{Kind: kind, Spans: []channel.Span{{Text: content.String()}}}}
	}
	var got []string
	for _, part := range markup.Split(text, fits) {
		got = append(got, visibleText(h.send(message(h.direct, part))))
	}
	assert.Greater(h.t, len(got), 1)
	assert.Equal(h.t, strings.TrimSpace(content.String()), strings.Join(got, "\n"))
}

func card(at channel.Place) channel.Message {
	longest := "approve " + strings.Repeat("K", channel.MaxCommandBytes-len("approve "))
	return message(at, channel.Plain("May I?"),
		channel.Action{Label: "Approve", Command: longest, Tone: channel.Positive},
		channel.Action{Label: "Reject", Command: "reject K7Q2", Tone: channel.Negative},
		channel.Action{Label: "Always allow", Command: "always K7Q2"},
	)
}

func buttons(h *harness) {
	h.listen()
	m := card(h.direct)
	post := h.send(m)
	require.Equal(h.t, []string{"Approve", "Reject", "Always allow"}, post.Buttons)
	assert.Contains(h.t, visibleText(post), "May I?")

	for i, action := range []channel.Action{m.Actions[0], m.Actions[0], m.Actions[1]} {
		h.remote.Press(post, action.Label)
		e := h.await("a press, under an id of its own", func(r record) bool { return len(r.events) > i }).events[i]
		assert.Equal(h.t, h.remote.Account(), e.Account)
		assert.Equal(h.t, h.direct, e.Place)
		if e.Kind == channel.Posted {
			assert.Equal(h.t, h.adapter.Traits().Prefix+action.Command, e.Text)
			continue
		}
		assert.Equal(h.t, channel.Pressed, e.Kind)
		assert.Equal(h.t, action.Command, e.Text)
		assert.Equal(h.t, post.Ref, e.Ref)
		if a, ok := h.adapter.(channel.Acknowledger); ok {
			assert.NoError(h.t, a.Acknowledge(h.ctx(), e, strings.Repeat("Noted. ", 50)))
		}
	}
}

func edits(h *harness) {
	editor := need[channel.Editor](h, h.adapter)
	m := card(h.direct)
	ref := h.send(m).Ref
	const verdict = "Approved: Vec<T> & a_b @all https://example.com"
	m.Text, m.Actions = channel.Plain(verdict), nil
	for range 2 {
		require.NoError(h.t, h.paced(func(ctx context.Context) error { return editor.Edit(ctx, ref, m) }))
		post := h.post(h.direct, ref)
		assert.Equal(h.t, verdict, visibleText(post))
		assert.Empty(h.t, post.Buttons)
		assert.False(h.t, post.Pings || post.Previews, "an edit pinged or caused a preview")
		assert.Len(h.t, h.remote.Posts(h.direct), 1)
	}
}

func sendsFiles(h *harness) {
	sender, file := need[channel.FileSender](h, h.adapter), sampleFile()
	ref, err := sender.SendFile(h.ctx(), h.direct, file)
	require.NoError(h.t, err)
	assert.Equal(h.t, &file, h.post(h.direct, ref).File)
}

func finds(h *harness) {
	finder := need[channel.Finder](h, h.adapter)
	m := message(h.direct, channel.Plain("the same words"))
	h.send(message(m.To, m.Text))
	ref, err := finder.Find(h.ctx(), m)
	require.NoError(h.t, err)
	assert.Zero(h.t, ref, "nothing was sent under that key")

	post := h.send(m)
	ref, err = finder.Find(h.ctx(), m)
	require.NoError(h.t, err)
	assert.Equal(h.t, post.Ref, ref)
}
