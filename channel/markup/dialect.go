package markup

import (
	"bytes"
	"regexp"
	"sync"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// Past these limits, marks are read as text. goldmark has none of its own, and takes
// quadratic time on some input.
const (
	// maxDepth counts quotes, lists and list items around a block.
	maxDepth = 24
	// maxInlineWork bounds, for one document, the sum over all inline marks of the
	// length of their block. A megabyte of ordinary Markdown takes about a tenth.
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
			shallow{parser.NewListParser()},
			parser.NewListItemParser(),
			parser.NewCodeBlockParser(),
			parser.NewATXHeadingParser(),
			parser.NewFencedCodeBlockParser(),
			shallow{parser.NewBlockquoteParser()},
			parser.NewHTMLBlockParser(),
			parser.NewParagraphParser(),
		)...),
		parser.WithInlineParsers(inOrder(
			metered{extension.NewTaskCheckBoxParser()},
			metered{parser.NewCodeSpanParser()},
			metered{parser.NewLinkParser()},
			metered{parser.NewAutoLinkParser()},
			metered{parser.NewRawHTMLParser()},
			metered{literalMarks{dunder: regexp.MustCompile(`^__[a-z][a-z0-9_]{0,40}__`)}},
			metered{parser.NewEmphasisParser()},
			metered{extension.NewStrikethroughParser()},
			metered{extension.NewLinkifyParser()},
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

// shallow keeps a container to maxDepth.
type shallow struct{ parser.BlockParser }

func (p shallow) Open(parent ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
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

// metered keeps an inline parser to maxInlineWork.
type metered struct{ parser.InlineParser }

var inlineWorkKey = parser.NewContextKey()

func (p metered) Parse(parent ast.Node, block text.Reader, pc parser.Context) ast.Node {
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

func (p metered) CloseBlock(parent ast.Node, block text.Reader, pc parser.Context) {
	if closer, ok := p.InlineParser.(parser.CloseBlocker); ok {
		closer.CloseBlock(parent, block, pc)
	}
}

// literalMarks takes, as text, the marks that would otherwise vanish from arithmetic,
// Python's names and approximate numbers.
type literalMarks struct{ dunder *regexp.Regexp }

func (literalMarks) Trigger() []byte { return []byte("*_~") }

func (p literalMarks) Parse(_ ast.Node, block text.Reader, _ parser.Context) ast.Node {
	line, segment := block.PeekLine()
	n := p.length(block.PrecendingCharacter(), line)
	if n == 0 {
		return nil
	}
	block.Advance(n)
	return ast.NewTextSegment(segment.WithStop(segment.Start + n))
}

func (p literalMarks) length(before rune, line []byte) int {
	run := len(line) - len(bytes.TrimLeft(line, string(line[:1])))
	switch line[0] {
	case '_':
		return len(p.dunder.Find(line))
	case '~':
		if run != 2 {
			return run
		}
	case '*':
		if run == len(line) || before > 'z' {
			return 0
		}
		left, right := byte(before), line[run]
		product := run == 1 && (util.IsAlphaNumeric(left) || left == ')' || left == ']') &&
			(util.IsAlphaNumeric(right) || right == '(')
		power := run == 2 && (util.IsAlphaNumeric(left) || left == ')') && util.IsNumeric(right)
		if product || power {
			return run
		}
	}
	return 0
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
