package markup

import (
	"strings"
	"unicode"

	"countersign/channel"
)

const (
	// maxWordBytes is how far a label's word is followed on each side, in bytes. No host's name is longer.
	maxWordBytes = 256
	// harmless punctuation does not make an address of the words that it joins.
	harmless = `-_'’"“”‘,;&+#!?()[]`
	// dotLetters look like a dot, although they count as letters or digits.
	dotLetters = "\uA4F8\u0660\u06F0\U0001D16D"
)

// overrides make the text after them read backwards, and so one address as another.
var overrides = strings.NewReplacer("\u202D", Visible("\u202D"), "\u202E", Visible("\u202E"))

// revealLinks writes out the address of each link whose label could pass for another address.
func revealLinks(b channel.Block) channel.Block {
	var whole strings.Builder
	hasLink := false
	for _, s := range b.Spans {
		whole.WriteString(s.Text)
		hasLink = hasLink || s.Link != ""
	}
	if !hasLink {
		return b
	}
	var out spanWriter
	text, at := whole.String(), 0
	for spans := b.Spans; len(spans) > 0; {
		link, count, end := spans[0].Link, 0, at
		for ; count < len(spans) && spans[count].Link == link; count++ {
			end += len(spans[count].Text)
		}
		reveal := link != "" && misleads(lastWord(text[:at]), text[at:end], firstWord(text[end:]), link)
		for _, s := range spans[:count] {
			if reveal {
				s.Link = ""
			}
			out.write(overrides.Replace(s.Text), s.Style, s.Link)
		}
		if reveal {
			out.write(" (", 0, "")
			out.write(link, 0, link)
			out.write(")", 0, "")
		}
		spans, at = spans[count:], end
	}
	b.Spans = out.take()
	return b
}

func lastWord(s string) string {
	s = s[max(0, len(s)-maxWordBytes):]
	return s[strings.LastIndexAny(s, " \t\n")+1:]
}

func firstWord(s string) string {
	s = s[:min(len(s), maxWordBytes)]
	if end := strings.IndexAny(s, " \t\n"); end >= 0 {
		return s[:end]
	}
	return s
}

// misleads judges a label together with the text that touches it, as an address can be put
// together from several links, or from a link and plain text.
func misleads(before, label, after, link string) bool {
	if !spellsOut(label, link) {
		return looksLikeAddress(before + label + after)
	}
	continues := strings.TrimLeft(after, ".-@")
	return looksLikeAddress(asciiOnly(before)+"x") || continues != "" && continues[0] < unicode.MaxASCII && isWordChar(rune(continues[0]))
}

// spellsOut reports whether the label is the link's own address, or its start up to the end of a path segment.
func spellsOut(label, link string) bool {
	for _, scheme := range []string{"", "https://", "http://", "mailto:", "https://www.", "http://www."} {
		rest, found := strings.CutPrefix(link, scheme+strings.TrimSuffix(label, "/"))
		if found && (rest == "" || strings.IndexByte("/?#", rest[0]) >= 0) {
			return true
		}
	}
	return false
}

// asciiOnly leaves out the prose of scripts that put no space before an address.
func asciiOnly(s string) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII {
			return -1
		}
		return r
	}, s)
}

// looksLikeAddress reports whether a sign joins two words, as the dot in a host's name does. It
// knows the harmless signs and not the others, as Unicode has dozens that look like a dot.
func looksLikeAddress(s string) bool {
	inWord, afterSign := false, false
	for _, r := range s {
		switch {
		case r == ' ' || r == '\t' || r == '\n':
			inWord, afterSign = false, false
		case isHidden(r) || strings.ContainsRune(harmless, r):
		case !isWordChar(r):
			afterSign = inWord
		case afterSign:
			return true
		default:
			inWord = true
		}
	}
	return false
}

func isWordChar(r rune) bool {
	return unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) && !strings.ContainsRune(dotLetters, r)
}
