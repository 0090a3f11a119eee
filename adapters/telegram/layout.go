package telegram

import (
	"regexp"
	"slices"
	"strings"

	"countersign/channel"
)

// Telegram finds @names and /commands in any text that is not code, whatever the markup
// says. Setting them as code disarms them and, unlike an invisible character put inside
// them, leaves text that can be copied.

// dropped are characters that Telegram may remove before it looks, joining what they part.
const dropped = `\r\x{2028}-\x{202E}\x{030A}\x{0333}\x{033F}`

var (
	// A word is disarmed as a whole, so that an address or a path stays in one piece.
	word      = regexp.MustCompile(`[!-~` + dropped + `]+`)
	armedWord = regexp.MustCompile(`(?:(?:^|\W)@|(?:^|[^\w/<])/)[` + dropped + `]*\w`)
	webLink   = regexp.MustCompile(`^(?i:https?)://[^\s/]\S*$`)
)

// A linkMode says how a link is shown.
type linkMode int

const (
	linkHidden  linkMode = iota // behind its label, where Telegram can do that
	linkSpelled                 // after its label
)

// layout returns a block as spans that can be marked up one by one. Each is valid UTF-8,
// is not empty, and is either Mono and nothing else or holds no name or command.
func layout(b channel.Block, links linkMode) []channel.Span {
	if b.Kind == channel.CodeBlock {
		return appendSpan(nil, channel.Span{Text: validUTF8(b.String()), Style: channel.Mono})
	}
	var spans []channel.Span
	for i, s := range b.Spans {
		s.Text, s.Link = validUTF8(s.Text), validUTF8(s.Link)
		if b.Kind == channel.HeadingBlock {
			s.Style |= channel.Bold
		}
		// Code cannot be a link, and other schemes are lost or, like tg://user, ping.
		hidden := links == linkHidden && webLink.MatchString(s.Link) && s.Style&channel.Mono == 0 && !armedWord.MatchString(s.Text)
		address := s.Link
		if !hidden {
			s.Link = ""
		}
		spans = append(spans, s)
		linkEnds := i+1 == len(b.Spans) || b.Spans[i+1].Link != b.Spans[i].Link
		if !hidden && linkEnds && address != "" && strings.TrimPrefix(address, "mailto:") != s.Text {
			spans = append(spans, channel.Span{Text: " (" + address + ")"})
		}
	}
	return disarm(spans)
}

// disarm looks at the spans together, because a name may begin in one and end in the next.
func disarm(spans []channel.Span) []channel.Span {
	var prose strings.Builder
	for _, s := range spans {
		if s.Style&channel.Mono != 0 {
			prose.WriteString(strings.Repeat(" ", len(s.Text)))
		} else {
			prose.WriteString(s.Text)
		}
	}
	armed := armedBytes(prose.String())
	var out []channel.Span
	for _, s := range spans {
		for rest := s.Text; rest != ""; {
			n := slices.Index(armed[:len(rest)], !armed[0])
			if n < 0 {
				n = len(rest)
			}
			part := channel.Span{Text: rest[:n], Style: s.Style, Link: s.Link}
			if armed[0] || s.Style&channel.Mono != 0 {
				part.Style, part.Link = channel.Mono, ""
			}
			out = appendSpan(out, part)
			rest, armed = rest[n:], armed[n:]
		}
	}
	return out
}

// armedBytes tells for each byte whether it is in a word that holds a name or a command.
func armedBytes(text string) []bool {
	armed := make([]bool, len(text))
	if !strings.ContainsAny(text, "@/") {
		return armed
	}
	for _, at := range word.FindAllStringIndex(text, -1) {
		w := text[at[0]:at[1]]
		if !armedWord.MatchString(w) {
			continue
		}
		start := at[1] - len(strings.TrimLeft(w, `("'`))
		end := at[0] + len(strings.TrimRight(w, `)"'.,:;!?`+"\r"))
		for i := start; i < end; i++ {
			armed[i] = true
		}
	}
	return armed
}

// appendSpan joins neighbours that look alike, since each span costs entities.
func appendSpan(spans []channel.Span, s channel.Span) []channel.Span {
	if s.Text == "" {
		return spans
	}
	if last := len(spans) - 1; last >= 0 && spans[last].Style == s.Style && spans[last].Link == s.Link {
		spans[last].Text += s.Text
		return spans
	}
	return append(spans, s)
}

func validUTF8(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
