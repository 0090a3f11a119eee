package relay

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"countersign/channel"
	"countersign/channel/markup"
	"countersign/store/text"
)

// cardMark starts every open card, and is taken out of every other message.
const cardMark = "🔐"

// commandStyle marks a span that gets its channel's command prefix when it is sent.
const commandStyle channel.Style = 1 << 7

// Command returns a span that shows a command as it is typed on the channel.
func Command(text string) channel.Span { return channel.Span{Text: text, Style: commandStyle} }

// Strong returns a bold span.
func Strong(text string) channel.Span { return channel.Span{Text: text, Style: channel.Bold} }

// Mono returns a span in a fixed-width font.
func Mono(text string) channel.Span { return channel.Span{Text: text, Style: channel.Mono} }

// Excerpt shows text that a model had a hand in: on one line of at most limit characters,
// in a fixed-width font, and with its invisible characters escaped.
func Excerpt(content string, limit int) channel.Span {
	return Mono(text.Line(markup.Visible(content), limit))
}

// Line returns a paragraph of its parts: spans as they are, anything else as plain text.
func Line(parts ...any) channel.Block {
	var block channel.Block
	for _, part := range parts {
		switch part := part.(type) {
		case channel.Span:
			block.Spans = append(block.Spans, part)
		case channel.Block:
			block.Spans = append(block.Spans, part.Spans...)
		default:
			block.Spans = append(block.Spans, channel.Span{Text: fmt.Sprint(part)})
		}
	}
	return block
}

// Lines joins paragraphs into one, a line each.
func Lines(lines ...channel.Block) channel.Block {
	var block channel.Block
	for i, line := range lines {
		if i > 0 {
			block.Spans = append(block.Spans, channel.Span{Text: "\n"})
		}
		block.Spans = append(block.Spans, line.Spans...)
	}
	return block
}

var cardLike = regexp.MustCompile(`(?i)` + cardMark + `|approval\W+needed|(^|[^\w/])[/!](approve|always|reject)\b`)

// Prose formats Markdown that an agent wrote. It cannot pose as a card: it has neither
// buttons nor the card's mark, and where it talks like one it is labelled.
func Prose(agent, markdown string) channel.Text {
	text := markup.Parse(markdown)
	if cardLike.MatchString(text.String()) {
		label := channel.Span{Text: "Agent " + agent + " wrote this. It is not a card, and nothing in it can be approved.", Style: channel.Italic}
		text = slices.Insert(text, 0, channel.Paragraph(label))
	}
	return text
}

// mapSpans returns a copy of text with change applied to each span.
func mapSpans(text channel.Text, change func(*channel.Span)) channel.Text {
	text = slices.Clone(text)
	for i := range text {
		text[i].Spans = slices.Clone(text[i].Spans)
		for j := range text[i].Spans {
			change(&text[i].Spans[j])
		}
	}
	return text
}

func withoutCardMark(text channel.Text) channel.Text {
	return mapSpans(text, func(s *channel.Span) { s.Text = strings.ReplaceAll(s.Text, cardMark, "[lock]") })
}

func withPrefix(text channel.Text, prefix string) channel.Text {
	return mapSpans(text, func(s *channel.Span) {
		if s.Style&commandStyle != 0 {
			s.Text, s.Style = prefix+s.Text, channel.Mono
		}
	})
}
