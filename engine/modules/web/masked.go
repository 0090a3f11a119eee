package web

import (
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"countersign/store/scrub"
)

// breaks are the elements that end a word.
var breaks = []atom.Atom{
	atom.P, atom.Div, atom.Br, atom.Li, atom.Dt, atom.Dd, atom.Tr, atom.Td, atom.Th, atom.Pre, atom.Title, atom.Script, atom.Style,
	atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6, atom.Section, atom.Article, atom.Blockquote,
}

// maskAcrossTags masks the secrets that a reader of page would see, although entities or
// tags interrupt them in its source. Markdown would put marks in their middle.
func maskAcrossTags(s *scrub.Scrubber, page string) string {
	var visible strings.Builder
	eachToken(page, func(_, text string, _ bool) { visible.WriteString(text) })
	secrets := s.Find(visible.String())
	if len(secrets) == 0 {
		return page
	}
	var out strings.Builder
	start := 0
	eachToken(page, func(source, text string, isText bool) {
		end, from := start+len(text), 0
		for len(secrets) > 0 && secrets[0].End <= start {
			secrets = secrets[1:]
		}
		for i := 0; isText && i < len(secrets) && secrets[i].Start < end; i++ {
			if at := secrets[i].Start - start; at >= 0 {
				out.WriteString(html.EscapeString(text[from:at]) + scrub.Mask)
			}
			from = min(secrets[i].End, end) - start
			source = ""
		}
		if source == "" {
			source = html.EscapeString(text[from:])
		}
		out.WriteString(source)
		start = end
	})
	return out.String()
}

// eachToken gives the source of each token of page, and what it adds to the page's text.
func eachToken(page string, visit func(source, text string, isText bool)) {
	tokens := html.NewTokenizer(strings.NewReader(page))
	for kind := tokens.Next(); kind != html.ErrorToken; kind = tokens.Next() {
		source := string(tokens.Raw())
		if kind == html.TextToken {
			visit(source, string(tokens.Text()), true)
		} else if name, _ := tokens.TagName(); slices.Contains(breaks, atom.Lookup(name)) {
			visit(source, "\n", false)
		} else {
			visit(source, "", false)
		}
	}
}
