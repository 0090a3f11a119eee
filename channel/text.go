package channel

import "strings"

// Text is formatted text in no messenger's markup. Adapters put a blank line between
// blocks. Since formatting is structure here, no character in a span has any power.
type Text []Block

// A Block is a paragraph or the like. Its spans may contain line breaks.
type Block struct {
	Kind BlockKind `json:"kind,omitempty"`
	// Language is a code block's language, in letters, digits and "+#_-", or empty.
	Language string `json:"language,omitempty"`
	// Spans are the content. In a code block their styles and links are ignored.
	Spans []Span `json:"spans"`
}

// A BlockKind says how a block is set.
type BlockKind string

// The kinds of block.
const (
	ParagraphBlock BlockKind = ""
	HeadingBlock   BlockKind = "heading"
	QuoteBlock     BlockKind = "quote"
	CodeBlock      BlockKind = "code"
)

// A Span is a run of text in one style.
type Span struct {
	Text  string `json:"text"`
	Style Style  `json:"style,omitempty"`
	// Link is an http, https or mailto address, or empty.
	Link string `json:"link,omitempty"`
	// Cell is set in a code block that lays out a table. An adapter that has tables can build one from the
	// spans that have a cell, and leave out the others, which are padding and rules.
	Cell Cell `json:"cell,omitzero"`
}

// A Cell is a place in a table. An empty cell has no span, and a table that was split has only some of its rows.
type Cell struct {
	// Row and Column count from 1. Row 1 is the header.
	Row    int `json:"row"`
	Column int `json:"column"`
	// Align is "center", "right", or empty for left.
	Align string `json:"align,omitempty"`
}

// A Style is a set of the flags below.
type Style uint8

// The styles of a span.
const (
	Bold Style = 1 << iota
	Italic
	Strike
	Mono
)

// Plain returns s as one unformatted paragraph.
func Plain(s string) Text { return Text{Paragraph(Span{Text: s})} }

// Paragraph returns a paragraph of the spans.
func Paragraph(spans ...Span) Block { return Block{Spans: spans} }

// Code returns a code block.
func Code(language, code string) Block {
	return Block{Kind: CodeBlock, Language: language, Spans: []Span{{Text: code}}}
}

// String returns the text without formatting, with a blank line between blocks.
func (t Text) String() string {
	blocks := make([]string, len(t))
	for i, b := range t {
		blocks[i] = b.String()
	}
	return strings.Join(blocks, "\n\n")
}

// String returns the block without formatting. A link's address follows its label.
func (b Block) String() string {
	var out strings.Builder
	for i, s := range b.Spans {
		out.WriteString(s.Text)
		linkEnds := i+1 == len(b.Spans) || b.Spans[i+1].Link != s.Link
		if b.Kind != CodeBlock && s.Link != "" && s.Link != s.Text && linkEnds {
			out.WriteString(" (" + s.Link + ")")
		}
	}
	return out.String()
}
