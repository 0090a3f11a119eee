// Package markup turns Markdown into [channel.Text], and cuts text to a messenger's size.
//
// Its input is written by models and strangers. No word of it is lost, none of it
// becomes an image or a link to anything but the web or mail, and the work is bounded
// however it is nested.
package markup

import (
	"bytes"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"

	"countersign/channel"
)

// Parse reads GitHub-flavoured Markdown.
//
// What a messenger cannot show becomes text: HTML and reference links stay as written,
// a list is a paragraph with markers, a table is a code block, and an image is a link.
// Marks that are more often meant literally, as in 2*3*4, __init__, ~5 and C:\old\*.bak, stay too.
// A link whose label could pass for another address becomes the label and its own address.
// Invalid UTF-8 and NUL become U+FFFD. Blank input gives no blocks.
func Parse(markdown string) channel.Text {
	markdown = strings.ReplaceAll(strings.ToValidUTF8(markdown, "\uFFFD"), "\x00", "\uFFFD")
	if isBlank(markdown) {
		return nil
	}
	source := []byte(markdown)
	doc := document{source: source}
	doc.addChildren(markdownParser().Parse(text.NewReader(source)), nesting{})
	doc.closeBlock()
	if len(doc.blocks) == 0 {
		return channel.Plain(markdown) // only marks, such as a lone ">"
	}
	for i, block := range doc.blocks {
		doc.blocks[i] = revealLinks(block)
	}
	return doc.blocks
}

func isBlank(s string) bool { return strings.IndexFunc(s, isNonSpace) < 0 }

func isNonSpace(r rune) bool { return !unicode.IsSpace(r) }

// Past these limits, marks are read as text. goldmark has none of its own, and takes
// quadratic time on some input.
const (
	// maxDepth counts quotes, lists and list items around a block.
	maxDepth = 24
	// maxInlineWork bounds, for one document, the sum over all inline marks of the
	// length of their block. A megabyte of ordinary Markdown takes about a tenth of it.
	maxInlineWork = 1 << 27
	// maxCellsPerByte bounds the empty cells with which short rows are filled up.
	maxCellsPerByte = 2
)

// markdownParser leaves out link reference definitions: they vanish from the tree's
// text, and with them any line like "[note]: restart".
var markdownParser = sync.OnceValue(func() parser.Parser {
	return parser.NewParser(
		parser.WithBlockParsers(inOrder(
			parser.NewSetextHeadingParser(),
			parser.NewThematicBreakParser(),
			depthLimited{parser.NewListParser()},
			parser.NewListItemParser(),
			parser.NewCodeBlockParser(),
			parser.NewATXHeadingParser(),
			parser.NewFencedCodeBlockParser(),
			depthLimited{parser.NewBlockquoteParser()},
			parser.NewHTMLBlockParser(),
			parser.NewParagraphParser(),
		)...),
		parser.WithInlineParsers(inOrder(
			workLimited{extension.NewTaskCheckBoxParser()},
			workLimited{parser.NewCodeSpanParser()},
			workLimited{parser.NewLinkParser()},
			workLimited{parser.NewAutoLinkParser()},
			workLimited{parser.NewRawHTMLParser()},
			workLimited{literalMarks{dunder: regexp.MustCompile(`^__[a-z][a-z0-9_]{0,40}__`)}},
			workLimited{literalBackslashes{}},
			workLimited{withoutSpaces{parser.NewEmphasisParser()}},
			workLimited{withoutSpaces{extension.NewStrikethroughParser()}},
			workLimited{extension.NewLinkifyParser()},
		)...),
		parser.WithParagraphTransformers(inOrder(denseTables{extension.NewTableParagraphTransformer()})...),
	)
})

func inOrder(values ...any) []util.PrioritizedValue {
	ordered := make([]util.PrioritizedValue, len(values))
	for i, v := range values {
		ordered[i] = util.Prioritized(v, i)
	}
	return ordered
}

// depthLimited keeps a container to maxDepth.
type depthLimited struct{ parser.BlockParser }

func (p depthLimited) Open(parent ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	depth := 0
	for n := parent; n != nil; n = n.Parent() {
		depth++
	}
	// Under a list nothing opens, but the list parser must see each further item.
	if depth > maxDepth && parent.Kind() != ast.KindList {
		return nil, parser.NoChildren
	}
	return p.BlockParser.Open(parent, reader, pc)
}

// workLimited keeps an inline parser to maxInlineWork.
type workLimited struct{ parser.InlineParser }

var inlineWorkKey = parser.NewContextKey()

func (p workLimited) Parse(parent ast.Node, block text.Reader, pc parser.Context) ast.Node {
	work := pc.ComputeIfAbsent(inlineWorkKey, func() any { return new(int) }).(*int)
	if *work > maxInlineWork {
		return nil
	}
	lines := parent.Lines()
	size := lines.At(lines.Len()-1).Stop - lines.At(0).Start
	// The search for bare links starts at every space, but reads only one word.
	if block.Peek() != ' ' {
		*work += size
	}
	return p.InlineParser.Parse(parent, block, pc)
}

func (p workLimited) CloseBlock(parent ast.Node, block text.Reader, pc parser.Context) {
	if closer, ok := p.InlineParser.(parser.CloseBlocker); ok {
		closer.CloseBlock(parent, block, pc)
	}
}

// denseTables keeps a table to maxCellsPerByte.
type denseTables struct{ parser.ParagraphTransformer }

func (t denseTables) Transform(node *ast.Paragraph, reader text.Reader, pc parser.Context) {
	lines := node.Lines()
	columns, size := 0, 0
	for i := range lines.Len() {
		line := lines.At(i)
		columns = max(columns, bytes.Count(line.Value(reader.Source()), []byte("|")))
		size += line.Len()
	}
	if columns > 0 && columns <= maxCellsPerByte*size/lines.Len() {
		t.ParagraphTransformer.Transform(node, reader, pc)
	}
}
