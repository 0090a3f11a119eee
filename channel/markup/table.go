package markup

import (
	"bytes"
	"strings"
	"unicode"

	"github.com/yuin/goldmark/ast"
	gfm "github.com/yuin/goldmark/extension/ast"
	"golang.org/x/text/width"

	"countersign/channel"
)

// maxColumnWidth keeps one long cell from padding every other row. It sticks out instead.
const maxColumnWidth = 60

var alignNames = map[gfm.Alignment]string{gfm.AlignCenter: "center", gfm.AlignRight: "right"}

// layOutTable returns the table in columns, for a font of fixed width. Each cell's text is a span of its own.
func layOutTable(table *gfm.Table, source []byte) channel.Block {
	rows, widths := readTable(table, source)
	var out tableWriter
	for r, cells := range rows {
		if r > 0 {
			out.gap = append(out.gap, '\n')
		}
		for c, text := range cells {
			at, room := channel.Cell{Row: r + 1, Column: c + 1}, 0
			if c < len(widths) {
				at.Align, room = alignNames[table.Alignments[c]], widths[c]
			}
			out.cell(text, at, room)
		}
		out.gap = bytes.TrimRight(out.gap, " ")
		if r == 0 {
			out.rule(widths)
		}
	}
	out.closeGap()
	return channel.Block{Kind: channel.CodeBlock, Spans: out.spans}
}

// readTable returns the text of each cell, and the width of each column.
func readTable(table *gfm.Table, source []byte) (rows [][]string, widths []int) {
	widths = make([]int, len(table.Alignments))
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
	return rows, widths
}

// surplus returns what follows a row's last cell on its line, which GFM discards.
func surplus(last ast.Node, source []byte) string {
	if last == nil || last.Lines().Len() == 0 {
		return ""
	}
	rest, _, _ := bytes.Cut(source[last.Lines().At(0).Stop:], []byte("\n"))
	return strings.Trim(string(rest), "| \t\r")
}

// A tableWriter makes one span of all that stands between the texts of two cells.
type tableWriter struct {
	spans []channel.Span
	gap   []byte
}

func (w *tableWriter) cell(text string, at channel.Cell, room int) {
	if at.Column > 1 {
		w.gap = append(w.gap, " | "...)
	}
	padding := strings.Repeat(" ", max(0, room-displayWidth(text)))
	left := 0
	switch at.Align {
	case "right":
		left = len(padding)
	case "center":
		left = len(padding) / 2
	}
	w.gap = append(w.gap, padding[:left]...)
	if text != "" {
		w.closeGap()
		w.spans = append(w.spans, channel.Span{Text: text, Cell: at})
	}
	w.gap = append(w.gap, padding[left:]...)
}

func (w *tableWriter) rule(widths []int) {
	rules := make([]string, len(widths))
	for c, room := range widths {
		rules[c] = strings.Repeat("-", room)
	}
	w.gap = append(w.gap, "\n"+strings.Join(rules, "-+-")...)
}

func (w *tableWriter) closeGap() {
	if len(w.gap) > 0 {
		w.spans, w.gap = append(w.spans, channel.Span{Text: string(w.gap)}), w.gap[:0]
	}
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
