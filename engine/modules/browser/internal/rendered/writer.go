package rendered

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
)

// A writer turns a tree into a page's spans.
type writer struct {
	*Page
	controls map[*node]*Control
	// gap is what separates the next words from the last: nothing, a space or a line break. lead starts their line.
	gap, lead   string
	atLineStart bool
	// last is the node of the last words.
	last *node
}

// A context is what a node takes from those above it.
type context struct {
	margin *node
	// inSection means that a header or footer belongs to a part of the page, and inRow that lines must not break.
	inSection, inRow bool
	// folded is set within a closed <details>, whose text is given although it has no box.
	folded bool
}

var (
	unread   = []string{"head", "script", "style", "template", "noscript", "datalist", "::marker"}
	margins  = []string{"banner", "contentinfo", "navigation", "timer"}
	sections = []string{"main", "article", "section", "form", "dialog"}
	// marks keep what the words alone would not tell.
	marks = map[string][2]string{"sup": {"^(", ")"}, "sub": {"_(", ")"}}
)

func (w *writer) write(n *node, in context) {
	switch {
	case slices.Contains(unread, n.tag), w.size > maxBytes:
		return
	case n.tag == "iframe" && !n.isShown():
		return
	case n.tag == "br":
		w.breakLine(in)
		return
	case n.isShown() && n.kind == "" && (n.tag == "progress" || n.tag == "meter" || n.has("aria-valuenow") && n.letters == 0):
		w.apart(n, in, span{text: "[" + w.clip(n.label()+" gauge: "+reading(n)) + "]"})
		return
	case n.isShown() && n.kind == "" && n.letters == 0 && !n.holdsControl && isPicture(n) && n.label() != "":
		w.apart(n, in, span{text: "[image: " + w.clip(n.label()) + "]"})
		return
	case n.isTime() && n.isShown() && !n.holdsControl:
		if words := w.clip(textOf(n)); words != "" {
			w.apart(n, in, span{text: words, fixed: n.attributes["datetime"]})
		}
		return
	}
	in = in.below(n)
	if n.text != "" && (n.isShown() || in.folded) {
		w.words(n, in)
	}
	before, after := w.open(n, in)
	w.lead += before
	if c := w.controlOf(n, in); c != nil {
		s := span{control: c}
		if c.isLeaf && n.time != nil {
			s.fixed = strings.Replace(c.Name, textOf(n.time), n.time.attributes["datetime"], 1)
		}
		if w.apart(n, in, s); c.isLeaf {
			w.close(n, in, before, after)
			return
		}
	}
	inner := in
	inner.inRow = in.inRow || isCell(n)
	for _, child := range n.children {
		inner.folded = in.folded || n.tag == "details" && !n.has("open") && n.isShown() && child.tag != "summary"
		w.write(child, inner)
	}
	w.close(n, in, before, after)
}

func (in context) below(n *node) context {
	role := n.keyword("role")
	isMargin := slices.Contains(margins, role) || n.tag == "nav" || !in.inSection && (n.tag == "header" || n.tag == "footer")
	if in.margin == nil && isMargin {
		in.margin = n
	}
	in.inSection = in.inSection || slices.Contains(sections, n.tag) || slices.Contains(sections, role)
	return in
}

// reading words what a progress bar or a meter shows. ARIA's scale ends at 100 by default, and HTML's at 1.
func reading(n *node) string {
	a := n.attributes
	if n.has("aria-valuenow") {
		return cmp.Or(a["aria-valuetext"], a["aria-valuenow"]+" of "+cmp.Or(a["aria-valuemax"], "100"))
	}
	return cmp.Or(a["value"], "unknown") + " of " + cmp.Or(a["max"], "1")
}

// isPicture reports whether an element without text is one thing to look at, and not a box for others.
func isPicture(n *node) bool {
	isPart := func(child *node) bool { return child.tag != "" && !strings.HasPrefix(child.tag, "::") }
	return n.tag == "svg" || n.keyword("role") == "img" || n.tag != "iframe" && !isCell(n) && !slices.ContainsFunc(n.children, isPart)
}

func isCell(n *node) bool {
	return n.style(display) == "table-cell" && (n.tag == "td" || n.tag == "th") ||
		n.isShown() && slices.Contains([]string{"cell", "gridcell", "columnheader", "rowheader"}, n.keyword("role"))
}

func isBlock(n *node, in context) bool {
	shape := n.style(display)
	if n.tag == "" {
		return false
	}
	if shape == "" {
		return in.folded && slices.Contains([]string{"p", "div", "li", "tr", "pre"}, n.tag)
	}
	return !strings.HasPrefix(shape, "inline") && !strings.HasPrefix(shape, "ruby")
}

// open begins an element, and returns the marks for its two ends.
func (w *writer) open(n *node, in context) (before, after string) {
	switch {
	case isCell(n):
		w.put(span{text: "|", margin: in.margin}, n)
		w.gap = " "
	case n.tag == "tr", n.keyword("role") == "row", n.tag == "li" && n.style(display) == "list-item":
		w.breakLine(in)
		if n.tag == "li" && !in.inRow {
			before = "- "
		}
	case len(n.tag) == 2 && n.tag[0] == 'h' && n.tag[1] >= '1' && n.tag[1] <= '6' && n.isShown():
		w.breakLine(in)
		before = strings.Repeat("#", int(n.tag[1]-'0')) + " "
	case isBlock(n, in):
		w.separate(in)
	case strings.HasPrefix(n.style(display), "inline-") && n.tag != "":
		w.space()
	}
	if n.isFaded() && n.letters > 0 && !n.holdsControl && n.kind == "" {
		return before + "[not visible: ", "]"
	}
	if mark, marked := marks[n.tag]; marked {
		return mark[0], mark[1]
	}
	if n.tag != "" && strings.Contains(n.style(decoration), "line-through") {
		return before + "~~", "~~"
	}
	return before, ""
}

func (w *writer) close(n *node, in context, before, after string) {
	if unused, empty := strings.CutSuffix(w.lead, before); empty && before != "" {
		w.lead = unused
	} else if after != "" {
		w.spans = append(w.spans, span{text: after, margin: in.margin})
	}
	switch {
	case isCell(n), strings.HasPrefix(n.style(display), "inline-") && n.tag != "":
		w.space()
	case n.tag == "tr", n.keyword("role") == "row", strings.HasPrefix(before, "#"):
		w.breakLine(in)
	case isBlock(n, in):
		w.separate(in)
	}
}

// newBlock stands in gap until the next words show whether their block is beside the last or below it.
const newBlock = "\t"

func (w *writer) separate(in context) {
	if in.inRow {
		w.space()
	} else if w.gap != "\n" {
		w.gap = newBlock
	}
}

func (w *writer) breakLine(in context) {
	if in.inRow {
		w.space()
	} else {
		w.gap = "\n"
	}
}

func (w *writer) space() {
	if w.gap == "" {
		w.gap = " "
	}
}

// put adds a span, after whatever gap and lead are due.
func (w *writer) put(s span, n *node) {
	gap := w.gap
	if gap == newBlock {
		gap = "\n"
		if w.last != nil && w.last.doc == n.doc && n.top < w.last.bottom-2 && n.bottom > w.last.top+2 {
			gap = " "
		}
	}
	if w.atLineStart {
		gap = ""
	}
	w.spans = append(w.spans, span{text: gap + w.lead, margin: s.margin}, s)
	w.gap, w.lead, w.last, w.atLineStart = "", "", n, strings.HasSuffix(s.text, "\n")
}

// apart adds a span that must not run into the words around it.
func (w *writer) apart(n *node, in context, s span) {
	s.margin = in.margin
	w.space()
	w.put(s, n)
	w.space()
}

func (w *writer) words(n *node, in context) {
	words := withoutIcons(n.text)
	if strings.HasPrefix(n.style(whiteSpace), "preserve") && !in.inRow && words != "" {
		w.put(span{text: words, margin: in.margin}, n)
		return
	}
	if strings.TrimLeftFunc(words, unicode.IsSpace) != words {
		w.space()
	}
	if squeezed := squeeze(words); squeezed != "" {
		w.put(span{text: squeezed, margin: in.margin}, n)
	}
	if strings.TrimRightFunc(words, unicode.IsSpace) != words {
		w.space()
	}
}

// withoutIcons drops the characters of icon fonts, which mean nothing without them.
func withoutIcons(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Co, r) {
			return -1
		}
		return r
	}, s)
}

// controlOf returns the control that a node is, if it can be seen, and adds it to the page's.
func (w *writer) controlOf(n *node, in context) *Control {
	if n.kind == "" || !n.isShown() && (!in.folded || n.kind != Link) {
		return nil
	}
	c := w.controls[n]
	if c == nil {
		c = w.newControl(n)
	}
	c.margin, c.Hidden = in.margin, false
	w.Controls = append(w.Controls, c)
	return c
}
