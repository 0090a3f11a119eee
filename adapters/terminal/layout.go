package terminal

import (
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"countersign/channel"
	"countersign/channel/markup"
)

// The frame of a message. Text never holds its corners.
const (
	top    = '╭'
	margin = "│"
	bottom = '╰'
)

// Parameters of the ANSI sequence that selects a style.
const (
	bold      = "1"
	faint     = "2"
	italic    = "3"
	underline = "4"
	strike    = "9"
	red       = "31"
	green     = "32"
	cyan      = "36"
)

// A layout turns messages into what is printed.
type layout struct {
	colour bool
	// columns is where lines are wrapped, or zero.
	columns int
}

// A cell is one printable character.
type cell struct {
	r     rune
	style string
}

func (l layout) message(title string, text channel.Text, choices []choice) string {
	var out strings.Builder
	out.WriteString("\n" + l.paint(faint, string(top)+"─ Countersign · "+oneLine(title)) + "\n")
	for i, block := range text {
		if i > 0 {
			out.WriteString(l.paint(faint, margin) + "\n")
		}
		lead := margin + " "
		switch block.Kind {
		case channel.CodeBlock:
			lead += "  "
		case channel.QuoteBlock:
			lead += "> "
		}
		l.writeLines(&out, lead, blockCells(block))
	}
	out.WriteString(l.paint(faint, string(bottom)+"─"))
	for i, c := range choices {
		if i > 0 {
			out.WriteString(" ")
		}
		// Without brackets, a label cannot look like two buttons.
		label := strings.NewReplacer("[", "(", "]", ")").Replace(oneLine(c.Label))
		tone := map[channel.Tone]string{channel.Positive: ";" + green, channel.Negative: ";" + red}[c.Tone]
		out.WriteString(" " + l.paint(bold+tone, "["+c.number+"] "+label))
	}
	if len(choices) > 0 {
		out.WriteString("\n   " + l.paint(faint, "Type a number and press Enter."))
	}
	return out.String() + "\n"
}

func (l layout) note(note string) string {
	if strings.TrimSpace(note) == "" {
		return ""
	}
	var out strings.Builder
	l.writeLines(&out, "· ", appendCells(nil, note, faint))
	return out.String()
}

// writeLines puts lead before every line, also before those that wrapping makes.
func (l layout) writeLines(out *strings.Builder, lead string, cells []cell) {
	room := 0
	if l.columns > 0 {
		room = max(2, l.columns-len([]rune(lead)))
	}
	for len(cells) > 0 {
		end, next := lineEnd(cells, room)
		out.WriteString(l.paint(faint, lead))
		for line := cells[:end]; len(line) > 0; {
			var run []rune
			style := line[0].style
			for ; len(line) > 0 && line[0].style == style; line = line[1:] {
				run = append(run, line[0].r)
			}
			out.WriteString(l.paint(style, string(run)))
		}
		out.WriteString("\n")
		cells = cells[next:]
	}
}

// lineEnd returns where the first line ends and where the second starts. Zero room
// means no limit.
func lineEnd(cells []cell, room int) (end, next int) {
	used, wordStart := 0, 0
	for i, c := range cells {
		if c.r == '\n' {
			return i, i + 1
		}
		if used += columnsOf(c.r); room > 0 && used > room && i > 0 {
			if wordStart > 0 {
				i = wordStart
			}
			return i, i
		}
		if c.r == ' ' {
			wordStart = i + 1
		}
	}
	return len(cells), len(cells)
}

// columnsOf errs on the wide side.
func columnsOf(r rune) int {
	switch kind := width.LookupRune(r).Kind(); {
	case r == '\t':
		return 8
	case r == '\uFE0F': // widens the character before it
		return 1
	case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		return 0
	case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
		return 2
	}
	return 1
}

func (l layout) paint(style, s string) string {
	if !l.colour || style == "" {
		return s
	}
	return "\x1b[" + style + "m" + s + "\x1b[0m"
}

func blockCells(b channel.Block) []cell {
	var cells []cell
	if b.Kind == channel.CodeBlock {
		for line := range strings.Lines(b.String()) {
			cells = appendCells(cells, line, codeStyle(b.Language, line))
		}
		return cells
	}
	for i, span := range b.Spans {
		if b.Kind == channel.HeadingBlock {
			span.Style |= channel.Bold
		}
		cells = appendCells(cells, span.Text, spanStyle(span))
		linkEnds := i+1 == len(b.Spans) || b.Spans[i+1].Link != span.Link
		if span.Link != "" && span.Link != span.Text && linkEnds {
			cells = appendCells(cells, " ("+span.Link+")", faint)
		}
	}
	return cells
}

func codeStyle(language, line string) string {
	switch {
	case language == "diff" && line[0] == '+':
		return green
	case language == "diff" && line[0] == '-':
		return red
	}
	return cyan
}

func spanStyle(s channel.Span) string {
	var styles []string
	add := func(applies bool, style string) {
		if applies {
			styles = append(styles, style)
		}
	}
	add(s.Style&channel.Bold != 0, bold)
	add(s.Style&channel.Italic != 0, italic)
	add(s.Style&channel.Strike != 0, strike)
	add(s.Style&channel.Mono != 0, cyan)
	add(s.Link != "", underline)
	return strings.Join(styles, ";")
}

func appendCells(cells []cell, text, style string) []cell {
	for _, r := range inert(text) {
		cells = append(cells, cell{r, style})
	}
	return cells
}

func oneLine(s string) string { return strings.Join(strings.Fields(inert(s)), " ") }

// inert spells out what could drive the terminal or pass for the frame.
func inert(s string) string {
	var out strings.Builder
	for _, r := range s {
		switch r {
		case top:
			out.WriteString(`\u{256D}`)
		case bottom:
			out.WriteString(`\u{2570}`)
		case '\u00A0', '\u202F', '\u200C', '\u200D', '\uFE0F': // harmless, and part of ordinary words and emoji
			out.WriteRune(r)
		default:
			out.WriteString(markup.Visible(string(r)))
		}
	}
	return out.String()
}
