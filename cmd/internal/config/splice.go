package config

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// A span is where a table's header, or a key with its value, stands in the text.
type span struct {
	path []string
	// scope is how many parts of the path the enclosing header or inline table supplies.
	scope      int
	start, end int
	header     bool
	// inline means inside braces, and brace is the offset after the value's own "{", if any.
	inline bool
	brace  int
}

type layout struct {
	spans    []span
	comments []unstable.Range
}

// locate finds the spans and comments of a text that is known to parse. Like all of this file,
// it expects the line ends that [Edit] gives the editor, which are "\n".
func locate(text string) (l layout) {
	p := unstable.Parser{KeepComments: true}
	p.Reset([]byte(text))
	var table []string
	for p.NextExpression() {
		n := p.Expression()
		if n.Kind != unstable.Table && n.Kind != unstable.ArrayTable {
			l.visit(n, table, false)
			continue
		}
		var first, last int
		table, first, last = keyOf(n, nil)
		rest := strings.TrimLeft(text[last:], " \t")
		l.spans = append(l.spans, span{
			path: table, scope: len(table), header: true,
			start: len(strings.TrimRight(strings.TrimRight(text[:first], " \t"), "[")), end: len(text) - len(strings.TrimLeft(rest, "]")),
		})
	}
	return l
}

func (l *layout) visit(n *unstable.Node, scope []string, inline bool) {
	switch n.Kind {
	case unstable.Comment:
		l.comments = append(l.comments, n.Raw)
	case unstable.KeyValue:
		path, start, _ := keyOf(n, scope)
		s := span{path: path, scope: len(scope), start: start, end: int(n.Raw.Offset + n.Raw.Length), inline: inline}
		if n.Value().Kind == unstable.InlineTable {
			s.brace = int(n.Value().Raw.Offset) + 1
		}
		l.spans, scope = append(l.spans, s), path
	}
	for child := n.Children(); child.Next(); {
		l.visit(child.Node(), scope, true)
	}
}

func keyOf(n *unstable.Node, scope []string) (path []string, start, end int) {
	path = slices.Clone(scope)
	for key := n.Key(); key.Next(); {
		raw := key.Node().Raw
		if len(path) == len(scope) {
			start = int(raw.Offset)
		}
		path, end = append(path, string(key.Node().Data)), int(raw.Offset+raw.Length)
	}
	return path, start, end
}

// endOfLine returns where the line at the offset ends, without and with its line break.
func endOfLine(text string, offset int) (int, int) {
	if i := strings.IndexByte(text[offset:], '\n'); i >= 0 {
		return offset + i, offset + i + 1
	}
	return len(text), len(text)
}

// insert writes the entries in the form that the table has: braces, dotted keys or a header.
func insert(text string, table []string, comment string, entries []Entry) string {
	var braces, last *span
	table = slices.Clone(table)
	spans := locate(text).spans
	for i, s := range spans {
		for j := 0; j < min(len(s.path), len(table)) && strings.EqualFold(s.path[j], table[j]); j++ {
			table[j] = s.path[j]
		}
		if s.brace > 0 && within(table, s.path) {
			braces = &spans[i]
		} else if !s.inline && s.scope <= len(table) && within(s.path, table) {
			last = &spans[i]
		}
	}
	pairs := func(scope int) (lines []string) {
		for _, e := range entries {
			lines = append(lines, dotted(slices.Concat(table[scope:], strings.Split(e.Key, ".")))+" = "+literal(e.Value))
		}
		return lines
	}
	switch {
	case (braces != nil || last != nil) && len(entries) == 0:
		if braces == nil || len(braces.path) == len(table) {
			return text
		}
		fallthrough
	case braces != nil:
		added, rest := strings.Join(pairs(len(braces.path)), ", "), text[braces.brace:]
		if added == "" {
			added = dotted(table[len(braces.path):]) + " = {}"
		}
		if slices.ContainsFunc(spans, func(s span) bool { return s.start >= braces.brace && s.end < braces.end }) {
			added += ","
		}
		return text[:braces.brace] + " " + added + rest
	case last != nil:
		at, _ := endOfLine(text, last.end)
		return text[:at] + "\n" + strings.Join(pairs(last.scope), "\n") + text[at:]
	}
	var lines []string
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	if text != "" && !strings.HasSuffix(text, "\n\n") {
		lines = append(lines, "")
	}
	for line := range strings.Lines(comment) {
		lines = append(lines, "# "+strings.TrimSpace(line))
	}
	lines = append(append(lines, "["+dotted(table)+"]"), pairs(len(table))...)
	return text + strings.Join(lines, "\n") + "\n"
}

// commaNext matches up to the comma after an entry of an inline table.
var commaNext = regexp.MustCompile(`^((?:\s|#.*\n)*),[ \t]*`)

// cut removes all that lies within the path, and leaves the comments where they were.
func cut(text string, path []string) string {
	for {
		l := locate(text)
		i := slices.IndexFunc(l.spans, func(s span) bool { return within(s.path, path) })
		if i < 0 {
			return text
		}
		// Keys go before their header, or they would fall into the table above.
		for j, s := range l.spans {
			if l.spans[i].header && !s.inline && within(s.path, path) {
				i = j
			}
		}
		text = l.without(text, l.spans[i])
	}
}

func (l layout) without(text string, s span) string {
	var kept string
	for _, c := range l.comments {
		if at := int(c.Offset); at > s.start && at < s.end {
			kept += text[at:at+int(c.Length)] + "\n"
		}
	}
	before, after := text[:s.start], text[s.end:]
	if s.inline {
		if commaNext.MatchString(after) {
			after = commaNext.ReplaceAllString(after, "$1")
		} else if trimmed := strings.TrimRight(before, " \t"); strings.HasSuffix(trimmed, ",") {
			before = strings.TrimSuffix(trimmed, ",")
		}
		return before + kept + after
	}
	end, next := endOfLine(text, s.end)
	if strings.TrimSpace(text[s.end:end]) != "" {
		return before + kept + strings.TrimLeft(after, " \t")
	}
	return strings.TrimRight(before, " \t") + kept + text[next:]
}
