package markup

import (
	"bytes"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	gfm "github.com/yuin/goldmark/extension/ast"
	"golang.org/x/text/width"

	"countersign/channel"
)

const maxLanguageBytes = 32

// A document flattens goldmark's nested blocks into a sequence.
type document struct {
	source []byte
	blocks channel.Text

	// The block being written. It stays open across the items of a list.
	kind  channel.BlockKind
	spans spanWriter
	// marker is what starts the next line in place of the indentation, if not empty.
	marker string
}

// nesting is what surrounds a node.
type nesting struct {
	indent         string
	listed, quoted bool
}

func (d *document) closeBlock() {
	block := channel.Block{Kind: d.kind, Spans: d.spans.take()}
	if hasContent(block) {
		d.blocks = append(d.blocks, block)
	}
}

func (d *document) addChildren(parent ast.Node, in nesting) {
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		d.add(n, in)
		if !in.listed {
			d.closeBlock()
		}
	}
}

func (d *document) add(node ast.Node, in nesting) {
	switch n := node.(type) {
	case *ast.List:
		d.addList(n, in)
	case *ast.Blockquote:
		if in.quoted {
			in.indent += "> "
			if d.marker != "" {
				d.marker += "> "
			}
		}
		in.quoted = true
		d.addChildren(n, in)
	case *ast.FencedCodeBlock:
		d.addFenced(n, in)
	case *ast.CodeBlock:
		d.addCode("", d.lines(n), in)
	case *gfm.Table:
		d.addCode("", layOutTable(n, d.source), in)
	case *ast.ThematicBreak:
		d.startLine(in).literal("———")
	case *ast.HTMLBlock:
		html := d.lines(n)
		if n.HasClosure() {
			html += string(n.ClosureLine.Value(d.source))
		}
		d.startLine(in).literal(strings.TrimRight(html, "\r\n"))
	case *ast.Heading:
		line := d.startLine(in)
		if in.listed || in.quoted {
			line.style = channel.Bold
		} else {
			d.kind = channel.HeadingBlock
		}
		line.children(n)
	default:
		d.startLine(in).children(n)
	}
}

// startLine writes the marker or indentation of a new line, and returns its writer.
func (d *document) startLine(in nesting) inline {
	kind := channel.ParagraphBlock
	if in.quoted {
		kind = channel.QuoteBlock
	}
	if kind != d.kind {
		d.closeBlock()
		d.kind = kind
	}
	line := inline{source: d.source, out: &d.spans, indent: in.indent}
	if !d.spans.empty() {
		line.write("\n")
	}
	if d.marker == "" {
		d.marker = in.indent
	}
	line.write(d.marker)
	d.marker = ""
	return line
}

// flushMarker gives a waiting marker a line of its own.
func (d *document) flushMarker(in nesting) {
	if d.marker != "" {
		d.marker = strings.TrimRight(d.marker, " ")
		d.startLine(in)
	}
}

func (d *document) addList(list *ast.List, in nesting) {
	number := list.Start - 1
	for item := list.FirstChild(); item != nil; item = item.NextSibling() {
		marker := "• "
		if list.IsOrdered() {
			// Numbers that the author chose are kept; "1. 1. 1." is counted up.
			number++
			if written, ok := d.itemNumber(item); ok && written != list.Start {
				number = written
			}
			marker = strconv.Itoa(number) + ". "
		}
		if d.marker == "" {
			d.marker = in.indent
		}
		d.marker += marker
		inside := nesting{in.indent + strings.Repeat(" ", utf8.RuneCountInString(marker)), true, in.quoted}
		d.addChildren(item, inside)
		d.flushMarker(inside)
	}
}

func (d *document) itemNumber(item ast.Node) (int, bool) {
	isDigit := func(i int) bool { return i >= 0 && i < len(d.source) && '0' <= d.source[i] && d.source[i] <= '9' }
	start, end := item.Pos(), item.Pos()
	if !isDigit(start) || isDigit(start-1) {
		return 0, false
	}
	for isDigit(end) {
		end++
	}
	number, err := strconv.Atoi(string(d.source[start:end]))
	return number, err == nil
}

func (d *document) addFenced(n *ast.FencedCodeBlock, in nesting) {
	var info string
	if n.Info != nil {
		info = string(n.Info.Value(d.source))
	}
	code := d.lines(n)
	language, _, _ := strings.Cut(info, " ")
	if !isLanguage(language) || isBlank(code) {
		language = ""
	}
	if language != info { // a file name, or code that was put on the fence's line
		line := d.startLine(in)
		line.style = channel.Mono
		line.literal(info)
	}
	d.addCode(language, code, in)
}

func (d *document) addCode(language, code string, in nesting) {
	d.flushMarker(in)
	d.closeBlock()
	if body, ok := strings.CutSuffix(code, "\n"); ok {
		code = strings.TrimSuffix(body, "\r")
	}
	if !isBlank(code) {
		d.blocks = append(d.blocks, channel.Code(language, code))
	}
}

func (d *document) lines(n ast.Node) string { return string(n.Lines().Value(d.source)) }

func isLanguage(s string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+#_-"
	return len(s) <= maxLanguageBytes && strings.Trim(s, allowed) == ""
}

func hasContent(b channel.Block) bool {
	for _, s := range b.Spans {
		if !isBlank(s.Text) || (s.Link != "" && b.Kind != channel.CodeBlock) {
			return true
		}
	}
	return false
}

// maxColumnWidth keeps one long cell from padding every other row. It sticks out instead.
const maxColumnWidth = 60

// layOutTable returns the table in columns, for a font of fixed width.
func layOutTable(table *gfm.Table, source []byte) string {
	var rows [][]string
	widths := make([]int, len(table.Alignments))
	for row := table.FirstChild(); row != nil; row = row.NextSibling() {
		var cells []string
		for cell := row.FirstChild(); cell != nil; cell = cell.NextSibling() {
			var spans spanWriter
			inline{source: source, out: &spans, inCell: true}.children(cell)
			text := channel.Paragraph(spans.take()...).String()
			if w := displayWidth(text); w <= maxColumnWidth {
				widths[len(cells)] = max(widths[len(cells)], w)
			}
			cells = append(cells, text)
		}
		if rest := surplus(row.LastChild(), source); rest != "" {
			cells = append(cells, rest)
		}
		rows = append(rows, cells)
	}

	var lines []string
	for i, cells := range rows {
		for c, w := range widths {
			cells[c] = pad(cells[c], w, table.Alignments[c])
		}
		lines = append(lines, strings.TrimRight(strings.Join(cells, " | "), " "))
		if i == 0 {
			rules := make([]string, len(widths))
			for c, w := range widths {
				rules[c] = strings.Repeat("-", w)
			}
			lines = append(lines, strings.Join(rules, "-+-"))
		}
	}
	return strings.Join(lines, "\n")
}

// surplus returns what follows a row's last cell on its line, which GFM discards.
func surplus(last ast.Node, source []byte) string {
	if last == nil || last.Lines().Len() == 0 {
		return ""
	}
	rest, _, _ := bytes.Cut(source[last.Lines().At(0).Stop:], []byte("\n"))
	return strings.Trim(string(rest), "| \t\r")
}

func pad(cell string, to int, align gfm.Alignment) string {
	gap := max(0, to-displayWidth(cell))
	left := 0
	switch align {
	case gfm.AlignRight:
		left = gap
	case gfm.AlignCenter:
		left = gap / 2
	}
	return strings.Repeat(" ", left) + cell + strings.Repeat(" ", gap-left)
}

func displayWidth(s string) int {
	total := 0
	for _, r := range s {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			total += 2
		default:
			total++
		}
	}
	return total
}
