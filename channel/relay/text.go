package relay

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"countersign/channel"
	"countersign/channel/markup"
	"countersign/store/scrub"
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

var cardLike = regexp.MustCompile(`(?i)` + cardMark + `|approval\W+needed|says\W+unchecked|(^|[^\w/])[/!](approve|always|reject)\b`)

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

// scrubbed masks the secrets in a text as a reader would see it, so a secret is found even if a change of
// style, an invisible character or a needless Markdown escape splits it.
func scrubbed(text channel.Text, secrets *scrub.Scrubber) channel.Text {
	text = mapSpans(text, func(s *channel.Span) { s.Text, s.Link = secrets.Scrub(s.Text), secrets.Scrub(s.Link) })
	for i, block := range text {
		if secrets.Scrub(block.Language) != block.Language {
			text[i].Language = ""
		}
	}
	text = maskAsSeen(text, secrets, dropInvisible)
	if strings.Contains(text.String(), `\`) {
		text = maskAsSeen(text, secrets, dropInvisibleAndBackslashes)
	}
	return text
}

// maskAsSeen masks, in place, the secrets that show once drop has removed characters from the text.
func maskAsSeen(text channel.Text, secrets *scrub.Scrubber, drop func(rune) rune) channel.Text {
	var seen strings.Builder
	for _, block := range text {
		for _, span := range block.Spans {
			seen.WriteString(strings.Map(drop, span.Text))
		}
		seen.WriteByte('\n')
	}
	found := secrets.Find(seen.String())
	if len(found) == 0 {
		return text
	}
	at := 0 // in seen
	for i, block := range text {
		for j, span := range block.Spans {
			var kept strings.Builder
			for _, r := range span.Text {
				for len(found) > 0 && found[0].End <= at {
					found = found[1:]
				}
				isSeen := drop(r) >= 0
				switch {
				case len(found) == 0 || at < found[0].Start:
					kept.WriteRune(r)
				case at == found[0].Start && isSeen:
					kept.WriteString(scrub.Mask)
				}
				if isSeen {
					at += len(string(r))
				}
			}
			block.Spans[j].Text = kept.String()
		}
		text[i].Spans = slices.DeleteFunc(block.Spans, func(s channel.Span) bool { return s.Text == "" })
		at++
	}
	return slices.DeleteFunc(text, func(b channel.Block) bool { return len(b.Spans) == 0 })
}

func dropInvisibleAndBackslashes(r rune) rune {
	if r == '\\' {
		return -1
	}
	return dropInvisible(r)
}

// dropInvisible is a mapping for [strings.Map]. It drops what takes no room, or what a messenger may remove.
func dropInvisible(r rune) rune {
	if r == '\n' || r == '\t' || ' ' <= r && r <= '~' {
		return r
	}
	if unicode.In(r, unicode.Cc, unicode.Cf, unicode.Mn, unicode.Zl, unicode.Zp, unicode.Other_Default_Ignorable_Code_Point) {
		return -1
	}
	return r
}
