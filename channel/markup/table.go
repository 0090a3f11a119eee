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
