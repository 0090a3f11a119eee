package markup

import (
	"bytes"
	"html"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/yuin/goldmark/ast"
	gfm "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/util"

	"countersign/channel"
)

// A spanWriter joins neighbouring text of one format into one span.
type spanWriter struct {
	spans  []channel.Span
	format channel.Span
	text   strings.Builder
	// written counts all bytes so far.
	written int
}

func (w *spanWriter) write(s string, style channel.Style, link string) {
	if s == "" {
		return
	}
	if format := (channel.Span{Style: style, Link: link}); format != w.format {
		w.closeSpan()
		w.format = format
	}
	w.text.WriteString(s)
	w.written += len(s)
}

func (w *spanWriter) closeSpan() {
	if w.text.Len() > 0 {
		w.spans = append(w.spans, channel.Span{Text: w.text.String(), Style: w.format.Style, Link: w.format.Link})
		w.text.Reset()
	}
}

func (w *spanWriter) empty() bool { return len(w.spans) == 0 && w.text.Len() == 0 }

func (w *spanWriter) take() []channel.Span {
	w.closeSpan()
	spans := w.spans
	w.spans = nil
	return spans
}

// inline writes a block's content. It is passed by value, so a format ends with its node.
type inline struct {
	source []byte
	out    *spanWriter
	indent string
	inCell bool
	style  channel.Style
	link   string
}

func (w inline) write(s string) { w.out.write(s, w.style, w.link) }

// literal writes source text that may span lines.
func (w inline) literal(s string) {
	w.write(strings.ReplaceAll(strings.ReplaceAll(s, "\r\n", "\n"), "\n", "\n"+w.indent))
}

func (w inline) children(parent ast.Node) {
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		text, ok := n.(*ast.Text)
		if !ok {
			w.node(n)
			continue
		}
		// goldmark cuts text at marks that came to nothing, even inside an entity.
		segment := text.Segment
		for !breaksLine(text) {
			next, ok := text.NextSibling().(*ast.Text)
			if !ok || next.Segment.Start != segment.Stop {
				break
			}
			n, text, segment.Stop = next, next, next.Segment.Stop
		}
		w.write(unescape(segment.Value(w.source)))
		// Line breaks stay anyway, so a backslash before one more likely ends a path or continues a command.
		if text.HardLineBreak() && bytes.HasPrefix(w.source[segment.Stop:], []byte(`\`)) {
			w.write(`\`)
		}
		if breaksLine(text) {
			w.literal("\n")
		}
	}
}

func breaksLine(t *ast.Text) bool { return t.SoftLineBreak() || t.HardLineBreak() }

func (w inline) node(node ast.Node) {
	switch n := node.(type) {
	case *ast.Emphasis:
		if n.Level == 1 {
			w.style |= channel.Italic
		} else {
			w.style |= channel.Bold
		}
		w.children(n)
	case *gfm.Strikethrough:
		w.style |= channel.Strike
		w.children(n)
	case *ast.CodeSpan:
		w.codeSpan(n)
	case *ast.String:
		w.verbatim(string(n.Value))
	case *ast.RawHTML:
		w.literal(string(n.Segments.Value(w.source)))
	case *ast.Link:
		w.labelled(n, unescape(n.Destination), unescape(n.Title))
	case *ast.Image:
		w.labelled(n, unescape(n.Destination), unescape(n.Title))
	case *ast.AutoLink:
		w.autoLink(n)
	case *gfm.TaskCheckBox:
		if n.IsChecked {
			w.write("☑ ")
		} else {
			w.write("☐ ")
		}
	default:
		w.children(n)
	}
}

func (w inline) codeSpan(n *ast.CodeSpan) {
	w.style |= channel.Mono
	for c := n.FirstChild(); c != nil; c = c.NextSibling() {
		if text, ok := c.(*ast.Text); ok {
			w.verbatim(string(text.Value(w.source)))
		}
	}
}

// verbatim writes text that has no escapes, except the one that keeps a bar from ending a table's cell.
func (w inline) verbatim(s string) {
	if w.inCell {
		s = strings.ReplaceAll(s, `\|`, "|")
	}
	w.literal(s)
}

func (w inline) autoLink(n *ast.AutoLink) {
	label, address := string(n.Label(w.source)), string(n.URL(w.source))
	if n.AutoLinkType == ast.AutoLinkEmail {
		address = "mailto:" + address
	}
	switch {
	case w.link == "" && !w.inCell && isLinkable(address):
		w.link = address
	case n.Pos() >= 0 && w.source[n.Pos()] == '<': // such as <std::string>
		label = "<" + label + ">"
	}
	w.write(label)
}

// labelled writes a link or an image.
func (w inline) labelled(n ast.Node, address, title string) {
	label := w
	linked := w.link == "" && isLinkable(address)
	if linked {
		label.link = address
	}
	if !linked && n.Kind() == ast.KindLink {
		// Brackets stay, as this is as likely code, handlers[i](event), as a link.
		w.write("[")
		w.children(n)
		w.write("](" + address)
		if title != "" {
			w.literal(` "` + title + `"`)
		}
		w.write(")")
		return
	}
	before := w.out.written
	label.children(n)
	switch {
	case w.out.written == before:
		label.write(address)
	case !linked && address != "":
		w.write(" (" + address + ")")
	}
	if title != "" {
		w.literal(" (" + title + ")")
	}
}

func isLinkable(address string) bool {
	if strings.ContainsFunc(address, func(r rune) bool { return !isNonSpace(r) || isHidden(r) }) {
		return false
	}
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	return (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" || u.Scheme == "mailto" && u.Opaque != ""
}

var escapePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\\[[:punct:]]|&(#[0-9]{1,7}|#[xX][[:xdigit:]]{1,6}|[[:alnum:]]{2,32});`)
})

// unescape resolves backslashes and entities in one pass, so that neither makes the other.
func unescape(source []byte) string {
	s := string(source)
	if !strings.ContainsAny(s, `\&`) {
		return s
	}
	return escapePattern().ReplaceAllStringFunc(s, func(escape string) string {
		switch {
		case escape[0] == '\\':
			return escape[1:]
		case escape[1] == '#':
			return html.UnescapeString(escape)
		}
		return string(util.ResolveEntityNames([]byte(escape)))
	})
}
