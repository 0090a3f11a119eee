package markup

import (
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"golang.org/x/text/width"
)

// withoutSpaces lets ** and ~~ work in scripts that put no space after punctuation. CommonMark
// wants one outside a mark that has punctuation inside it, as in **结论：**服务正常.
type withoutSpaces struct{ parser.InlineParser }

func (p withoutSpaces) Parse(parent ast.Node, block text.Reader, pc parser.Context) ast.Node {
	before := block.PrecendingCharacter()
	node := p.InlineParser.Parse(parent, block, pc)
	// A single star is as likely a product, and underscores never work inside a word.
	if mark, ok := node.(*parser.Delimiter); ok && mark.Length > 1 && mark.Char != '_' {
		rest, _ := block.PeekLine()
		after, size := utf8.DecodeRune(rest)
		if size > 0 && !unicode.IsSpace(before) && !unicode.IsSpace(after) && (needsNoSpace(before) || needsNoSpace(after)) {
			mark.CanOpen, mark.CanClose = true, true
		}
	}
	return node
}

func needsNoSpace(r rune) bool {
	switch width.LookupRune(r).Kind() {
	case width.EastAsianWide, width.EastAsianFullwidth, width.EastAsianHalfwidth:
		return true
	default:
		return unicode.In(r, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan)
	}
}
