package relay

import (
	"slices"
	"strings"
	"unicode"

	"countersign/channel"
	"countersign/store/scrub"
)

// scrubbed masks the secrets in a text as a reader would see it, where a change of style or an
// invisible character parts nothing.
func scrubbed(text channel.Text, secrets *scrub.Scrubber) channel.Text {
	text = mapSpans(text, func(s *channel.Span) { s.Text, s.Link = secrets.Scrub(s.Text), secrets.Scrub(s.Link) })
	var seen strings.Builder
	for i, block := range text {
		if secrets.Scrub(block.Language) != block.Language {
			text[i].Language = ""
		}
		for _, span := range block.Spans {
			seen.WriteString(strings.Map(dropUnseen, span.Text))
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
				isSeen := dropUnseen(r) >= 0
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

// dropUnseen is a mapping for [strings.Map]. It drops what takes no room, or what a messenger may remove.
func dropUnseen(r rune) rune {
	if r == '\n' || r == '\t' || ' ' <= r && r <= '~' {
		return r
	}
	if unicode.In(r, unicode.Cc, unicode.Cf, unicode.Mn, unicode.Zl, unicode.Zp, unicode.Other_Default_Ignorable_Code_Point) {
		return -1
	}
	return r
}
