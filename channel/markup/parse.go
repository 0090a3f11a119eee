// Package markup turns Markdown into [channel.Text], and cuts text to a messenger's size.
//
// Its input is written by models and strangers. No word of it is lost, none of it
// becomes an image or a link to anything but the web or mail, and the work is bounded
// however it is nested.
package markup

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark/text"

	"countersign/channel"
)

// Parse reads GitHub-flavoured Markdown.
//
// What a messenger cannot show becomes text: HTML and reference links stay as written,
// a list is a paragraph with markers, a table is a code block, and an image is a link.
// Marks that are more often meant literally, as in 2*3*4, __init__ and ~5, stay too.
// A link whose label could pass for another address becomes the label and its own address.
// Invalid UTF-8 and NUL become U+FFFD. Blank input gives no blocks.
func Parse(markdown string) channel.Text {
	markdown = strings.ReplaceAll(strings.ToValidUTF8(markdown, "\uFFFD"), "\x00", "\uFFFD")
	switch {
	case isBlank(markdown):
		return nil
	case isProse(markdown):
		return parseProse(markdown)
	}
	if t := parseTree(markdown); len(t) > 0 {
		return t
	}
	return channel.Plain(markdown) // only marks, such as a lone ">"
}

func parseTree(markdown string) channel.Text {
	source := []byte(markdown)
	doc := document{source: source}
	doc.addChildren(markdownParser().Parse(text.NewReader(source)), nesting{})
	blocks := doc.finish()
	for i, block := range blocks {
		blocks[i] = revealLinks(block)
	}
	return blocks
}

// isProse reports that s certainly holds no markup.
func isProse(s string) bool {
	if strings.ContainsAny(s, "\\`*_~[<&|@\t\r\v\f") || strings.Contains(s, "://") || strings.Contains(s, "www.") {
		return false
	}
	for line := range strings.SplitSeq(s, "\n") {
		if line == "" {
			continue
		}
		first, _ := utf8.DecodeRuneInString(line)
		if !unicode.IsLetter(first) || strings.HasSuffix(line, " ") {
			return false
		}
	}
	return true
}

func parseProse(s string) channel.Text {
	var t channel.Text
	for paragraph := range strings.SplitSeq(s, "\n\n") {
		if paragraph = strings.Trim(paragraph, "\n"); paragraph != "" {
			t = append(t, channel.Paragraph(channel.Span{Text: paragraph}))
		}
	}
	return t
}

func isBlank(s string) bool { return strings.IndexFunc(s, isInk) < 0 }

func isInk(r rune) bool { return !unicode.IsSpace(r) }
