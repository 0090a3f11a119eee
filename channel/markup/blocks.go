package markup

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	gfm "github.com/yuin/goldmark/extension/ast"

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
		d.addWhole(layOutTable(n, d.source), in)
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
	if body, ok := strings.CutSuffix(code, "\n"); ok {
		code = strings.TrimSuffix(body, "\r")
	}
	d.addWhole(channel.Code(language, code), in)
}

// addWhole ends the block being written, and adds one that is complete.
func (d *document) addWhole(block channel.Block, in nesting) {
	d.flushMarker(in)
	d.closeBlock()
	if hasContent(block) {
		d.blocks = append(d.blocks, block)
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
